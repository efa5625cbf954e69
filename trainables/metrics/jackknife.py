"""For scores that are no mean over images."""

import numpy as np


def pseudo_values(score: float, without_each: np.ndarray) -> np.ndarray:
    """One value for each group, whose mean is the score and whose spread is the groups' influence on it."""
    return score + (len(without_each) - 1) * (without_each.mean() - without_each)
