"""The first images of an added set that pass, with as many of each class as were asked for."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from infra import shards
from infra.records import Records
from orchestrator.stages.annotation import Annotation, Teacher
from orchestrator.stages.filtered import Filtered, Sieve
from orchestrator.stages.job import Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from orchestrator.stages.synthetic import BLOCK, Stream
from trainables.errors import ModelError

MOST_DRAWN_PER_KEPT = 20
ALL = "all"


@dataclass(frozen=True, eq=False)
class Selection(Stage):
    kind = "selection"

    source: Stream | Part
    """A stream, or stored images that are annotated or filtered."""
    quotas: dict[str | None, int]
    """By class. None stands for all, where the source is not drawn by class."""
    teacher: Teacher | None = None
    may_fall_short: bool = False
    sieve: Sieve | None = None
    _pieces: dict[tuple[int, str | None], Stage] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pieces": {}}  # or each trial would be sent thousands of blocks

    @property
    def count(self) -> int:
        return sum(self.quotas.values())

    @property
    def settings(self) -> dict[str, Any]:
        # A first piece's key stands for all that follow it, and for the version of the code that makes them.
        quotas = [[self._piece(0, label).key, count] for label, count in self.quotas.items()]
        return {"quotas": quotas, "may_fall_short": self.may_fall_short}

    @property
    def inputs(self) -> dict[str, Stage]:
        origin = self.source.inputs if isinstance(self.source, Stream) else {"images": self.source}
        return origin | ({"annotator": self.teacher.trial} if self.teacher else {})

    @property
    def sifter(self) -> str:
        """What leaves images out, in words. Empty if nothing does."""
        return "; ".join(each.description for each in (self.teacher, self.sieve) if each)

    @property
    def real_parts(self) -> list[Stage]:
        """All the real images that had a say in it, but for its own."""
        behind = self.source.real_parts if isinstance(self.source, Stream) else []
        teaching = self.teacher.trial.learnt_from if self.teacher else []
        return [*behind, *teaching, *(self.sieve.real_parts if self.sieve else ())]

    def _piece(self, number: int, label: str | None) -> Stage:
        if (number, label) not in self._pieces:
            is_stream = isinstance(source := self.source, Stream)
            images = source.block(number, label) if isinstance(source, Stream) else source
            first = 0 if is_stream else number * BLOCK
            piece = Annotation(images.name, images, first, self.teacher) if self.teacher else images
            self._pieces[number, label] = Filtered(images.name, piece, images, self.sieve) if self.sieve else piece
        return self._pieces[number, label]

    def _most_pieces(self, label: str | None, quota: int) -> int:
        if isinstance(self.source, Part):
            return math.ceil(self.source.count / BLOCK) if self.teacher else 1
        reach = self.sieve and self.sieve.reach
        return math.ceil((reach.get(label, 1) if reach else MOST_DRAWN_PER_KEPT * quota) / BLOCK)

    def _pieces_for(self, label: str | None, quota: int, records: Records) -> list[Stage]:
        """As many as it takes, if those that are not finished keep as much as the others did."""
        pieces: list[Stage] = []
        kept, finished, expected = 0, 0, 0.0
        while expected < quota and len(pieces) < self._most_pieces(label, quota):
            pieces.append(self._piece(len(pieces), label))
            if record := records.find(pieces[-1].folder):
                kept, finished = kept + record.facts["images"], finished + 1
            expected = len(pieces) * kept / finished if finished else len(pieces) * BLOCK
        return pieces

    def needs(self, records: Records) -> list[Stage]:
        return [piece for label, quota in self.quotas.items() for piece in self._pieces_for(label, quota, records)]

    def compute(self, job: Job) -> dict[str, Any]:
        listings, classes = list[pd.DataFrame](), {}
        for label, quota in self.quotas.items():
            pieces = self._pieces_for(label, quota, job.records)
            listing, drawn = pd.concat(map(job.listing, pieces)), sum(job.record(p).facts["drawn"] for p in pieces)
            is_last = len(listings) + 1 == len(self.quotas)
            if len(listing) < (is_last and not any(map(len, listings)) if self.may_fall_short else quota):
                raise ModelError(self._too_few(label, quota, len(listing), drawn))
            listings.append(listing[:quota])
            classes[label or ALL] = {"drawn": drawn, "kept": len(listing), "used": len(listings[-1])}
        shards.write_listing(job.attempt, pd.concat(listings))
        pieces = self.needs(job.records)
        return {"images": sum(map(len, listings)), "classes": classes, "pieces": [each.folder for each in pieces]}

    def _too_few(self, label: str | None, quota: int, kept: int, drawn: int) -> str:
        fixes = ["Ask for fewer" if isinstance(self.source, Part) else "Train the generator for longer"]
        fixes += ["use a better `annotator`"] * bool(self.teacher) + ["or loosen `keep`"] * bool(self.sifter)
        if self.sieve and self.sieve.keep.review:
            fixes = ["Review more images, or remove the arm's `ratio` or `count` to use all that are accepted"]
        return (
            f"only {kept} of {drawn} images{f' of the class {label}' if label else ''} are kept ({kept / drawn:.1%}), "
            f"and {quota} are needed. {', '.join(fixes)}."
        )
