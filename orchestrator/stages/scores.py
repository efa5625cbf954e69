"""Scoring a trial on some images. No other stage reads test images."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from infra import shards
from infra.cluster.work import Resources
from infra.records import Records
from orchestrator.datasets.pictures import stored_mask
from orchestrator.evaluators import Evaluator, evaluator_of
from orchestrator.evaluators.evaluator import Scored
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.stage import Stage
from orchestrator.stages.trial import Trial
from trainables.degradations import Degraded
from trainables.examples import Examples
from trainables.tasks.settings import Degradation

RECORDS = "records.parquet"


@dataclass(frozen=True, eq=False)
class Scores(Stage):
    kind = "scores"
    runs_as = "task"

    trial: Trial
    part: Stage
    degradation: Degradation | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {"degradation": self.degradation} if self.degradation else {}

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"trial": self.trial, "part": self.part}

    @property
    def resources(self) -> Resources:
        return self.trial.resources

    @property
    def evaluator(self) -> Evaluator:
        return evaluator_of(self.trial.model)

    def compute(self, job: Job) -> dict[str, Any]:
        model, listing = self.trial.model, job.listing(self.part)
        weights, truth = job.record(self.trial).read(WEIGHTS), job.examples(self.part, model.image_size)
        images: Any = Degraded(truth.images, self.degradation) if self.degradation else truth.images
        masks = (stored_mask(row["mask"]) for row in shards.read_rows(job.records.store, listing, ["mask"]))
        scored = self.evaluator.score(model.predict(weights, Examples(images), job.device), truth, masks, weights)
        shards.write_table(job.attempt, RECORDS, listing[["id"]].join(scored.records))
        return {"metrics": scored.metrics}

    def read(self, records: Records) -> Scored:
        record = records[self.folder]
        return Scored(shards.read_table(record, RECORDS), record.facts["metrics"])


@dataclass(frozen=True, eq=False)
class Agreement(Scores):
    """Whether synthetic images show what they were asked to, in the eyes of a model that learnt from real ones."""

    kind = "agreement"

    role: str = "agreement"
    """The name of its per-image score."""

    def per_image(self, records: Records) -> pd.DataFrame:
        scored = self.read(records)
        return pd.DataFrame({self.role: self.evaluator.per_image(scored)}, scored.records["id"])
