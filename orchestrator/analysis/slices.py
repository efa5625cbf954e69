"""Results by lesion size and by the user's columns, and precision against recall. Neither carries a verdict."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from orchestrator.analysis.evidence import Evidence
from orchestrator.analysis.results import by_arm
from orchestrator.datasets.columns import user_columns
from orchestrator.plan import Plan
from trainables.metrics.boxes import RECALLS, Matches
from trainables.metrics.masks import per_image
from trainables.metrics.sizes import size_names

SIZE = "lesion size"
MOST_VALUES = 100
NO_SLICES = ["id", "group", "report", "split"]
CELL = ["setting", "arm", "seed", "test_set"]
SLICE_COLUMNS = [*CELL, "column", "slice", "metric", "value", "count"]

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


def slices_and_curves(plan: Plan) -> tuple[pd.DataFrame, pd.DataFrame]:
    """`slices.csv` and `curves.csv`."""
    evidence, slices, curves = Evidence(plan), [], []
    columns: dict[tuple[int, str], pd.DataFrame] = {}
    for cell in (cell for cells in by_arm(plan).values() for cell in cells):
        for test in (test for test in cell.scores if evidence.main_score(cell, test) is not None):
            if (place := (id(cell.catalogue), cell.scores[test].part.key)) not in columns:
                columns[place] = user_columns(evidence.rows(cell, test))
            names, records = (cell.setting.name, cell.arm.name, cell.seed, test), evidence.records(cell, test)
            if cell.arm.task.needs == "mask":
                found = of_masks(records, columns[place])
            else:
                matches = Matches(records.to_dict("records"))
                found = of_boxes(matches, evidence.metrics(cell, test)["confidence"], columns[place])
                curves += [(*names, *point) for point in zip(RECALLS.round(2), matches.precisions(), strict=True)]
            slices += [(*names, *each) for each in found]
    return pd.DataFrame(slices, columns=SLICE_COLUMNS), pd.DataFrame(curves, columns=[*CELL, "recall", "precision"])
