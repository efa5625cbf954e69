"""The form in which models get their data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

Annotation = Literal["mask", "boxes", "label"]

POLYP, NO_POLYP, UNLABELLED = "polyp", "no polyp", "unlabelled"
"""The classes of images that have no label of their own."""


class Boxes(NamedTuple):
    """Those of one image."""

    corners: np.ndarray
    """K × 4: x0, y0, x1, y1, as shares of the image's width and height."""
    classes: np.ndarray
    """K names."""


@dataclass(frozen=True)
class Examples:
    """Square images, in memory or memory-mapped, with whatever is known of them."""

    images: np.ndarray
    """uint8, N × S × S × 3."""
    masks: np.ndarray | None = None
    """uint8 in {0, 1}, N × S × S."""
    boxes: np.ndarray | None = None
    """N objects of the type `Boxes`, or None for an unannotated image."""
    labels: np.ndarray | None = None
    """N names of classes."""
    is_masked: np.ndarray | None = None
    """Which of `masks` are real, if not all are."""
    notes: np.ndarray | None = None
    """For each image a dict of the model's `columns`, without the empty cells."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return replace(self, **{name: column[rows] for name, column in vars(self).items() if column is not None})


class Union:
    """Several sets as one, without copying them."""

    def __init__(self, sets: Sequence[Examples]) -> None:
        self._sets, self._starts = sets, np.cumsum([0, *map(len, sets)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __getitem__(self, row: int) -> Examples:
        owner = int(np.searchsorted(self._starts, row, side="right")) - 1
        row -= self._starts[owner]
        return self._sets[owner][row : row + 1]
