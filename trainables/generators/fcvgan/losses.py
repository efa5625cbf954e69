"""FCVGAN's loss terms, before weighting."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.distributed import average_in_graph

FLOOR = 1e-8

Scales = list[list[Tensor]]
"""For each of the discriminator's scales, the hidden activations and then the scores."""


def _total(terms: list[Tensor]) -> Tensor:
    return torch.stack(terms).sum()


def hinge(judged: Scales) -> Tensor:
    """The discriminator's loss, on a batch of real images followed by as many fakes."""
    halves = [scale[-1].float().chunk(2) for scale in judged]
    return _total([F.relu(1 - real).mean() + F.relu(1 + fake).mean() for real, fake in halves])


def adversarial(fake: Scales) -> Tensor:
    return -_total([scale[-1].float().mean() for scale in fake])


def feature_matching(fake: Scales, real: Scales) -> Tensor:
    scales = zip(fake, real, strict=True)
    return _total([l1(*pair) for f, r in scales for pair in zip(f[:-1], r[:-1], strict=True)]) / len(fake)


def l1(a: Tensor, b: Tensor) -> Tensor:
    """Unlike `F.l1_loss` under autocast, this makes no float32 copies of large maps."""
    return (a - b).abs().mean(dtype=torch.get_default_dtype())


def kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    return -0.5 * (1 + log_variance - mean.square() - log_variance.exp()).mean()


def compactness(memberships: Tensor, distances: Tensor) -> Tensor:
    return (memberships.square() * distances).mean()


def entropy(memberships: Tensor) -> Tensor:
    """Zero when the batch uses all clusters equally, ln K when it uses one."""
    usage = average_in_graph(memberships.mean(0)).clamp(min=FLOOR)
    return math.log(len(usage)) + (usage * usage.log()).sum()
