"""Keeping what is scored out of what is learnt from, across all of a study's data."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from infra import shards
from infra.records import Attempt, Record, Records, digest
from orchestrator.datasets import fingerprints
from orchestrator.datasets.problems import examples, such_as
from orchestrator.datasets.splitting import drop
from trainables.errors import UserError

RANKS = {"train": 0, "val": 1, "test": 2}
"""Where two parts share an image, the lower one gives it up."""


@dataclass(frozen=True)
class Member:
    """A data set, or a brought synthetic set, with its split table."""

    name: str
    record: Record
    table: pd.DataFrame
    cohort: str | None = None
    allow_overlap: bool = False
    is_brought: bool = False

    def shares_patients_with(self, other: "Member") -> bool | None:
        """None if the study does not say."""
        if self.cohort and other.cohort:
            return self.cohort == other.cohort
        return True if self.is_brought or self.record.folder == other.record.folder else None


def copies(records: Records, one: Record, other: Record) -> np.ndarray:
    """Pairs of rows that show one frame. The search is stored, since it is slow for large sets."""
    if one.folder > other.folder:
        return copies(records, other, one)[:, ::-1]
    folder = "copies/" + digest(["copies", fingerprints.SAME_FRAME, one.folder, other.folder])
    if not records.find(folder):
        searched = [one] if one.folder == other.folder else [one, other]
        pairs = fingerprints.matches(*(list(shards.read_listing(each)["fingerprint"]) for each in searched))
        attempt = Attempt(records.store, folder)
        shards.write_table(attempt, "pairs.parquet", pd.DataFrame(pairs, columns=["one", "other"]))
        records.commit(attempt, {"pairs": len(pairs)}, kind="copies", inputs={"one": one.folder, "other": other.folder})
    return shards.read_table(records[folder], "pairs.parquet").to_numpy()


def drop_leaks(records: Records, members: list[Member]) -> list[str]:
    """Drop each image that matches one in a higher part, or is of its patient. Returns warnings."""
    ranks = {member.name: member.table["split"].map(RANKS).to_numpy() for member in members}
    warnings = []
    for low, high in product(members, repeat=2):
        own, theirs = ranks[low.name], ranks[high.name]
        if not (own < np.nanmax(theirs, initial=0)).any():
            continue
        pairs = copies(records, low.record, high.record)
        if low.record.folder == high.record.folder:
            pairs = np.concatenate([pairs, pairs[:, ::-1], np.arange(len(own)).repeat(2).reshape(-1, 2)])
        pairs = pairs[own[pairs[:, 0]] < theirs[pairs[:, 1]]]
        originals = pd.Series(high.table["id"].to_numpy()[pairs[:, 1]], pairs[:, 0], str).groupby(level=0).min()
        groups = low.table["group"].str.casefold()
        highest = pd.Series(theirs).groupby(high.table["group"].str.casefold()).max()
        patients = groups[own < groups.map(highest).to_numpy(float)]

        if low is high and low.allow_overlap:
            if shared := len(originals.index.union(patients.index)):
                warnings.append(
                    f"The split of {low.name} overlaps, and is kept as given: {shared} images share a group or a "
                    "frame with its validation or test part. Scores on it are too high."
                )
            continue
        patients = patients.drop(originals.index, errors="ignore")
        if len(patients) and low.shares_patients_with(high) is None:
            raise UserError(
                f"{low.name} and {high.name} both have groups called {examples(patients.unique())}. If these are "
                "the same patients, give both data sets the same `cohort`; if not, give each its own."
            )
        if len(patients) and low.shares_patients_with(high):
            drop(low.table, patients.index, f"of a patient held out in {high.name}")
            warnings.append(f"{len(patients)} images of {low.name} are dropped: {high.name} holds out their patients.")
        if len(originals):
            drop(low.table, originals.index, f"copy of {high.name}:" + originals)
            warnings.append(
                f"{len(originals)} images of {low.name} are dropped, because they match validation or test images "
                f"of {high.name}. splits.csv lists them.{such_as(low.table['id'][originals.index])}"
            )
    return warnings
