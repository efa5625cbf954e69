"""Training a task model, as a Ray Tune trial, and scoring it."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from infra import shards
from infra.cluster.work import Resources
from orchestrator.datasets.pictures import stored_mask
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.metrics.masks import count_pixels, summarise
from trainables.tasks.settings import Task

RECORDS = "records.parquet"


@dataclass(frozen=True, eq=False)
class Trial(Stage):
    kind = "trial"
    runs_as = "trial"

    model: Task
    seed: int
    train: tuple[Stage, ...]
    """Parts and selections, from whose union batches are drawn."""
    validation: Part
    start: "Trial | None" = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.identity() | {"seed": self.seed}

    @property
    def inputs(self) -> dict[str, Stage]:
        sets = {f"train {number}": each for number, each in enumerate(self.train)}
        return sets | {"validation": self.validation} | ({"start": self.start} if self.start else {})

    @property
    def resources(self) -> Resources:
        return Resources(1, self.model.cpus, self.model.gpus)

    @property
    def steps(self) -> int:
        return self.model.steps

    def compute(self, job: Job) -> dict[str, Any]:
        *train, validation = (job.examples(each, self.model.image_size) for each in (*self.train, self.validation))
        start = job.record(self.start).read(WEIGHTS) if self.start else None
        facts = job.train(
            lambda run: self.model.learner(train, validation, self.seed, run), self.model, self.seed, start
        )
        return facts | {"images": sum(map(len, train))}


@dataclass(frozen=True, eq=False)
class Scores(Stage):
    """The only stage that reads test images."""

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
        weights = job.record(self.trial).read(WEIGHTS)
        predictions = model.predict(weights, job.examples(self.part, model.image_size), job.device)
        truths = (stored_mask(row["mask"]) for row in shards.read_rows(job.records.store, listing, ["mask"]))
        counts = [count_pixels(*pair) for pair in zip(predictions, truths, strict=True)]
        records = listing[["id"]].join(pd.DataFrame(counts))
        shards.write_table(job.attempt, RECORDS, records)
        return {"metrics": summarise(records)}
