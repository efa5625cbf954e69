"""Results by lesion size and by the user's columns."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from trainables.metrics.boxes import Matches
from trainables.metrics.masks import per_image
from trainables.metrics.sizes import size_names

SIZE = "lesion size"
MOST_VALUES = 100
NO_SLICES = ["id", "group", "report", "split"]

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


def of_classes(is_right: np.ndarray, columns: pd.DataFrame) -> Iterator[Slice]:
    return _means("accuracy", is_right, np.full(len(is_right), None), columns)


def _means(metric: str, values: np.ndarray, sizes: np.ndarray, columns: pd.DataFrame) -> Iterator[Slice]:
    for column, cells in {SIZE: sizes, **dict(columns.drop(columns=NO_SLICES, errors="ignore").items())}.items():
        groups = pd.Series(values).groupby(np.asarray(cells, object))
        if groups.ngroups <= MOST_VALUES:
            yield from ((str(column), str(name), metric, float(own.mean()), len(own)) for name, own in groups)
