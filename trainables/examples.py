"""The form in which models get their data."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Examples:
    """Square images with their masks, in memory or memory-mapped."""

    images: np.ndarray
    """uint8, N × S × S × 3."""
    masks: np.ndarray
    """uint8 in {0, 1}, N × S × S."""

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | np.ndarray) -> "Examples":
        return Examples(self.images[rows], self.masks[rows])
