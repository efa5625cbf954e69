"""`results.csv`, `comparisons.csv` and `splits.csv`, from what has finished."""

from dataclasses import replace

import numpy as np
import pandas as pd

from orchestrator.analysis import comparing
from orchestrator.analysis.comparing import Question
from orchestrator.analysis.evidence import Evidence
from orchestrator.analysis.interval import Estimate, over_seeds, over_seeds_and_groups
from orchestrator.plan import Cell, Plan

OVERALL = "overall"
RESULT_COLUMNS = ["setting", "arm", "seed", "test_set", "metric", "value"]


def results(plan: Plan) -> pd.DataFrame:
    evidence = Evidence(plan)
    rows = [
        (cell.setting.name, cell.arm.name, cell.seed, test, metric, value, cell.fold)
        for cells in plan.by_arm.values()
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
    images = [cell.tests[test].count for test in tests]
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


def questions(plan: Plan) -> list[Question]:
    """All that the study plans to compare."""
    evidence, first = Evidence(plan), {name: cells[0] for name, cells in plan.by_arm.items()}
    pairs = ((first[s.name, a.name], first[s.name, b.name]) for s in plan.study.settings for a, b in s.pairs)
    return [
        Question(cell.setting.name, cell.arm.name, reference.arm.name, test, cell.arm.task.main_metric)
        for cell, reference in pairs
        for test in cell.tests
        if test in reference.tests and evidence.applies(cell, test)
    ]


def comparisons(plan: Plan, table: pd.DataFrame) -> pd.DataFrame:
    evidence = Evidence(plan)

    def estimate(question: Question, differences: pd.Series) -> Estimate:
        by_seed, test = over_seeds(differences.to_numpy(), plan.study.folds), question.test_set
        arm, reference = (
            [cell for cell in plan.by_arm[question.setting, name] if cell.seed in differences.index]
            for name in (question.arm, question.reference)
        )
        if len({cell.tests[test].key for cell in arm}) > 1:  # each fold has test patients of its own
            return by_seed
        own, others = (np.stack([evidence.contributions(c, test)[0] for c in cells]) for cells in (arm, reference))
        groups = evidence.contributions(arm[0], test)[1]
        return replace(over_seeds_and_groups(own - others, groups, plan.study.folds), difference=by_seed.difference)

    return comparing.compare(on_main_metric(plan, table), questions(plan), estimate)


def exploratory(plan: Plan, table: pd.DataFrame) -> pd.DataFrame:
    return comparing.explore(table, questions(plan), lambda _, each: over_seeds(each.to_numpy(), plan.study.folds))
