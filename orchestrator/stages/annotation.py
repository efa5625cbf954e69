"""Masks, boxes or classes for images that have none, from a trial on real images. What it is unsure of is left out."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from infra import shards
from infra.cluster.work import Resources
from infra.records import Records
from infra.shards import Row
from infra.store import Store
from orchestrator.datasets import masks, pictures, rows
from orchestrator.datasets.classes import boxes_of, classes_of
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.stage import Stage
from orchestrator.stages.synthetic import BLOCK
from orchestrator.stages.trial import Trial
from trainables.examples import Boxes, Examples
from trainables.metrics.boxes import IOUS, agreement
from trainables.metrics.masks import at_size

if TYPE_CHECKING:
    from trainables.tasks.findings import Finding

FINDINGS = "findings.parquet"
MODEL_LABELLED = {"annotation_source": "model-labelled"}


@lru_cache(maxsize=1)  # a task annotates many pieces of one set
def _listing(store: Store, folder: str) -> pd.DataFrame:
    return shards.read_listing(Records(store)[folder])


@dataclass(frozen=True, eq=False)
class Teacher:
    """An annotator, and what its findings must be like."""

    description: str
    trial: Trial
    confidence: float
    consistency: float
    no_polyp: tuple[str, ...]
    """Images of these classes must be clear. All others must have a finding."""


@dataclass(frozen=True, eq=False)
class Annotation(Stage):
    kind = "annotate"
    runs_as = "task"

    source: Stage
    first: int
    """It covers one block's worth of the source's rows, from this one."""
    teacher: Teacher

    @property
    def settings(self) -> dict[str, Any]:
        limits = {"confidence": self.teacher.confidence, "consistency": self.teacher.consistency}
        return limits | {"no_polyp": self.teacher.no_polyp, "first": self.first}

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"images": self.source, "annotator": self.teacher.trial}

    @property
    def resources(self) -> Resources:
        return self.teacher.trial.resources

    def compute(self, job: Job) -> dict[str, Any]:
        listing, model = (
            _listing(job.records.store, self.source.folder)[self.first : self.first + BLOCK],
            self.teacher.trial.model,
        )
        given = list(shards.read_rows(job.records.store, listing))
        images = np.stack(
            [pictures.resize_image(pictures.stored_image(row["image"]), model.image_size) for row in given]
        )
        findings = list(model.findings(job.record(self.teacher.trial).read(WEIGHTS), Examples(images), job.device))
        results = [self._annotated(*each) for each in zip(given, classes_of(listing), findings, strict=True)]
        kept = [row for row in results if row]
        shards.write_listing(job.attempt, [shards.write_shard(job.attempt, 0, kept)])
        scores = pd.DataFrame(findings).drop(columns="answer")
        shards.write_table(job.attempt, FINDINGS, scores.assign(id=[*listing["id"]], kept=[*map(bool, results)]))
        return {"images": len(kept), "drawn": job.record(self.source).facts.get("drawn", len(given))}

    def _annotated(self, row: Row, label: str, finding: Finding) -> Row | None:
        teacher = self.teacher
        is_sure = finding.confidence >= teacher.confidence and finding.consistency >= teacher.consistency
        has_polyp = label not in teacher.no_polyp if row["boxes"] is None else bool(row["boxes"])
        columns: Row | None
        if isinstance(finding.answer, str):
            columns = {"label": finding.answer} if is_sure and row["label"] in (None, finding.answer) else None
        elif has_polyp:
            mask, boxes = _lesions(row, finding.answer)
            columns = rows.annotation_columns(mask, boxes) if is_sure and boxes else None
        else:
            columns = rows.annotation_columns(*_lesions(row, finding.answer)) if finding.is_clear else None
        scores = {"annotator": teacher.trial.key, "confidence": finding.confidence, "consistency": finding.consistency}
        notes = {"metadata": MODEL_LABELLED, "provenance": scores}
        noted = {column: json.dumps(json.loads(row[column]) | more) for column, more in notes.items()}
        return columns and rows.with_digest(row | columns | noted)


def _lesions(row: Row, found: np.ndarray | Boxes) -> tuple[np.ndarray | None, list[masks.Box]]:
    """The mask, if the annotator gives one, and the boxes, at the image's own size."""
    size = row["width"], row["height"]
    if isinstance(found, Boxes):
        placed = zip(found.corners * (size * 2), found.classes, strict=True)
        mask, boxes = None, [masks.box(x0, y0, x1, y1, str(name)) for (x0, y0, x1, y1), name in placed]
    else:
        mask, boxes, _ = masks.clean(at_size(found, size).view(np.uint8))
    if row["boxes"]:  # somebody drew these, so the mask must fit them
        fits = agreement(boxes_of(row).corners, boxes_of(row | {"boxes": boxes}).corners) >= IOUS[0]
        return mask, row["boxes"] if fits else []
    # The class that was asked for counts for more than the annotator's guess.
    return mask, [box | {"label": row["label"] or box["label"]} for box in boxes]
