"""Results by lesion size and by the user's columns, precision against recall, and confusion. None has a verdict."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from orchestrator.analysis.evidence import Evidence, class_records
from orchestrator.analysis.results import by_arm
from orchestrator.datasets.columns import user_columns
from orchestrator.plan import Cell, Plan
from trainables.metrics.boxes import RECALLS, Matches
from trainables.metrics.classes import confusion
from trainables.metrics.masks import per_image
from trainables.metrics.sizes import size_names

SIZE = "lesion size"
MOST_VALUES = 100
NO_SLICES = ["id", "group", "report", "split"]
CELL = ["setting", "arm", "seed", "test_set"]
COLUMNS = {
    "slices": ["column", "slice", "metric", "value", "count"],
    "curves": ["recall", "precision"],
    "confusion": ["true", "predicted", "value"],
}

Slice = tuple[str, str, str, float, int]


def of_masks(records: pd.DataFrame, columns: pd.DataFrame) -> Iterator[Slice]:
    """Dice over the images of each slice."""
    shares = records["true"] / records["pixels"]
    sizes = pd.Series(size_names(shares.to_numpy())).where(shares > 0).to_numpy()
    return _means("dice", per_image(records)["dice"], sizes, columns)


def of_boxes(matches: Matches, confidence: float, columns: pd.DataFrame) -> Iterator[Slice]:
    """Recall over the lesions of each slice."""
    return _means(
        "recall", matches.found_at >= confidence, size_names(matches.shares), columns.iloc[matches.true_images]
    )


def _means(metric: str, values: np.ndarray, sizes: np.ndarray, columns: pd.DataFrame) -> Iterator[Slice]:
    for column, cells in {SIZE: sizes, **dict(columns.drop(columns=NO_SLICES, errors="ignore").items())}.items():
        groups = pd.Series(values).groupby(np.asarray(cells, object))
        if groups.ngroups <= MOST_VALUES:
            yield from ((str(column), str(name), metric, float(own.mean()), len(own)) for name, own in groups)


def details(plan: Plan) -> dict[str, pd.DataFrame]:
    """The tables of COLUMNS, by name."""
    evidence, tables = Evidence(plan), {name: list[tuple[Any, ...]]() for name in COLUMNS}
    columns: dict[tuple[int, str], pd.DataFrame] = {}
    for cell in (cell for cells in by_arm(plan).values() for cell in cells):
        for test in (test for test in cell.scores if evidence.metrics(cell, test)):
            if (place := (id(cell.catalogue), cell.scores[test].part.key)) not in columns:
                columns[place] = user_columns(evidence.rows(cell, test))
            for name, rows in _of_cell(evidence, cell, test, columns[place]).items():
                tables[name] += [(cell.setting.name, cell.arm.name, cell.seed, test, *row) for row in rows]
    return {name: pd.DataFrame(rows, columns=[*CELL, *COLUMNS[name]]) for name, rows in tables.items()}


def _of_cell(evidence: Evidence, cell: Cell, test: str, columns: pd.DataFrame) -> dict[str, Iterable[tuple[Any, ...]]]:
    records, task = evidence.records(cell, test), cell.trial.model
    if task.needs == "mask":
        return {"slices": of_masks(records, columns)}
    if task.needs == "label":
        probabilities, truths = class_records(records)
        counts, names = np.ndenumerate(confusion(probabilities, truths)), task.told_apart
        return {
            "slices": _means("accuracy", probabilities.argmax(1) == truths, np.full(len(truths), None), columns),
            "confusion": [(names[true], names[predicted], count) for (true, predicted), count in counts],
        }
    matches = Matches(records.to_dict("records"))
    return {
        "slices": of_boxes(matches, evidence.metrics(cell, test)["confidence"], columns),
        "curves": zip(RECALLS.round(2), matches.precisions(), strict=True) if len(matches.found_at) else (),
    }
