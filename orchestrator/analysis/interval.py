"""The interval on a paired difference, which covers the luck of the seeds and of the test patients."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
HALVINGS = 50


class Source(NamedTuple):
    """Of luck."""

    variance: float
    freedom: float


@dataclass(frozen=True)
class Estimate:
    difference: float
    sources: tuple[Source, ...] = ()
    """Empty where there are too few seeds or groups to tell."""

    @property
    def error(self) -> float:
        return math.sqrt(sum(each.variance for each in self.sources)) if self.sources else math.nan

    def half_width(self, alpha: float) -> float:
        """Banerjee's: each source has its own t, and the half widths add as variances do.

        One t at Satterthwaite's degrees of freedom would be too narrow: when a few seeds agree by chance, the groups
        lend them their freedom. With three seeds and twelve comparisons, up to 23% of null studies then got a verdict.
        """
        squares = [variance * stdtrit(freedom, alpha / 2) ** 2 for variance, freedom in self.sources]
        return math.sqrt(sum(squares)) if squares else math.nan

    @property
    def p(self) -> float:
        """The α at which the interval touches zero. It lies between those that each source's freedom gives."""
        if not self.error > 0:
            return float(self.difference == 0) if self.sources else math.nan
        ends = [max(2 * stdtr(each.freedom, -abs(self.difference) / self.error), 1e-100) for each in self.sources]
        low, high = min(ends), max(ends)
        for _ in range(HALVINGS if low < high else 0):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.half_width(middle) > abs(self.difference) else (low, middle)
        return float(high)


def over_seeds(differences: np.ndarray, folds: int | None = None) -> Estimate:
    """A paired t estimate from one difference for each seed.

    Folds share training data. Nadeau and Bengio correct for that with the ratio of test to training images.
    """
    seeds, overlap = len(differences), 1 / (folds - 1) if folds else 0
    if seeds < 2:
        return Estimate(float(differences.mean()))
    return Estimate(float(differences.mean()), (Source(differences.var(ddof=1) * (1 / seeds + overlap), seeds - 1),))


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
    # Where a few large groups hold most images, the variance rests on those few.
    sizes = np.bincount(members)
    freedom = max(1, sizes.sum() ** 2 / np.square(sizes).sum() - 1)
    return Estimate(by_seed.difference, (*by_seed.sources, Source(between - noise, freedom)))
