"""A listing's columns as the user knows them: the built-in ones, and those from their own table."""

import json

import pandas as pd

from orchestrator.datasets.problems import examples
from orchestrator.datasets.tables import column_name
from search_spaces.datasets import Filter
from trainables.errors import UserError, choices


def user_columns(listing: pd.DataFrame) -> pd.DataFrame:
    own = listing[["id", "group", "label", "text"]].rename(columns={"text": "report"})
    extra = pd.DataFrame(list(map(json.loads, listing["metadata"])), index=listing.index)
    return own.join(extra.drop(columns=own.columns, errors="ignore")).dropna(axis=1, how="all")


def where(listing: pd.DataFrame, wanted: Filter) -> pd.Series:
    """Which rows pass. A value that no row has is taken for a slip."""
    columns, passes = user_columns(listing), pd.Series(True, listing.index)
    for written, values in wanted.items():
        name = column_name(written)
        if name not in columns:
            raise UserError(f"it has no column '{written}'. {choices(name, columns)}")
        folded = columns[name].str.casefold()
        for value in values:
            if not (folded == value.casefold()).any():
                raise UserError(
                    f"no image has {name} '{value}'. There are: {examples(columns[name].dropna().unique(), 12)}."
                )
        passes &= folded.isin([value.casefold() for value in values])
    return passes
