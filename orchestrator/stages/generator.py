"""Training a generator, under Ray Train, and the work on its images that comes first."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from infra.cluster.work import Resources
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.generators.settings import Generator
from trainables.settings import Preparation


@dataclass(frozen=True, eq=False)
class Prepared(Stage):
    kind = "prepared"
    runs_as = "task"

    work: Preparation
    train: Part
    seat: Resources

    @property
    def settings(self) -> dict[str, Any]:
        return {"work": type(self.work).__name__} | self.work.identity()

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"train": self.train}

    @property
    def resources(self) -> Resources:
        return self.seat

    def compute(self, job: Job) -> dict[str, Any]:
        for name, content in self.work.prepare(job.examples(self.train, self.work.image_size), job.device).items():
            job.attempt.write(name, content)
        return {}


@dataclass(frozen=True, eq=False)
class GeneratorStage(Stage):
    kind = "generator"
    runs_as = "trainer"

    model: Generator
    train: Part
    validation: Part | None
    start: GeneratorStage | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.identity()

    @property
    def prepared(self) -> dict[str, Prepared]:
        works = self.model.preparations()
        return {role: Prepared(f"{self.name} {role}", work, self.train, self.seat) for role, work in works.items()}

    @property
    def inputs(self) -> dict[str, Stage]:
        others: dict[str, Stage | None] = {"train": self.train, "validation": self.validation, "start": self.start}
        return {role: each for role, each in others.items() if each} | self.prepared

    @property
    def lineage(self) -> list[GeneratorStage]:
        return [self, *(self.start.lineage if self.start else ())]

    @property
    def resources(self) -> Resources:
        return Resources(self.model.workers, self.model.cpus, self.model.gpus)

    @property
    def seat(self) -> Resources:
        """What one worker has."""
        return Resources(1, self.model.cpus, self.model.gpus)

    @property
    def steps(self) -> int:
        return self.model.steps

    def compute(self, job: Job) -> dict[str, Any]:
        model = self.model
        train = job.examples(self.train, model.image_size)
        validation = job.examples(self.validation, model.image_size) if self.validation else train[:0]
        records = map(job.record, self.prepared.values())
        prepared = {name: record.read(name) for record in records for name in record.manifest["files"]}
        start = job.record(self.start).read(WEIGHTS) if self.start else None
        real = [fingerprint for each in self.lineage for fingerprint in job.listing(each.train)["fingerprint"]]
        return job.train(lambda run: model.learner(train, validation, run, prepared), model, model.seed, start, real)
