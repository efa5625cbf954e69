"""A study's stored scores and per-image records."""

from functools import cache

import numpy as np
import pandas as pd

from orchestrator.evaluators import evaluator_of
from orchestrator.plan import Cell, Plan


class Evidence:
    def __init__(self, plan: Plan) -> None:
        self._plan, self._rows = plan, cache(lambda catalogue, *part: catalogue.rows(*part))
        self._contributions: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}

    def metrics(self, cell: Cell, test: str) -> dict[str, float]:
        """Empty until the cell is scored. A degradation gives the main metric once more, such as `dice_blur`."""
        if test not in cell.scores:
            return {}
        find, main = self._plan.records.find, cell.arm.task.main_metric
        degraded = {each.degradation: find(each.folder) for each in cell.degraded[test]}
        return (record.facts["metrics"] if (record := find(cell.scores[test].folder)) else {}) | {
            f"{main}_{kind}": each.facts["metrics"][main]
            for kind, each in degraded.items()
            if record and each and main in each.facts["metrics"]
        }

    def rows(self, cell: Cell, test: str) -> pd.DataFrame:
        """The images behind the records, in their order."""
        name, split = (str(cell.arm.task.train_on), "val") if self._plan.validation_only else (test, "test")
        return self._rows(cell.catalogue, name, split, cell.arm.task.needs)

    def applies(self, cell: Cell, test: str) -> bool:
        """Whether the test set can give the main score. It is known before any training."""
        return evaluator_of(cell.arm.task).applies(self.rows(cell, test))

    def contributions(self, cell: Cell, test: str) -> tuple[np.ndarray, np.ndarray]:
        scores = cell.scores[test]
        if (key := (scores.key, id(cell.catalogue))) not in self._contributions:
            groups = self.rows(cell, test)["unit"].to_numpy(str)
            self._contributions[key] = scores.evaluator.contributions(scores.read(self._plan.records), groups)
        return self._contributions[key]
