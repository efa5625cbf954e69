"""From a table of results to `comparisons.csv`, whether a study made the table or somebody else."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from orchestrator.analysis import classical
from orchestrator.analysis.interval import ALPHA, Estimate

NOT_SCORES = ("confidence", "negative_frames")


class Question(NamedTuple):
    setting: str
    arm: str
    reference: str
    test_set: str
    metric: str


Estimator = Callable[[Question, pd.Series], Estimate]
"""From a difference for each seed."""

COLUMNS = [
    *(*Question._fields, "difference", "low", "high", "p", "p_adjusted", "verdict", "detectable", "seeds"),
    *("relative", "wilcoxon_w", "wilcoxon_p", "wilcoxon_p_adjusted", "rank_biserial"),
    *("bootstrap_low", "bootstrap_high", "anova_f", "anova_p", "tukey_p"),
]


def judge(estimate: Estimate, comparisons: int) -> dict[str, Any]:
    half_width = estimate.half_width(ALPHA / comparisons)
    low, high = estimate.difference - half_width, estimate.difference + half_width
    return {
        "difference": estimate.difference,
        "low": low,
        "high": high,
        "p": estimate.p,
        "p_adjusted": float(np.minimum(1, estimate.p * comparisons)),
        "verdict": "helps" if low > 0 else "hurts" if high < 0 else "undecided",
        "detectable": half_width,
    }


def compare(results: pd.DataFrame, questions: Sequence[Question], estimator: Estimator) -> pd.DataFrame:
    """Bonferroni-corrected over all the questions, also those that have no answer yet."""
    rows, anovas = [], dict[int, classical.Anova]()
    for question, scores, differences in _paired(results, questions):
        if id(scores) not in anovas:
            anovas[id(scores)] = classical.Anova(scores)
        signed, base = classical.wilcoxon(differences.to_numpy()), scores[question.reference][differences.index].mean()
        rows.append(
            question._asdict()
            | judge(estimator(question, differences), len(questions))
            | {"seeds": len(differences), "relative": differences.mean() / base if base > 0 else np.nan}
            | signed
            | {"wilcoxon_p_adjusted": min(1, signed["wilcoxon_p"] * len(questions))}
            | classical.bootstrap(differences.to_numpy())
            | anovas[id(scores)].with_tukey(question.arm, question.reference)
        )
    return pd.DataFrame(rows, columns=COLUMNS)


def explore(results: pd.DataFrame, questions: Sequence[Question], estimator: Estimator) -> pd.DataFrame:
    """The same pairs on all other metrics, with no correction and so no verdict."""
    metrics = results["metric"][~results["metric"].isin(NOT_SCORES)].unique()
    others = [each._replace(metric=metric) for each in questions for metric in metrics if metric != each.metric]
    rows = [question._asdict() | judge(estimator(question, own), 1) for question, _, own in _paired(results, others)]
    return pd.DataFrame(rows, columns=[*Question._fields, "difference", "low", "high"])


def _paired(results: pd.DataFrame, questions: Sequence[Question]) -> Iterator[tuple[Question, pd.DataFrame, pd.Series]]:
    """Each question that has an answer, with all arms' scores by seed, and the pair's differences."""
    tables = {
        place: own.pivot(index="seed", columns="arm", values="value")
        for place, own in results.groupby(["setting", "test_set", "metric"])
    }
    for question in questions:
        scores = tables.get((question.setting, question.test_set, question.metric))
        if scores is not None and question.arm in scores and question.reference in scores:
            differences = (scores[question.arm] - scores[question.reference]).dropna()
            yield from [(question, scores, differences)] if len(differences) else ()
