"""Training a generator, under Ray Train."""

from dataclasses import dataclass
from typing import Any

from infra.cluster.work import Resources
from orchestrator.stages.job import Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.generators.settings import Generator


@dataclass(frozen=True, eq=False)
class GeneratorStage(Stage):
    kind = "generator"
    runs_as = "trainer"

    model: Generator
    train: Part
    validation: Part

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.identity()

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"train": self.train, "validation": self.validation}

    @property
    def resources(self) -> Resources:
        return Resources(self.model.workers, self.model.cpus, self.model.gpus)

    @property
    def steps(self) -> int:
        return self.model.steps

    def compute(self, job: Job) -> dict[str, Any]:
        train, validation = (job.examples(part, self.model.image_size) for part in (self.train, self.validation))
        return job.train(lambda run: self.model.learner(train, validation, run), self.model, self.model.seed)
