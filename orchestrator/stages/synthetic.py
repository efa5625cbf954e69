"""A synthetic set: an endless stream for each of its classes, stored in fixed blocks."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from infra import shards
from infra.cluster.work import Resources
from infra.records import Records
from infra.shards import Row
from infra.store import Store
from orchestrator.datasets import masks, rows
from orchestrator.stages.decoded import resized
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.errors import ModelError
from trainables.examples import POLYP, UNLABELLED, Annotation, Examples
from trainables.generators.settings import Generator, Sampling

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter

BLOCK, GALLERY, MOST_FITTED = shards.SHARD_ROWS, 6, 2048

Sources = tuple[Sequence[str], Examples]
"""Masks or boxes to paint, with their ids."""


@lru_cache(maxsize=1)  # a task paints many blocks of one stream
def _painter(store: Store, folder: str, model: Generator, sampling: Sampling, device: torch.device) -> Painter:
    from trainables.generators.stream import Fitting

    records, side = Records(store), model.image_size

    def train() -> Examples:
        listing = shards.read_listing(records[records[folder].manifest["inputs"]["train"]])
        some = listing[:: math.ceil(len(listing) / MOST_FITTED)]
        return Examples(resized(store, some, side), resized(store, some, side, "mask"))

    if isinstance(painter := model.painter(records[folder].read(WEIGHTS), sampling, device), Fitting):
        painter.fit(train)
    return painter


def _painted(source: Examples, layout: Annotation | None) -> tuple[np.ndarray | None, list[masks.Box]]:
    """A sample's annotation is what it was painted on: a mask with its boxes, or boxes alone."""
    if layout == "mask" and source.masks is not None:
        return masks.clean(source.masks[0])[:2]
    assert source.boxes is not None
    corners = source.boxes[0].corners * source.images.shape[1]
    return None, [masks.box(x0, y0, x1, y1, POLYP) for x0, y0, x1, y1 in corners]


@dataclass(frozen=True, eq=False)
class Stream(Stage):
    """What a set's blocks share. It is a key, and is never run."""

    kind = "stream"

    generator: GeneratorStage
    sampling: Sampling
    masks: Part | None
    shares: Mapping[str | None, float]
    """By class. None stands for all samples of a generator that takes no class."""

    @property
    def settings(self) -> dict[str, Any]:
        return self.sampling.identity() | ({} if None in self.shares else {"classes": dict(self.shares)})

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"generator": self.generator} | ({"masks": self.masks} if self.masks else {})

    @property
    def real_parts(self) -> list[Part]:
        """All the real images behind it."""
        parts = [*(each.train for each in self.generator.lineage), *filter(None, [self.masks])]
        return list({part.key: part for part in parts}.values())

    @property
    def first_blocks(self) -> list[Block]:
        return [self.block(0, label) for label in self.shares]

    def block(self, number: int, label: str | None) -> Block:
        return Block(" ".join(filter(None, [self.name, label, f"block {number}"])), self, number, label)

    def quotas(self, count: int) -> dict[str | None, int]:
        """Whole numbers for the classes that add up to `count`, by largest remainders."""
        exact = {label: count * share / sum(self.shares.values()) for label, share in self.shares.items()}
        rounded_up = sorted(exact, key=lambda label: -(exact[label] % 1))[: count - sum(map(int, exact.values()))]
        return {label: whole for label in exact if (whole := int(exact[label]) + (label in rounded_up))}

    def reach(self, ids: Collection[str]) -> dict[str | None, int]:
        """For each class that has any of these samples, how many must be drawn to get them all."""
        last: dict[str, int] = {}
        for prefix, _, number in (id.partition("-") for id in ids):
            last[prefix] = max(last.get(prefix, 0), int(number) + 1 if number.isdecimal() else 0)
        return {label: count for label in self.shares if (count := last.get(self._prefix(label)))}

    def _prefix(self, label: str | None) -> str:
        return self.block(0, label).key[:8]

    def painter(self, store: Store, device: torch.device) -> Painter:
        return _painter(store, self.generator.folder, self.generator.model, self.sampling, device)

    def paint(
        self, store: Store, sources: Sources | None, numbers: range, label: str | None, device: torch.device
    ) -> Iterator[Row]:
        """The usable samples among `numbers`."""
        from trainables.generators.stream import draw

        ids, examples = sources or ((), None)
        prefix, columns = self._prefix(label), {"label": label} if label and label != UNLABELLED else {}
        painter, seed = self.painter(store, device), self.sampling.own_seed
        for sample in draw(painter, examples, numbers, seed, device, label, self.sampling.deformation):
            origin = {"generator": self.generator.key, "sample": sample.number} | self.sampling.identity()
            mask, boxes = None, None
            if sample.layout and sample.source is not None:
                mask, boxes = _painted(sample.layout, self.sampling.paints)
                origin["mask_of"] = ids[sample.source]
            yield rows.make_row(
                f"{prefix}-{sample.number:06}", sample.image, mask, boxes, rows.SYNTHETIC | columns, origin
            )


@dataclass(frozen=True, eq=False)
class Painting(Stage):
    runs_as = "task"

    stream: Stream

    @property
    def inputs(self) -> dict[str, Stage]:
        return self.stream.inputs

    @property
    def resources(self) -> Resources:
        return self.stream.generator.seat


@dataclass(frozen=True, eq=False)
class Block(Painting):
    kind = "block"

    number: int
    label: str | None

    @property
    def settings(self) -> dict[str, Any]:
        own = {"first": self.number * BLOCK, "samples": BLOCK} | ({"class": self.label} if self.label else {})
        return self.stream.sampling.identity() | own

    def compute(self, job: Job) -> dict[str, Any]:
        part, side = self.stream.masks, self.stream.generator.model.image_size
        sources = (list(job.listing(part)["id"]), job.examples(part, side)) if part else None
        numbers = range(self.number * BLOCK, (self.number + 1) * BLOCK)
        painted = list(self.stream.paint(job.records.store, sources, numbers, self.label, job.device))
        if len(painted) < BLOCK / 2:
            raise ModelError(
                f"{BLOCK - len(painted)} of {BLOCK} samples were black, flat or not finite. "
                "Train the generator for longer, or with a lower learning rate."
            )
        shards.write_listing(job.attempt, [shards.write_shard(job.attempt, self.number, painted)])
        return {"images": len(painted), "drawn": BLOCK}


@dataclass(frozen=True, eq=False)
class Gallery(Painting):
    """A sample on each of the same few masks for every stream that paints them."""

    kind = "gallery"

    @property
    def settings(self) -> dict[str, Any]:
        return self.stream.settings

    def compute(self, job: Job) -> dict[str, Any]:
        stream, painted = self.stream, list[Row]()
        assert stream.masks
        ids, examples = job.listing(stream.masks)["id"], job.examples(stream.masks, stream.generator.model.image_size)
        assert examples.labels is not None
        for number, row in enumerate(np.random.default_rng(0).permutation(len(ids))[:GALLERY]):
            if (label := None if None in stream.shares else str(examples.labels[row])) in stream.shares:
                sources = [ids[row]], examples[row : row + 1]
                painted += stream.paint(job.records.store, sources, range(number, number + 1), label, job.device)
        shards.write_listing(job.attempt, [shards.write_shard(job.attempt, 0, painted)])
        return {"images": len(painted)}
