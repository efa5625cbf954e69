"""`results.csv`, `comparisons.csv` and `splits.csv`, from what has finished."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from infra import shards
from orchestrator.analysis.interval import ALPHA, Estimate, over_seeds, over_seeds_and_groups
from orchestrator.plan import Cell, Plan
from orchestrator.stages.trial import RECORDS
from trainables.metrics.masks import per_image

RESULT_COLUMNS = ["setting", "arm", "seed", "test_set", "metric", "value"]
COMPARISON_COLUMNS = [
    *("setting", "arm", "reference", "test_set", "metric", "difference", "low", "high", "p", "p_adjusted", "verdict"),
    *("detectable", "seeds"),
]


def results(plan: Plan) -> pd.DataFrame:
    rows = [
        (cell.setting.name, cell.arm.name, cell.seed, test, metric, value, cell.fold)
        for cells in _by_arm(plan).values()
        for cell in cells
        for test, scores in cell.scores.items()
        if (record := plan.records.find(scores.folder))
        for metric, value in record.facts["metrics"].items()
    ]
    table = pd.DataFrame(rows, columns=[*RESULT_COLUMNS, "fold"])
    return table if plan.study.folds else table[RESULT_COLUMNS]


def splits(plan: Plan) -> pd.DataFrame:
    """Settings and folds get rows of their own only where they split differently."""
    first_use = {id(catalogue): (place, catalogue) for place, catalogue in reversed(plan.catalogues.items())}
    table = pd.concat(
        rows.assign(dataset=name, group=rows["unit"], setting=setting, fold=fold)
        for (setting, fold), catalogue in reversed(first_use.values())
        for name, rows in catalogue.tables.items()
    )
    varying = [column for column in ("setting", "fold") if table[column].nunique() > 1]
    return table[["dataset", "id", "group", "split", "reason", *varying]]


def _by_arm(plan: Plan) -> dict[tuple[str, str], list[Cell]]:
    cells = defaultdict(list)
    for cell in plan.cells:
        cells[cell.setting.name, cell.arm.name].append(cell)
    return cells


def _planned(plan: Plan) -> Iterator[tuple[str, list[tuple[Cell, Cell]]]]:
    """Each comparison's test set, and its cells paired by seed."""
    cells = _by_arm(plan)
    for setting in plan.study.settings:
        for arm, reference in setting.pairs:
            pairs = list(zip(cells[setting.name, arm.name], cells[setting.name, reference.name], strict=True))
            yield from ((test, pairs) for test in pairs[0][0].scores if test in pairs[0][1].scores)


def comparisons(plan: Plan) -> pd.DataFrame:
    """Bonferroni-corrected over all that the study plans, finished or not, on the task's main metric."""

    @cache
    def scores(folder: str, metric: str) -> np.ndarray:
        return per_image(shards.read_table(plan.records[folder], RECORDS))[metric]

    planned, rows = list(_planned(plan)), []
    for test, pairs in planned:
        finished = [pair for pair in pairs if all(plan.is_done(cell.scores[test]) for cell in pair)]
        if finished:
            arm, reference = finished[0]
            metric = arm.arm.task.main_metric
            differences = [
                scores(a.scores[test].folder, metric) - scores(b.scores[test].folder, metric) for a, b in finished
            ]
            names = {"setting": arm.setting.name, "arm": arm.arm.name, "reference": reference.arm.name}
            estimate = _estimate(plan, test, [cell for cell, _ in finished], differences)
            rows.append(
                names | {"test_set": test, "metric": metric, "seeds": len(finished)} | judge(estimate, len(planned))
            )
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _estimate(plan: Plan, test: str, cells: list[Cell], differences: list[np.ndarray]) -> Estimate:
    overlap = 1 / (plan.study.folds - 1) if plan.study.folds else 0
    if len({cell.scores[test].part.key for cell in cells}) > 1:  # each fold has test patients of its own
        return over_seeds(np.array([each.mean() for each in differences]), overlap)
    name, split = (str(cells[0].arm.task.train_on), "val") if plan.validation_only else (test, "test")
    groups = cells[0].catalogue.rows(name, split)["unit"].to_numpy(str)
    return over_seeds_and_groups(np.stack(differences), groups, overlap)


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
