"""What workers exchange, so that N of them compute what one would on the whole batch."""

from collections.abc import Iterable
from itertools import compress
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional as F

BUCKET = 2**26
"""About so many values are exchanged at once, which bounds the memory of their copies."""


def _alone() -> bool:
    return not dist.is_initialized() or dist.get_world_size() == 1


def average(value: Tensor) -> Tensor:
    """The mean over workers, outside autograd."""
    return value.detach() if _alone() else _averaged_in_place(value.detach().clone())


def _averaged_in_place(values: Tensor) -> Tensor:
    dist.all_reduce(values)
    return values.div_(dist.get_world_size())


def average_in_graph(value: Tensor) -> Tensor:
    """The mean over workers, for a loss that is not a mean of per-image terms.

    Each worker's gradient flows to its own share; averaging the gradients supplies the 1/N.
    """
    return value if _alone() else average(value) + (value - value.detach())


def gathered(rows: Tensor, count: int) -> Tensor:
    """All `count` rows, of which each worker holds every Nth."""
    if _alone():
        return rows
    whole = rows.new_zeros(count, *rows.shape[1:])
    whole[dist.get_rank() :: dist.get_world_size()] = rows
    dist.all_reduce(whole)
    return whole


def average_gradients(parameters: Iterable[Tensor]) -> None:
    """After a whole phase. Unlike DDP, this needs no care around alternating GAN phases."""
    if _alone():
        return
    gradients = [_as_it_lies(parameter.grad) for parameter in parameters if parameter.grad is not None]
    buckets = np.cumsum([gradient.numel() for gradient in gradients]) // BUCKET
    for bucket in np.unique(buckets):
        members = list(compress(gradients, buckets == bucket))
        torch._foreach_copy_(members, _averaged_in_place(torch.cat(members)).split(list(map(len, members))))


def _as_it_lies(dense: Tensor) -> Tensor:
    """A flat view, in the order of its memory. A gradient is laid out like its parameter, on every worker."""
    return dense.as_strided([dense.numel()], [1])


class _Normalise(torch.autograd.Function):
    """Batch normalisation by given statistics, with the gradient of the whole batch's."""

    @staticmethod
    def forward(context: Any, x: Tensor, mean: Tensor, variance: Tensor, eps: float) -> Tensor:
        normalised = F.batch_norm(x, mean, variance, eps=eps)
        context.save_for_backward(normalised, (variance + eps).rsqrt())
        return normalised

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None]:
        normalised, scale = context.saved_tensors
        means = [term.mean((0, 2, 3), dtype=scale.dtype) for term in (gradient, gradient * normalised)]
        shift, slope = average(torch.stack(means))[..., None, None]
        return torch.addcmul(gradient - shift, normalised, -slope).mul_(scale[:, None, None]), None, None, None


class SharedBatchNorm(nn.BatchNorm2d):
    """Batch norm over the batches of all workers. torch's SyncBatchNorm needs a GPU."""

    running_mean: Tensor
    running_var: Tensor
    momentum: float

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or _alone():
            return super().forward(x)
        with torch.no_grad():
            local = torch.stack(torch.batch_norm_update_stats(x, None, None, 0.0)).double()
            mean, square = average(torch.stack([local[0], local[1] + local[0] ** 2]))
            mean, variance = torch.stack([mean, (square - mean**2).clamp(min=0)]).to(self.running_mean.dtype)
            count = x.numel() // x.shape[1] * dist.get_world_size()
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
        x = _Normalise.apply(x, mean, variance, self.eps)
        return torch.addcmul(self.bias[:, None, None], x, self.weight[:, None, None]) if self.affine else x
