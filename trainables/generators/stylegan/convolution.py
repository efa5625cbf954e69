"""A convolution that R1 and the path length can differentiate twice on the ordinary kernels.

torch would compute the second derivative with the image as the filter, for which no library is tuned.
"""

from typing import Any

import torch
from torch import Tensor


def _options(
    stride: int, padding: int, transposed: bool
) -> tuple[list[int], list[int], list[int], bool, list[int], int]:
    return [stride] * 2, [padding] * 2, [1, 1], transposed, [0, 0], 1


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, form: tuple[int, int, bool]) -> Tensor:
        context.save_for_backward(x, weight)
        context.form = form
        return torch.convolution(x, weight, bias, *_options(*form))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (stride, padding, transposed) = context.saved_tensors, context.form
        if torch.is_grad_enabled():  # a penalty's inner gradient, which is only ever taken for the input
            return (
                torch.convolution(gradient, weight, None, *_options(stride, padding, not transposed)),
                None,
                None,
                None,
            )
        wanted, options = context.needs_input_grad[:3], _options(stride, padding, transposed)
        return *torch.ops.aten.convolution_backward(gradient, x, weight, [gradient.shape[1]], *options, wanted), None


def convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, stride: int = 1, padding: int = 0, transposed: bool = False
) -> Tensor:
    return _Convolution.apply(x, weight, bias, (stride, padding, transposed))
