"""Training a task model, as a Ray Tune trial."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infra.cluster.work import Resources
from orchestrator.stages.job import WEIGHTS, Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.tasks.settings import Task

NETWORK = "network.safetensors"


@dataclass(frozen=True, eq=False)
class Borrowed(Stage):
    """Somebody else's network as safetensors, so that workers neither download nor unpickle it."""

    kind = "borrowed"

    model: Task
    origin: str
    """Its name, or its file's name and digest."""
    file: Path | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return {"model": self.model.model, "origin": self.origin}

    @property
    def borrower(self) -> "Borrowed":
        return self

    def preflight(self) -> None:
        self.model.borrow(self.file)

    def prefetch(self) -> None:
        """It has nothing for a cache: as a stage, it goes into the store itself."""

    def compute(self, job: Job) -> dict[str, Any]:
        job.attempt.write(NETWORK, self.model.borrow(self.file))
        return {}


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
    borrowed: Borrowed | None = None

    @property
    def settings(self) -> dict[str, Any]:
        return self.model.identity() | {"seed": self.seed}

    @property
    def inputs(self) -> dict[str, Stage]:
        sets = {f"train {number}": each for number, each in enumerate(self.train)}
        others = {"validation": self.validation, "start": self.start, "borrowed": self.borrowed}
        return sets | {role: each for role, each in others.items() if each}

    @property
    def phases(self) -> "list[Trial]":
        """Those that it starts from, and then itself."""
        return [*(self.start.phases if self.start else ()), self]

    @property
    def learnt_from(self) -> list[Stage]:
        return [each for phase in self.phases for each in phase.train]

    @property
    def resources(self) -> Resources:
        return Resources(1, self.model.cpus, self.model.gpus)

    @property
    def borrower(self) -> Task:
        return self.model

    @property
    def steps(self) -> int:
        return self.model.steps

    def compute(self, job: Job) -> dict[str, Any]:
        *train, validation = (job.examples(each, self.model.image_size) for each in (*self.train, self.validation))
        start = job.record(self.start).read(WEIGHTS) if self.start else None
        borrowed = job.record(self.borrowed).read(NETWORK) if self.borrowed else None
        facts = job.train(
            lambda run: self.model.learner(train, validation, self.seed, run, borrowed), self.model, self.seed, start
        )
        return facts | {"images": sum(map(len, train))}
