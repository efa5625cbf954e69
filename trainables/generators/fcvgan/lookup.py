"""Giving each pixel its row of a table, with a backward pass that a GPU can share among its threads.

Most pixels have one of two rows: all wall, or all polyp. An embedding's backward pass sums each row in sequence, and a
scatter would round to bfloat16 at every pixel. So the pixels are summed in small bags first, and the bags in float32.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

BAG = 64


class Lookup:
    def __init__(self, index: Tensor, rows: int, in_bags: bool) -> None:
        """N × H × W numbers below `rows`."""
        self.index, self.bags = index, _bags(index.flatten(), rows) if in_bags else None

    def __call__(self, table: Tensor) -> Tensor:
        """A P × C table as a channels-last N × C × H × W map."""
        index = self.index.flatten()
        pixels = _InBags.apply(table, index, *self.bags) if self.bags else table.index_select(0, index)
        return pixels.view(*self.index.shape, -1).permute(0, 3, 1, 2)


def _bags(index: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels in the order of their rows, where each bag starts among them, and its row."""
    rows, pixels = index.int().sort()
    firsts = torch.searchsorted(rows, torch.arange(count, dtype=rows.dtype, device=rows.device)).clamp(
        max=len(rows) - 1
    )
    starts = torch.cat([firsts, torch.arange(0, len(rows), BAG, device=rows.device)]).sort().values
    return pixels, starts, rows[starts]


class _InBags(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, index: Tensor, pixels: Tensor, starts: Tensor, rows: Tensor) -> Tensor:
        context.save_for_backward(pixels, starts, rows)
        context.shape = table.shape
        return table.index_select(0, index)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None, None, None]:
        pixels, starts, rows = context.saved_tensors
        sums = F.embedding_bag(pixels, gradient, starts, mode="sum").float()
        return sums.new_zeros(context.shape).index_add_(0, rows, sums), None, None, None, None
