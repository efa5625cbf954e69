"""From decoded examples to batches on the device, with no loader processes."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.augment import augment
from trainables.devices import sent
from trainables.examples import Examples, Union
from trainables.randomness import Draws, batch_rows
from trainables.run import Run

GPU_SHARE_FOR_DATA = 0.1


class Batch(NamedTuple):
    images: Tensor
    """N × 3 × S × S in [0, 1]."""
    masks: Tensor
    """N × 1 × S × S in {0, 1}, or N × 0 × S × S for examples that have none."""


def _pack(examples: Examples, device: torch.device) -> Tensor:
    masks = [] if examples.masks is None else [examples.masks[..., None] * np.uint8(255)]
    return sent(np.concatenate([examples.images, *masks], axis=-1), device)


def _to_float(packed: Tensor) -> Tensor:
    return packed.permute(0, 3, 1, 2) / 255


def _split(pixels: Tensor) -> Batch:
    return Batch(*(part.contiguous(memory_format=torch.channels_last) for part in pixels.tensor_split([3], dim=1)))


def as_batch(examples: Examples, device: torch.device) -> Batch:
    return _split(_to_float(_pack(examples, device)))


def in_order(examples: Examples, size: int, device: torch.device) -> Iterator[Batch]:
    for start in range(0, len(examples), size):
        yield as_batch(examples[start : start + size], device)


class Batches:
    """Training batches, drawn uniformly from the union of some sets, in which each row counts `repeats` times."""

    def __init__(
        self,
        sets: Sequence[Examples],
        size: int,
        augmentation: Collection[str],
        seed: int,
        run: Run,
        repeats: np.ndarray | int = 1,
    ) -> None:
        self._sets, self._size, self._augmentation, self._seed, self._run = sets, size, augmentation, seed, run
        self._union = Union(sets)
        self._rows = np.arange(len(self._union)).repeat(repeats)
        self._on_gpu = torch.cat([_pack(each, run.device) for each in sets]) if self._fit_on_gpu() else None

    def _fit_on_gpu(self) -> bool:
        if self._run.device.type != "cuda":
            return False
        memory = torch.cuda.get_device_properties(self._run.device).total_memory
        return sum(each.images.nbytes for each in self._sets) * 4 / 3 < GPU_SHARE_FOR_DATA * memory

    def at(self, step: int) -> tuple[Batch, Draws]:
        """This worker's share of a step's batch, and the step's further random numbers."""
        draws = Draws(self._seed, step, self._size, self._run)
        packed = self._gather(self.rows(step)[draws.share])
        return _split(augment(_to_float(packed), self._augmentation, draws)), draws

    def rows(self, step: int) -> np.ndarray:
        """Those of the whole batch."""
        return self._rows[batch_rows(step, self._size, len(self._rows), self._seed)]

    def _gather(self, rows: np.ndarray) -> Tensor:
        if self._on_gpu is not None:
            return self._on_gpu[sent(rows, self._run.device)]
        packed = [_pack(self._union[row], torch.device("cpu")) for row in rows]
        return torch.cat(packed).to(self._run.device, non_blocking=True)
