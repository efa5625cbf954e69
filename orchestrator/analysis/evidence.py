"""A study's stored per-image records, in the forms that statistics, slices and curves need."""

import numpy as np
import pandas as pd

from infra import shards
from orchestrator.datasets.classes import classes_of
from orchestrator.plan import Cell, Plan
from orchestrator.stages.scores import RECORDS
from trainables.metrics import classes
from trainables.metrics.boxes import Matches
from trainables.metrics.masks import per_image

MOST_JACKKNIFE_BLOCKS = 100


def class_records(records: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """A classifier's probabilities, and the true classes."""
    return np.stack(list(records["probabilities"])), records["true"].to_numpy()


class Evidence:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._contributions: dict[tuple[str, int], tuple[np.ndarray, np.ndarray]] = {}

    def metrics(self, cell: Cell, test: str) -> dict[str, float]:
        """Empty until the cell is scored."""
        record = self._plan.records.find(cell.scores[test].folder)
        return record.facts["metrics"] if record else {}

    def main_score(self, cell: Cell, test: str) -> float | None:
        """None also where it does not apply, as AP on frames with no polyp."""
        return self.metrics(cell, test).get(cell.arm.task.main_metric)

    def records(self, cell: Cell, test: str) -> pd.DataFrame:
        return shards.read_table(self._plan.records[cell.scores[test].folder], RECORDS)

    def rows(self, cell: Cell, test: str) -> pd.DataFrame:
        """The images behind the records, in their order."""
        name, split = (str(cell.arm.task.train_on), "val") if self._plan.validation_only else (test, "test")
        return cell.catalogue.rows(name, split, cell.arm.task.needs)

    def applies(self, cell: Cell, test: str) -> bool:
        """Whether the test set can give the main score. It is known before any training."""
        if cell.arm.task.needs == "label":
            return classes_of(self.rows(cell, test)).nunique() > 1
        return cell.arm.task.needs == "mask" or any(map(len, self.rows(cell, test)["boxes"]))

    def contributions(self, cell: Cell, test: str) -> tuple[np.ndarray, np.ndarray]:
        """Values whose mean is the main score, and the group of each. For AP and AUC, those of a jackknife."""
        key = cell.scores[test].key, id(cell.catalogue)
        if key not in self._contributions:
            records, groups = self.records(cell, test), self.rows(cell, test)["unit"].to_numpy(str)
            if cell.arm.task.needs == "mask":
                self._contributions[key] = per_image(records)[cell.arm.task.main_metric], groups
            else:
                blocks = np.unique(groups, return_inverse=True)[1] % MOST_JACKKNIFE_BLOCKS
                if cell.arm.task.needs == "label":
                    values = classes.jackknife(*class_records(records), blocks)
                else:
                    values = Matches(records.to_dict("records")).jackknife(blocks)
                self._contributions[key] = values, np.arange(len(values))
        return self._contributions[key]
