"""From decoded examples to batches on the device, with no loader processes."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.augment import augment
from trainables.examples import Examples
from trainables.randomness import Draws, shuffled_rows
from trainables.run import Run

GPU_SHARE_FOR_DATA = 0.1


class Batch(NamedTuple):
    images: Tensor
    """N × 3 × S × S in [0, 1]."""
    masks: Tensor
    """N × 1 × S × S in {0, 1}."""


def _pack(examples: Examples, device: torch.device) -> Tensor:
    packed = np.concatenate([examples.images, examples.masks[..., None] * np.uint8(255)], axis=-1)
    return torch.from_numpy(packed).to(device, non_blocking=True)


def _to_float(packed: Tensor) -> Tensor:
    return packed.permute(0, 3, 1, 2) / 255


def _split(pixels: Tensor) -> Batch:
    return Batch(*(part.contiguous(memory_format=torch.channels_last) for part in pixels.split([3, 1], dim=1)))


def as_batch(examples: Examples, device: torch.device) -> Batch:
    return _split(_to_float(_pack(examples, device)))


def in_order(examples: Examples, size: int, device: torch.device) -> Iterator[Batch]:
    for start in range(0, len(examples), size):
        yield as_batch(examples[start : start + size], device)


class Batches:
    """Training batches, drawn uniformly from the union of some sets."""

    def __init__(self, sets: Sequence[Examples], size: int, augmentation: Collection[str], seed: int, run: Run) -> None:
        self._sets, self._size, self._augmentation, self._seed, self._run = sets, size, augmentation, seed, run
        self._starts = np.cumsum([0, *map(len, sets)])
        self._on_gpu = torch.cat([_pack(each, run.device) for each in sets]) if self._fit_on_gpu() else None

    def _fit_on_gpu(self) -> bool:
        if self._run.device.type != "cuda":
            return False
        memory = torch.cuda.get_device_properties(self._run.device).total_memory
        return sum(each.images.nbytes + each.masks.nbytes for each in self._sets) < GPU_SHARE_FOR_DATA * memory

    def at(self, step: int) -> tuple[Batch, Draws]:
        """This worker's share of a step's batch, and the step's further random numbers."""
        draws = Draws(self._seed, step, self._size, self._run)
        positions = range(step * self._size, (step + 1) * self._size)[draws.share]
        packed = self._gather(shuffled_rows(positions, int(self._starts[-1]), self._seed))
        return _split(augment(_to_float(packed), self._augmentation, draws)), draws

    def _gather(self, rows: np.ndarray) -> Tensor:
        if self._on_gpu is not None:
            return self._on_gpu[torch.from_numpy(rows).to(self._run.device, non_blocking=True)]
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        places = [(self._sets[owner], row - self._starts[owner]) for owner, row in zip(owners, rows, strict=True)]
        images = np.stack([examples.images[row] for examples, row in places])
        masks = np.stack([examples.masks[row] for examples, row in places])
        return _pack(Examples(images, masks), self._run.device)
