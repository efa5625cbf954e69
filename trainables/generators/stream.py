"""A synthetic set as an endless stream, in which sample i depends on the generator, the settings and i."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainables.batches import Batch, as_batch
from trainables.devices import mixed_precision
from trainables.examples import Examples
from trainables.randomness import SAMPLE, shuffled_rows

BATCH = 16
FLAT_DEVIATION = 1 / 255
BLACK_LEVEL = 8 / 255

Painter = Callable[[Batch, Sequence[np.random.Generator]], Tensor]
"""Gives images in [0, 1] for a batch's masks, using one random generator for each."""


class Sample(NamedTuple):
    number: int
    source: int
    """The row whose mask was painted."""
    image: np.ndarray
    mask: np.ndarray


def draw(paint: Painter, sources: Examples, numbers: range, seed: int, device: torch.device) -> Iterator[Sample]:
    """The usable samples among `numbers`. Every mask is used once before any is used again."""
    for start in range(0, len(numbers), BATCH):
        chunk = numbers[start : start + BATCH]
        rows = shuffled_rows(chunk, len(sources), seed)
        chosen = sources[rows]
        randoms = [np.random.default_rng([seed, SAMPLE, number]) for number in chunk]
        with torch.no_grad(), mixed_precision(device):
            images = paint(as_batch(chosen, device), randoms).float()
        encoded = (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
        for position in np.flatnonzero(usable(images).cpu()):
            yield Sample(chunk[position], int(rows[position]), encoded[position], chosen.masks[position])


def usable(images: Tensor) -> Tensor:
    """Judged before rounding to 8 bits, which would turn a NaN into a plausible black."""
    finite = images.isfinite().flatten(1).all(1)
    return finite & (images.amax((1, 2, 3)) > BLACK_LEVEL) & (images.std((2, 3)).amax(1) > FLAT_DEVIATION)
