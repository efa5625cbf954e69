"""Giving each pixel its row of a table, with a backward pass that a GPU can share among its threads.

Most pixels have one of two rows: all wall, or all polyp. An embedding's backward pass sums each row in sequence, and a
scatter would round to bfloat16 at every pixel. So the pixels are summed in small bags first, and the bags in float32.
"""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

BAG = 64


class Lookup:
    def __init__(self, index: Tensor, rows: int) -> None:
        """N × H × W numbers, among which is each one below `rows`."""
        self.shape, self.index, self.rows = index.shape, index.flatten(), rows

    def __call__(self, table: Tensor) -> Tensor:
        """A P × C table as a channels-last N × C × H × W map."""
        pixels = InBags.apply(table, self) if table.is_cuda else table.index_select(0, self.index)
        return pixels.view(*self.shape, -1).permute(0, 3, 1, 2)

    @cached_property
    def bags(self) -> tuple[Tensor, Tensor, Tensor]:
        """The pixels in the order of their rows, where each bag starts among them, and its row."""
        rows, pixels = self.index.int().sort()
        firsts = torch.searchsorted(rows, torch.arange(self.rows, dtype=rows.dtype, device=rows.device))
        starts = torch.cat([firsts, torch.arange(0, len(rows), BAG, device=rows.device)]).sort().values
        return pixels, starts, rows[starts]


class InBags(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, table: Tensor, lookup: Lookup) -> Tensor:
        context.lookup = lookup
        return table.index_select(0, lookup.index)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        pixels, starts, rows = context.lookup.bags
        sums = F.embedding_bag(pixels, gradient, starts, mode="sum").float()
        return sums.new_zeros(context.lookup.rows, sums.shape[1]).index_add_(0, rows, sums), None
