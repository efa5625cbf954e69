"""`results.csv`, `comparisons.csv` and `splits.csv`, from what has finished."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.analysis.evidence import Evidence
from orchestrator.analysis.interval import ALPHA, Estimate, over_seeds, over_seeds_and_groups
from orchestrator.plan import Cell, Plan

OVERALL = "overall"
RESULT_COLUMNS = ["setting", "arm", "seed", "test_set", "metric", "value"]
COMPARISON_COLUMNS = [
    *("setting", "arm", "reference", "test_set", "metric", "difference", "low", "high", "p", "p_adjusted", "verdict"),
    *("detectable", "seeds"),
]


def results(plan: Plan) -> pd.DataFrame:
    evidence = Evidence(plan)
    rows = [
        (cell.setting.name, cell.arm.name, cell.seed, test, metric, value, cell.fold)
        for cells in by_arm(plan).values()
        for cell in cells
        for test, metrics in _with_overall(cell, {test: evidence.metrics(cell, test) for test in cell.scores}).items()
        for metric, value in metrics.items()
    ]
    table = pd.DataFrame(rows, columns=[*RESULT_COLUMNS, "fold"])
    return table if plan.study.folds else table[RESULT_COLUMNS]


def _with_overall(cell: Cell, by_test: dict[str, dict[str, float]]) -> dict[str, dict[str, float]]:
    """A segmenter's means over the images of all its test sets, once all are scored."""
    if cell.arm.task.needs != "mask" or len(by_test) < 2 or not all(by_test.values()) or OVERALL in by_test:
        return by_test
    tests = cell.setting.without_overlap(by_test)
    images = [cell.scores[test].part.count for test in tests]
    means = {name: np.average([by_test[test][name] for test in tests], weights=images) for name in ("dice", "iou")}
    return by_test | {OVERALL: means}


def on_main_metric(plan: Plan, table: pd.DataFrame) -> pd.DataFrame:
    metrics = {cell.setting.name: cell.arm.task.main_metric for cell in plan.cells}
    return table[table["metric"] == table["setting"].map(metrics)]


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


def by_arm(plan: Plan) -> dict[tuple[str, str], list[Cell]]:
    cells = defaultdict(list)
    for cell in plan.cells:
        cells[cell.setting.name, cell.arm.name].append(cell)
    return cells


def _planned(plan: Plan, evidence: Evidence) -> Iterator[tuple[str, list[tuple[Cell, Cell]]]]:
    """Each comparison's test set, and its cells paired by seed."""
    cells = by_arm(plan)
    for setting in plan.study.settings:
        for arm, reference in setting.pairs:
            pairs = list(zip(cells[setting.name, arm.name], cells[setting.name, reference.name], strict=True))
            shared = (test for test in pairs[0][0].scores if test in pairs[0][1].scores)
            yield from ((test, pairs) for test in shared if evidence.applies(pairs[0][0], test))


def comparisons(plan: Plan) -> pd.DataFrame:
    """Bonferroni-corrected over all that the study plans, finished or not, on the task's main metric."""
    evidence = Evidence(plan)
    planned, rows = list(_planned(plan, evidence)), []
    for test, pairs in planned:
        finished = [pair for pair in pairs if all(evidence.main_score(cell, test) is not None for cell in pair)]
        if finished:
            arm, reference = finished[0]
            names = {"setting": arm.setting.name, "arm": arm.arm.name, "reference": reference.arm.name}
            about = {"test_set": test, "metric": arm.arm.task.main_metric, "seeds": len(finished)}
            rows.append(names | about | judge(_estimate(plan, evidence, test, finished), len(planned)))
    return pd.DataFrame(rows, columns=COMPARISON_COLUMNS)


def _estimate(plan: Plan, evidence: Evidence, test: str, pairs: list[tuple[Cell, Cell]]) -> Estimate:
    overlap = 1 / (plan.study.folds - 1) if plan.study.folds else 0
    scores = np.array([[evidence.main_score(cell, test) for cell in pair] for pair in pairs])
    by_seed = over_seeds(scores[:, 0] - scores[:, 1], overlap)
    if len({cell.scores[test].part.key for cell, _ in pairs}) > 1:  # each fold has test patients of its own
        return by_seed
    differences = np.stack([evidence.contributions(a, test)[0] - evidence.contributions(b, test)[0] for a, b in pairs])
    groups = evidence.contributions(pairs[0][0], test)[1]
    return replace(over_seeds_and_groups(differences, groups, overlap), difference=by_seed.difference)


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
