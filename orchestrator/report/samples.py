"""Sample sheets, and which of them may leave the store."""

from dataclasses import dataclass

import pandas as pd

from infra import shards
from orchestrator.datasets import fingerprints
from orchestrator.datasets.sheets import sample_sheet
from orchestrator.plan import Plan
from orchestrator.stages.synthetic import Stream

SHOWN = 12


@dataclass(frozen=True)
class Samples:
    stream: Stream
    sheet: bytes
    is_private: bool
    """Whether it shows what are in effect patients' images."""


def near_copies(plan: Plan, stream: Stream, listing: pd.DataFrame) -> pd.Series:
    """Which samples reproduce a real image that the generator was given."""
    real = pd.concat(shards.read_listing(plan.records[part.folder]) for part in (stream.generator.train, stream.masks))
    pairs = fingerprints.matches(list(listing["fingerprint"]), list(real["fingerprint"]))
    matched = pd.RangeIndex(len(listing)).isin(pairs[:, 0])
    return pd.Series(matched | stream.sampling.reconstructs_real_images, listing.index)


def samples(plan: Plan) -> list[Samples]:
    """The first samples of each set. They are random draws, not a pick."""
    found = []
    for stream in plan.streams.values():
        if record := plan.records.find(stream.block(0).folder):
            listing = shards.read_listing(record)
            copies = near_copies(plan, stream, listing)
            shown = listing if copies.all() else listing[~copies]
            found.append(Samples(stream, sample_sheet(shards.read_rows(plan.store, shown[:SHOWN])), bool(copies.all())))
    return found
