"""The papers' own tests, on one score for each seed. They stand beside the verdict, and have no say in it."""

import math

import numpy as np
import pandas as pd

from orchestrator.analysis.interval import ALPHA

BOOTSTRAP_DRAWS = 10_000
DECIMALS = 12
"""Differences that are equal on paper must tie, whatever their last bits."""


def wilcoxon(differences: np.ndarray) -> dict[str, float]:
    """Two-sided and exact, also with ties, which share their mean rank. Zeros are dropped."""
    differences = differences.round(DECIMALS)
    differences = differences[differences != 0]
    doubled_ranks = (2 * pd.Series(abs(differences)).rank()).to_numpy(int)
    plus, minus = doubled_ranks[differences > 0].sum(), doubled_ranks[differences < 0].sum()
    # The chance of each rank sum up to the observed one, if every sign is a coin.
    chances = np.eye(1, min(plus, minus) + 1)[0]
    for rank in doubled_ranks:
        chances[rank:] += chances[:-rank]
        chances /= 2
    r = (plus - minus) / max(plus + minus, 1)
    return {"wilcoxon_w": min(plus, minus) / 2, "wilcoxon_p": min(1, 2 * chances.sum()), "rank_biserial": r}


def seeds_for_wilcoxon(comparisons: int) -> int:
    """The fewest whose smallest p, 2/2ⁿ, survives the correction."""
    return math.floor(math.log2(2 * comparisons / ALPHA)) + 1


def bootstrap(differences: np.ndarray) -> dict[str, float]:
    """A percentile interval of their mean."""
    if len(differences) < 2:
        return {}
    means = np.random.default_rng(0).choice(differences, (BOOTSTRAP_DRAWS, len(differences))).mean(1)
    return dict(zip(("bootstrap_low", "bootstrap_high"), np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2]), strict=True))


class Anova:
    """One-way, over the columns of seeds × arms. It takes no account of pairing."""

    def __init__(self, scores: pd.DataFrame) -> None:
        self._counts, self._means = scores.count(), scores.mean()
        self._arms, self._freedom = len(self._counts), self._counts.sum() - len(self._counts)
        self._within = np.nansum((scores - self._means) ** 2) / max(self._freedom, 1)
        self._between = (self._counts * (self._means - np.nanmean(scores)) ** 2).sum() / max(self._arms - 1, 1)

    def with_tukey(self, arm: str, reference: str) -> dict[str, float]:
        """Tukey's test for one pair only, since scipy's tests every pair, at an integral each."""
        from scipy import stats  # slow to load

        if self._within < 10 ** (-2 * DECIMALS):
            return {}
        f, error = self._between / self._within, np.sqrt(self._within * (1 / self._counts[[arm, reference]]).mean())
        q = abs(self._means[arm] - self._means[reference]) / error
        return {
            "anova_f": f,
            "anova_p": stats.f.sf(f, self._arms - 1, self._freedom),
            "tukey_p": stats.studentized_range.sf(q, self._arms, self._freedom),
        }
