"""A synthetic set: an endless stream stored in fixed blocks, and selections of its first usable samples."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

import pandas as pd

from infra import shards
from infra.cluster.work import Resources
from infra.records import Records
from infra.shards import Row
from infra.store import Store
from orchestrator.datasets import masks, rows
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.errors import ModelError
from trainables.examples import Examples
from trainables.generators.settings import Generator, Sampling

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter

BLOCK = shards.SHARD_ROWS
MOST_DRAWN_PER_KEPT = 20


@lru_cache(maxsize=1)  # a task paints many blocks of one stream
def _painter(store: Store, folder: str, model: Generator, sampling: Sampling, device: torch.device) -> Painter:
    return model.painter(Records(store)[folder].read(WEIGHTS), sampling, device)


@dataclass(frozen=True, eq=False)
class Stream(Stage):
    """What blocks and selections share. It is a key, and is never run."""

    kind = "stream"

    generator: GeneratorStage
    sampling: Sampling
    masks: Part

    @property
    def settings(self) -> dict[str, Any]:
        return self.sampling.identity()

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"generator": self.generator, "masks": self.masks}

    def block(self, number: int) -> Block:
        return Block(f"{self.name} block {number}", self, number)

    def paint(
        self, store: Store, sources: Examples, ids: Sequence[str], numbers: range, device: torch.device
    ) -> Iterator[Row]:
        """The usable samples among `numbers`, painted on the masks of `sources`."""
        from trainables.generators.stream import draw

        painter = _painter(store, self.generator.folder, self.generator.model, self.sampling, device)
        for sample in draw(painter, sources, numbers, self.sampling.seed, device):
            origin = {"generator": self.generator.key, "sample": sample.number, "mask_of": ids[sample.source]}
            mask, boxes, _ = masks.clean(sample.mask)
            id = f"{self.key[:8]}-{sample.number:06}"
            yield rows.make_row(id, sample.image, mask, boxes, rows.SYNTHETIC, origin | self.settings)


@dataclass(frozen=True, eq=False)
class _OfStream(Stage):
    stream: Stream

    @property
    def inputs(self) -> dict[str, Stage]:
        return self.stream.inputs


@dataclass(frozen=True, eq=False)
class Block(_OfStream):
    kind = "block"
    runs_as = "task"

    number: int

    @property
    def settings(self) -> dict[str, Any]:
        return self.stream.settings | {"first": self.number * BLOCK, "samples": BLOCK}

    @property
    def resources(self) -> Resources:
        return Resources(1, self.stream.generator.model.cpus, self.stream.generator.model.gpus)

    def compute(self, job: Job) -> dict[str, Any]:
        sources = job.examples(self.stream.masks, self.stream.generator.model.image_size)
        numbers = range(self.number * BLOCK, (self.number + 1) * BLOCK)
        ids = list(job.listing(self.stream.masks)["id"])
        painted = list(self.stream.paint(job.records.store, sources, ids, numbers, job.device))
        if len(painted) < BLOCK / 2:
            raise ModelError(
                f"{BLOCK - len(painted)} of {BLOCK} samples were black, flat or not finite. "
                "Train the generator for longer, or with a lower learning rate."
            )
        shards.write_listing(job.attempt, [shards.write_shard(job.attempt, self.number, painted)])
        return {"images": len(painted), "rejected": BLOCK - len(painted)}


@dataclass(frozen=True, eq=False)
class Selection(_OfStream):
    kind = "selection"

    count: int

    @property
    def settings(self) -> dict[str, Any]:
        # A block's key stands for the stream, and for the version of the code that paints it.
        return {"first_block": self.stream.block(0).key, "count": self.count}

    @cached_property
    def _blocks(self) -> list[Block]:
        return []

    def needs(self, records: Records) -> list[Stage]:
        """As many blocks as it takes, if those not yet drawn lose nothing."""
        kept = drawn = 0
        while kept < self.count and drawn < math.ceil(MOST_DRAWN_PER_KEPT * self.count / BLOCK):
            if drawn == len(self._blocks):
                self._blocks.append(self.stream.block(drawn))
            record = records.find(self._blocks[drawn].folder)
            kept, drawn = kept + (record.facts["images"] if record else BLOCK), drawn + 1
        return [*self._blocks[:drawn]]

    def compute(self, job: Job) -> dict[str, Any]:
        blocks = self.needs(job.records)
        listing = pd.concat(map(job.listing, blocks))
        share = len(listing) / (len(blocks) * BLOCK)
        if len(listing) < self.count:
            raise ModelError(f"only {share:.1%} of its samples are kept, too few to reach {self.count}.")
        shards.write_listing(job.attempt, listing[: self.count])
        return {"images": self.count, "share_kept": share, "blocks": [block.folder for block in blocks]}
