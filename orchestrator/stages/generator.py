"""Training a generator, under Ray Train, and the work on its images that comes first."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from infra.cluster.work import Resources
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.examples import Examples
from trainables.generators.settings import Generator
from trainables.settings import Preparation


@dataclass(frozen=True, eq=False)
class Prepared(Stage):
    kind = "prepared"
    runs_as = "task"

    work: Preparation
    generator: GeneratorStage

    @property
    def settings(self) -> dict[str, Any]:
        return {"work": type(self.work).__name__} | self.work.identity()

    @property
    def inputs(self) -> dict[str, Stage]:
        return self.generator.parts

    @property
    def resources(self) -> Resources:
        return self.generator.seat

    def compute(self, job: Job) -> dict[str, Any]:
        for name, content in self.work.prepare(*self.generator.examples(job), job.device).items():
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
        return {role: Prepared(f"{self.name} {role}", work, self) for role, work in works.items()}

    @property
    def parts(self) -> dict[str, Stage]:
        return {"train": self.train} | ({"validation": self.validation} if self.validation else {})

    @property
    def inputs(self) -> dict[str, Stage]:
        return self.parts | self.prepared | ({"start": self.start} if self.start else {})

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
    def borrower(self) -> Generator:
        return self.model

    @property
    def steps(self) -> int:
        return self.model.steps

    def examples(self, job: Job) -> tuple[Examples, Examples]:
        train, *validation = (job.examples(p, self.model.image_size, self.model.columns) for p in self.parts.values())
        return train, validation[0] if validation else train[:0]

    def compute(self, job: Job) -> dict[str, Any]:
        model, (train, validation) = self.model, self.examples(job)
        records = map(job.record, self.prepared.values())
        prepared = {name: record.read(name) for record in records for name in record.manifest["files"]}
        start = job.record(self.start).read(WEIGHTS) if self.start else None
        real = [fingerprint for each in self.lineage for fingerprint in job.listing(each.train)["fingerprint"]]
        return job.train(lambda run: model.learner(train, validation, run, prepared), model, model.seed, start, real)
