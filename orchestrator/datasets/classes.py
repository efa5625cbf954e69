"""The classes of a listing's images and lesions."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from trainables.examples import NO_POLYP, POLYP, UNLABELLED, Boxes

EDGES = ("x0", "y0", "x1", "y1")


def classes_of(listing: pd.DataFrame) -> pd.Series:
    """An image's label, or else what its annotation says."""
    implied = [UNLABELLED if boxes is None else POLYP if len(boxes) else NO_POLYP for boxes in listing["boxes"]]
    return listing["label"].astype(object).fillna(pd.Series(implied, listing.index, dtype=object))


def polyp_shares(listing: pd.DataFrame) -> pd.Series:
    """For each class, the share of its annotated images that have a polyp. NaN if none is annotated."""
    has_polyp = [np.nan if boxes is None else float(len(boxes) > 0) for boxes in listing["boxes"]]
    return pd.Series(has_polyp, listing.index).groupby(classes_of(listing)).mean()


def boxes_of(row: Mapping[Any, Any]) -> Boxes:
    """A lesion with no class of its own has its image's."""
    corners = np.array([[box[edge] for edge in EDGES] for box in row["boxes"]], float).reshape(-1, 4)
    default = row["label"] if isinstance(row["label"], str) else POLYP
    classes = [default if box["label"] == POLYP else box["label"] for box in row["boxes"]]
    return Boxes(corners / ([row["width"], row["height"]] * 2), np.array(classes, str))
