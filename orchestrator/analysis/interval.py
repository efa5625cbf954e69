"""The interval on a paired difference, which covers the luck of the seeds and of the test patients."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05


@dataclass(frozen=True)
class Estimate:
    difference: float
    variance: float = math.nan
    """NaN where there are too few seeds or groups to tell."""
    freedom: float = math.nan

    def half_width(self, alpha: float) -> float:
        return float(stdtrit(self.freedom, 1 - alpha / 2)) * math.sqrt(self.variance)

    @property
    def p(self) -> float:
        if self.variance == 0:
            return float(self.difference == 0)
        return float(2 * stdtr(self.freedom, -abs(self.difference) / math.sqrt(self.variance)))


def over_seeds(differences: np.ndarray, folds: int | None = None) -> Estimate:
    """A paired t estimate from one difference for each seed.

    Folds share training data. Nadeau and Bengio correct for that with the ratio of test to training images.
    """
    seeds, overlap = len(differences), 1 / (folds - 1) if folds else 0
    if seeds < 2:
        return Estimate(float(differences.mean()))
    return Estimate(float(differences.mean()), float(differences.var(ddof=1)) * (1 / seeds + overlap), seeds - 1)


def over_seeds_and_groups(differences: np.ndarray, groups: np.ndarray, folds: int | None = None) -> Estimate:
    """From seeds × images, with seeds and groups as crossed random effects."""
    by_seed = over_seeds(differences.mean(1), folds)
    names, members = np.unique(groups, return_inverse=True)
    seeds, count = len(differences), len(names)
    if seeds < 2 or count < 2:
        return Estimate(by_seed.difference)

    # Each group's pull on each seed's mean, so that larger groups weigh more, as they do in the score.
    centred = differences - differences.mean(1, keepdims=True)
    pulls = np.stack([np.bincount(members, row) for row in centred]) * count / len(groups)
    between = pulls.mean(0).var(ddof=1) / count
    # Noise of one seed on one group is in `between` and in the seeds' variance alike, and must count once.
    noise = np.square(pulls - pulls.mean(0)).sum() / ((seeds - 1) * (count - 1)) / (seeds * count)
    if between <= noise:
        return by_seed
    variance = by_seed.variance + between - noise
    terms = by_seed.variance**2 / (seeds - 1) + between**2 / (count - 1) + noise**2 / ((seeds - 1) * (count - 1))
    # Satterthwaite's formula nears zero when the subtraction leaves little, so it has the smaller side's floor.
    return Estimate(by_seed.difference, float(variance), max(float(variance**2 / terms), min(seeds, count) - 1))
