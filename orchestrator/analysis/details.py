"""`slices.csv`, `curves.csv` and `confusion.csv`. None has a verdict."""

from typing import Any

import pandas as pd

from orchestrator.analysis.evidence import Evidence
from orchestrator.datasets.columns import user_columns
from orchestrator.plan import Plan

CELL = ["setting", "arm", "seed", "test_set"]
COLUMNS = {
    "slices": ["column", "slice", "metric", "value", "count"],
    "curves": ["recall", "precision"],
    "confusion": ["true", "predicted", "value"],
}


def details(plan: Plan) -> dict[str, pd.DataFrame]:
    evidence, tables = Evidence(plan), {name: list[tuple[Any, ...]]() for name in COLUMNS}
    columns: dict[tuple[int, str], pd.DataFrame] = {}
    for cell in (cell for cells in plan.by_arm.values() for cell in cells):
        for test, scores in cell.scores.items():
            if not plan.is_done(scores):
                continue
            if (place := (id(cell.catalogue), scores.part.key)) not in columns:
                columns[place] = user_columns(evidence.rows(cell, test))
            for name, rows in scores.evaluator.details(scores.read(plan.records), columns[place]).items():
                tables[name] += [(cell.setting.name, cell.arm.name, cell.seed, test, *row) for row in rows]
    return {name: pd.DataFrame(rows, columns=[*CELL, *COLUMNS[name]]) for name, rows in tables.items()}
