"""Lesion sizes, by the share of the frame that they cover, since frames differ in their pixels."""

import numpy as np

SIZES = ("small", "medium", "large")
LIMITS = (0.05, 0.15)


def size_names(shares: np.ndarray) -> np.ndarray:
    return np.array(SIZES)[np.digitize(shares, LIMITS)]
