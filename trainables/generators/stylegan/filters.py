"""Fixed resampling filters, differentiable any number of times, with no compiled extension."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

BLUR = np.array([1, 3, 3, 1]) / 8

Map = Callable[[Tensor], Tensor]


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, apply: Map, adjoint: Map) -> Tensor:
        context.reversed = adjoint, apply
        return apply(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return linear(gradient, *context.reversed), None, None


def linear(x: Tensor, apply: Map, adjoint: Map) -> Tensor:
    """A fixed linear map. Its derivative is its adjoint, whose derivative is the map, so nothing is saved."""
    return _Linear.apply(x, apply, adjoint)


@cache
def _blur_kernel(channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(np.outer(BLUR, BLUR), dtype=dtype, device=device).repeat(channels, 1, 1, 1)


def _each_channel(x: Tensor, convolve: Callable[..., Tensor], **options: int) -> Tensor:
    x = x.contiguous(memory_format=torch.channels_last)
    return convolve(x, _blur_kernel(x.shape[1], x.dtype, x.device), groups=x.shape[1], **options)


def blur(x: Tensor, padding: int) -> Tensor:
    forth, back = (partial(_each_channel, convolve=F.conv2d, padding=each) for each in (padding, 3 - padding))
    return linear(x, forth, back)


_HALVE = partial(_each_channel, convolve=F.conv2d, padding=1, stride=2)
_SPREAD = partial(_each_channel, convolve=F.conv_transpose2d, padding=1, stride=2)


def halve(x: Tensor) -> Tensor:
    return linear(x, _HALVE, _SPREAD)


def resampler(size: int, taps: np.ndarray, up: int = 1, down: int = 1, padding: tuple[int, int] = (0, 0)) -> Tensor:
    """The matrix that inserts zeros, pads (or crops), convolves with `taps`, and keeps every `down`th sample."""
    starts = np.arange(0, size * up + sum(padding) - len(taps) + 1, down)
    tap = len(taps) - 1 - (np.arange(size) * up + padding[0] - starts[:, None])
    matrix = np.where((tap >= 0) & (tap < len(taps)), up * taps[tap.clip(0, len(taps) - 1)], 0)
    return torch.tensor(matrix, dtype=torch.get_default_dtype())


def resample(x: Tensor, matrix: Tensor) -> Tensor:
    """Along both axes. Two matrix products beat long filters that run channel by channel."""
    matrix = matrix.to(x.dtype)
    return matrix @ (x @ matrix.T)
