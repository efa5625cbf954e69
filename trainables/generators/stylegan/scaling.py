"""Convolutions that halve or double a map, with the blur that keeps it from aliasing.

In bfloat16 the blur is folded into the kernel. That multiplies the arithmetic, but tensor cores do it sooner than a GPU
blurs channel by channel.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from trainables.generators.stylegan.convolution import convolve
from trainables.generators.stylegan.filters import BLUR, blur, halve

FOLDED = (torch.bfloat16,)


@cache
def _folding(size: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    spread = np.stack([np.convolve(tap, BLUR) for tap in np.eye(size)])
    return torch.tensor(np.kron(spread, spread), dtype=dtype, device=device)


def _with_blur(weight: Tensor, dtype: torch.dtype) -> Tensor:
    taps = weight.flatten(2) @ _folding(size := weight.shape[2], weight.dtype, weight.device)
    return taps.unflatten(2, (size + len(BLUR) - 1, -1)).to(dtype, memory_format=torch.channels_last)


def halving(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """For a kernel of 1×1 or 3×3."""
    if x.dtype in FOLDED:
        return convolve(x, _with_blur(weight, x.dtype), bias, stride=2, padding=weight.shape[2] // 2 + 1)
    weight = weight.to(x.dtype)
    if weight.shape[2] == 1:
        return convolve(halve(x), weight, bias)
    return convolve(blur(x, padding=2), weight, bias, stride=2)


def doubling(x: Tensor, weight: Tensor) -> Tensor:
    """For a kernel of 3×3. The result has a quarter of the input's strength."""
    if x.dtype in FOLDED:
        return convolve(x, _with_blur(weight.transpose(0, 1), x.dtype), stride=2, padding=2, transposed=True)
    return blur(convolve(x, weight.to(x.dtype).transpose(0, 1), stride=2, transposed=True), padding=1)
