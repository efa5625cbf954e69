"""The losses, as means over the images."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F


def of_discriminator(kind: str, on_real: Tensor, on_fake: Tensor) -> Tensor:
    if kind == "hinge":
        return (F.relu(1 - on_real) + F.relu(1 + on_fake)).mean()
    return (F.softplus(-on_real) + F.softplus(on_fake)).mean()


def of_generator(kind: str, on_fake: Tensor) -> Tensor:
    return -on_fake.mean() if kind == "hinge" else F.softplus(-on_fake).mean()


def _gradient(function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
    return torch.autograd.grad(function(at).sum(), at, create_graph=True)[0]


def r1(judge: Callable[[Tensor], Tensor], real: Tensor) -> Tensor:
    """½‖∂D/∂x‖², summed over the pixels."""
    return _gradient(judge, real.detach().requires_grad_()).square().sum((1, 2, 3)).mean() / 2


def path_lengths(synthesise: Callable[[Tensor], Tensor], ws: Tensor, direction: Tensor) -> Tensor:
    """For each image, how fast it moves along a random `direction` in pixel space as w changes."""
    gradient = _gradient(lambda at: synthesise(at).flatten(1) * direction, ws) / math.sqrt(direction.shape[1] / 3)
    return gradient.square().sum(2).mean(1).sqrt()
