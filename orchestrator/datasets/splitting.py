"""Splitting one data set.

A split table is a listing with three more columns: `unit` (the group, merged with those of its copies),
`split`, and for dropped rows a `reason`.
"""

import json
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from orchestrator.datasets.columns import user_columns, where
from orchestrator.datasets.dealing import deal, merge_groups, nested_order
from orchestrator.datasets.problems import examples
from orchestrator.datasets.tables import FileIndex
from search_spaces.datasets import Dataset, Filter, Split, Subset
from trainables.errors import UserError

VALIDATION_SHARE = 0.15
FEWEST_VALIDATION_IMAGES = 20
REST = "rest"


def drop(table: pd.DataFrame, rows: pd.Index | pd.Series, reason: str | pd.Series) -> None:
    table.loc[rows, "reason"] = reason
    table.loc[rows, "split"] = "dropped"


def split_dataset(
    listing: pd.DataFrame,
    copies: np.ndarray,
    dataset: Dataset,
    *,
    fold: int,
    needs_validation: bool,
    read_text: Callable[[str], str],
    settled: Mapping[str, str],
) -> pd.DataFrame:
    rule = dataset.split or _default_split(listing)
    table = listing.assign(split=_chosen_parts(listing, rule, read_text), reason="")
    if not dataset.allow_overlap:
        _refuse_overlap(table)
    # Copies join groups within a side only, so that no test image can move a training image.
    table["unit"] = pd.concat([merge_groups(side, copies) for _, side in table.groupby("split")])
    drop(table, table["split"] == "dropped", "in none of the chosen parts")

    def share_out(shares: dict[str, float]) -> None:
        pool = table[table["split"] == REST]
        table.loc[pool.index, "split"] = deal(pool, shares, dataset.stratify, dataset.split_seed, settled)

    if dataset.stratify == "label" and table["label"].isna().all():
        raise UserError("it has no labels to stratify by. Add a `label` column, or remove `stratify`.")
    if rule.folds:
        if (groups := table["unit"].nunique()) < rule.folds:
            raise UserError(f"its {groups} groups cannot fill {rule.folds} folds. Use fewer.")
        share_out({"test" if each == fold else f"fold {each}": 1 / rule.folds for each in range(rule.folds)})
        table["split"] = table["split"].where(table["split"] == "test", REST)
    test = rule.shares.get("test", 0)
    val = rule.shares.get("val", VALIDATION_SHARE * (1 - test) if needs_validation and rule.val is None else 0)
    share_out({"train": round(1 - val - test, 6), "val": val, "test": test})
    return table


def _default_split(listing: pd.DataFrame) -> Split:
    columns = user_columns(listing)
    given = set(columns["split"].dropna()) if "split" in columns else set()
    if given - {"train"}:
        return Split.model_validate({part: {"split": part} for part in given - {"train"}})
    if listing["boxes"].isna().all() and "label" not in columns:
        return Split(train=1)  # nothing could be scored on it
    return Split(train=0.7, val=0.15, test=0.15)


def _chosen_parts(listing: pd.DataFrame, rule: Split, read_text: Callable[[str], str]) -> pd.Series:
    def rows(choice: str | Filter) -> pd.Series:
        return where(listing, choice) if isinstance(choice, dict) else _listed(listing, choice, read_text(choice))

    chosen = pd.DataFrame({part: rows(choice) for part, choice in rule.chosen.items()}, listing.index, dtype=bool)
    if (twice := chosen.sum(axis=1) > 1).any():
        raise UserError(f"its split puts {examples(listing['id'][twice])} in two parts. Leave each in one.")
    parts = pd.Series("dropped" if "train" in chosen else REST, listing.index)
    for part in chosen:
        parts[chosen[part]] = REST if part == "train" else part
    return parts


def _listed(listing: pd.DataFrame, name: str, text: str) -> pd.Series:
    paths = [json.loads(each).get("file") for each in listing["provenance"]]
    index = FileIndex(path or f"{id}.png" for path, id in zip(paths, listing["id"], strict=True))
    by_id = {id: [position] for position, id in enumerate(listing["id"])}
    found = {written: by_id.get(written, positions) for written, positions in index.listed(text).items()}
    # An id that slips through would put a test image into training.
    if unclear := [written for written, positions in found.items() if len(positions) != 1]:
        raise UserError(
            f"{name} lists {len(unclear)} id(s) that match no image, or several: {examples(unclear)}. Correct them."
        )
    if not found:
        raise UserError(f"{name} lists no ids. Write one on each line.")
    return pd.Series(np.isin(np.arange(len(listing)), list(found.values())), listing.index)


def _refuse_overlap(table: pd.DataFrame) -> None:
    used = table[table["split"] != "dropped"]
    sides = used.groupby(used["group"].str.casefold())["split"].nunique()
    if len(shared := sides.index[sides > 1]):
        raise UserError(
            f"its split puts images of {len(shared)} group(s) on two sides ({examples(shared)}), which inflates "
            "scores. Split by group with `split: [0.7, 0.15, 0.15]`, or keep it with `allow_overlap: true`."
        )


def shrink(table: pd.DataFrame, subset: Subset) -> None:
    """Apply `train_fraction`. Validation data is annotated data too, so it shrinks as well."""
    for part, fewest in (("train", 1), ("val", FEWEST_VALIDATION_IMAGES)):
        rows = table[table["split"] == part]
        keep = max(fewest, round(subset.train_fraction * len(rows)))
        if keep < len(rows):
            drop(table, nested_order(rows, subset.stratify, subset.split_seed)[keep:], "outside train_fraction")
