"""Dealing whole groups into parts, stratified. Nothing here depends on the order of the rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from infra.records import digest
from trainables.metrics.sizes import LIMITS

SIZE_EDGES = (0, *LIMITS)
"""No polyp, then small, medium and large by share of the frame, as in the FCVGAN paper."""


def merge_groups(table: pd.DataFrame, copies: np.ndarray) -> pd.Series:
    """Join rows that share a group or are copies of each other. `copies` holds pairs of index labels."""
    names = table["group"].fillna(table["id"])
    # An image with no group stands alone, even if its id spells some group's name.
    codes, _ = pd.factorize(("group " + table["group"].str.casefold()).fillna("image " + table["id"]))
    ends = table.index.get_indexer(copies.ravel()).reshape(-1, 2)
    links = codes[ends[(ends >= 0).all(1)]]
    graph = coo_array((np.ones(len(links)), links.T), shape=(len(table), len(table)))
    return names.groupby(connected_components(graph, directed=False)[1][codes]).transform("min")


def _groups(table: pd.DataFrame, stratify: str | None, seed: int) -> pd.DataFrame:
    """A row for each group, with its number of images: by stratum, and shuffled within each."""
    box_shares = [
        np.nan if boxes is None else sum((b["x1"] - b["x0"]) * (b["y1"] - b["y0"]) for b in boxes) / area
        for boxes, area in zip(table["boxes"], table["width"] * table["height"], strict=True)
    ]
    shares = table["polyp_share"].fillna(pd.Series(box_shares, table.index, float))
    by_group = table.assign(share=shares, label=table["label"].fillna("")).groupby("unit")
    groups = by_group.agg(images=("id", "size"), share=("share", "mean"), label=("label", "max"))
    by_size = stratify == "size" or (stratify is None and shares.notna().any())
    groups["stratum"] = np.searchsorted(SIZE_EDGES, groups["share"].fillna(0)) if by_size else groups["label"]
    groups["lot"] = [digest([seed, name]) for name in groups.index]
    return groups.sort_values(["stratum", "lot"])


def deal(
    table: pd.DataFrame, shares: Mapping[str, float], stratify: str | None, seed: int, settled: Mapping[str, str]
) -> pd.Series:
    """Each row's part. A group goes to the part that is furthest behind, unless it is `settled` elsewhere."""
    held = {part: 0 for part, share in shares.items() if share > 0}
    parts, dealt = {}, 0
    groups = _groups(table, stratify, seed)
    for name, images in groups["images"].items():
        dealt += images
        part = settled.get(str(name).casefold(), "")
        parts[name] = part if part in held else max(held, key=lambda each: shares[each] * dealt - held[each])
        held[parts[name]] += images
    for empty in [part for part, images in held.items() if not images]:  # a few large groups can starve a part
        fullest = pd.Series(parts).value_counts()
        if len(fullest) and fullest.iloc[0] > 1:
            parts[groups["images"][pd.Series(parts) == fullest.index[0]].idxmin()] = empty
    return table["unit"].map(parts)


def nested_order(table: pd.DataFrame, stratify: str | None, seed: int) -> pd.Index:
    """The rows, group by group, in an order of which every beginning is stratified."""
    groups = _groups(table, stratify, seed)
    strata = groups.groupby("stratum")["images"]
    depth = (strata.cumsum() - groups["images"] / 2) / strata.transform("sum")
    return table.assign(depth=table["unit"].map(depth)).sort_values(["depth", "unit", "id"]).index
