"""Sample sheets, and which of them may leave the store."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from infra import shards
from infra.records import Record
from orchestrator.copies import near_copies
from orchestrator.datasets.sheets import sample_sheet
from orchestrator.plan import Plan
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.stage import Stage
from orchestrator.stages.synthetic import Stream
from trainables.examples import UNLABELLED

SHOWN, ROW, MOST_CLASSES = 12, 8, 12


@dataclass(frozen=True)
class Samples:
    stage: Stage
    """A stream, or a selection that leaves images out."""
    sheet: bytes
    classes: list[str]
    """Those of the sheet's rows, if it has a row for each."""
    is_private: bool
    """Whether it shows what are in effect patients' images."""


def samples(plan: Plan) -> list[Samples]:
    """The first samples of each set, and the first that were kept of it. They are random draws, not a pick."""
    found = [_samples(plan, stream, stream, [*stream.first_blocks]) for stream in plan.streams.values()]
    sifted = {(each.source.key, each.sifter, each.teacher and each.teacher.trial.key): each for each in plan.selections}
    found += [_samples(plan, each, each.source, [each]) for each in sifted.values() if each.sifter]
    return [each for each in found if each]


def _samples(plan: Plan, stage: Stage, source: Stage, holders: list[Stage]) -> Samples | None:
    if not all(map(plan.is_done, holders)):
        return None
    listing = plan.listing(*holders)
    by_class = listing.groupby("label", dropna=False, sort=False)
    first = by_class.head(shards.SHARD_ROWS)
    copies = near_copies(plan, source, first) if isinstance(source, Stream) else pd.Series(True, first.index)
    shown = first if copies.all() else first[~copies]
    rows = [own for _, own in shown.groupby("label", dropna=False, sort=False)][:MOST_CLASSES]
    across = (ROW if listing["boxes"].isna().all() else ROW // 2) if len(rows) > 1 else SHOWN
    sheet = sample_sheet([shards.read_rows(plan.store, own[:across]) for own in rows])
    return Samples(
        stage, sheet, [own["label"].fillna(UNLABELLED).iloc[0] for own in rows if len(rows) > 1], bool(copies.all())
    )


def prepared_pictures(plan: Plan, generator: GeneratorStage) -> Iterator[tuple[Record, str]]:
    """Such as the map of its clusters. They hold no image."""
    for record in filter(None, (plan.records.find(each.folder) for each in generator.prepared.values())):
        yield from ((record, name) for name in record.manifest["files"] if name.endswith(".png"))
