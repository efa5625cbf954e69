"""A synthetic set as an endless stream, in which sample i depends on the generator, the settings and i."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from trainables.devices import mixed_precision
from trainables.examples import Examples
from trainables.generators.deforming import deformed
from trainables.generators.settings import Deformation
from trainables.randomness import DEFORM, SAMPLE, shuffled_rows

BATCH = 16
FLAT_DEVIATION = 1 / 255
BLACK_LEVEL = 8 / 255


class Request(NamedTuple):
    randoms: Sequence[np.random.Generator]
    """One for each image."""
    sources: Examples | None = None
    """The masks or boxes to paint, for a generator that takes them."""
    label: str | None = None
    """The class to draw, for a generator that takes one."""


Painter = Callable[[Request], Tensor]
"""Gives images in [0, 1]."""


@runtime_checkable
class Interpolating(Protocol):
    """A painter that can also walk through its latent space."""

    def strip(self, random: np.random.Generator, label: str | None, frames: int) -> Tensor: ...


@runtime_checkable
class Fitting(Protocol):
    """A painter that may want to see its generator's training images first."""

    def fit(self, train: Callable[[], Examples]) -> None: ...


class Sample(NamedTuple):
    number: int
    image: np.ndarray
    source: int | None
    """The row whose mask was painted."""
    layout: Examples | None
    """That row, as it was painted."""


def randoms(seed: int, numbers: range, label: str | None, use: int = SAMPLE) -> list[np.random.Generator]:
    """Each class has a stream of its own."""
    return [np.random.default_rng([seed, use, number, *(label or "").encode()]) for number in numbers]


def draw(
    paint: Painter,
    sources: Examples | None,
    numbers: range,
    seed: int,
    device: torch.device,
    label: str | None = None,
    deformation: Deformation | None = None,
) -> Iterator[Sample]:
    """The usable samples among `numbers`. Every mask is used once before any is used again."""
    suitable = np.arange(len(sources or ()))
    if label and sources and sources.labels is not None:  # a class is painted on its own masks
        suitable = suitable[sources.labels == label]
    for start in range(0, len(numbers), BATCH):
        chunk = numbers[start : start + BATCH]
        rows = suitable[shuffled_rows(chunk, len(suitable), seed)] if sources else None
        chosen = sources[rows] if sources and rows is not None else None
        if chosen and deformation:
            chosen = deformed(chosen, deformation, randoms(seed, chunk, label, DEFORM))
        with torch.no_grad(), mixed_precision(device):
            images = paint(Request(randoms(seed, chunk, label), chosen, label)).float()
        encoded = as_pixels(images)
        for at in np.flatnonzero(usable(images).cpu()):
            yield Sample(
                chunk[at], encoded[at], None if rows is None else int(rows[at]), chosen and chosen[at : at + 1]
            )


def as_pixels(images: Tensor) -> np.ndarray:
    return (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()


def usable(images: Tensor) -> Tensor:
    """Judged before rounding to 8 bits, which would turn a NaN into a plausible black."""
    finite = images.isfinite().flatten(1).all(1)
    return finite & (images.amax((1, 2, 3)) > BLACK_LEVEL) & (images.std((2, 3)).amax(1) > FLAT_DEVIATION)
