"""Scoring a trial on a part. No other stage reads test images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from infra import shards
from infra.cluster.work import Resources
from orchestrator.datasets.pictures import stored_mask
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from orchestrator.stages.trial import Trial
from trainables.metrics import classes
from trainables.metrics.boxes import Matches, match
from trainables.metrics.masks import count_pixels, summarise
from trainables.tasks.settings import Classification, Detection

RECORDS = "records.parquet"


@dataclass(frozen=True, eq=False)
class Scores(Stage):
    kind = "scores"
    runs_as = "task"

    trial: Trial
    part: Part

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"trial": self.trial, "part": self.part}

    @property
    def resources(self) -> Resources:
        return self.trial.resources

    def compute(self, job: Job) -> dict[str, Any]:
        model, listing = self.trial.model, job.listing(self.part)
        weights, examples = job.record(self.trial).read(WEIGHTS), job.examples(self.part, model.image_size)
        predictions = model.predict(weights, examples, job.device)
        records: list[dict[str, Any]]
        if isinstance(model, Detection):
            records = [match(*pair) for pair in zip(predictions, model.truths(examples), strict=True)]
            metrics = Matches(records).summary(model.threshold(weights))
        elif isinstance(model, Classification):
            found, true = np.stack(list(predictions)), model.truths(examples)
            records = [{"probabilities": each, "true": own} for each, own in zip(found, true, strict=True)]
            metrics = classes.summarise(found, true, model.class_names)
        else:
            truths = (stored_mask(row["mask"]) for row in shards.read_rows(job.records.store, listing, ["mask"]))
            records = [count_pixels(*pair) for pair in zip(predictions, truths, strict=True)]
            metrics = summarise(pd.DataFrame(records))
        shards.write_table(job.attempt, RECORDS, listing[["id"]].join(pd.DataFrame(records)))
        return {"metrics": metrics}
