"""One point of a search, and how it did on validation data."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from infra.records import Attempt, Records
from orchestrator.stages.job import Job
from orchestrator.stages.scores import Scores
from orchestrator.stages.stage import Stage, walk
from search_spaces.document import Place

ANSWERS = ("ModelError", "OutOfMemoryError", "MemoryError")


@dataclass(frozen=True, eq=False)
class Candidate(Stage):
    kind = "candidate"

    scores: Scores
    values: dict[Place, Any]
    round: int

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"scores": self.scores}

    @property
    def shown(self) -> dict[str, Any]:
        return {".".join(place): value for place, value in self.values.items()}

    def needs(self, records: Records) -> list[Stage]:
        return [] if (record := records.find(self.folder)) and "failure" in record.facts else [self.scores]

    def compute(self, job: Job) -> dict[str, Any]:
        return {"score": job.record(self.scores).facts["metrics"][self.scores.trial.model.main_metric]}


def record_failures(candidates: Iterable[Candidate], records: Records, failures: Mapping[str, str]) -> None:
    """A model that diverges, or is too large, is an answer, which the search must remember. A lost worker is none."""
    for each in (each for each in candidates if not records.find(each.folder)):
        reasons = (failures.get(stage.key, "") for stage in walk([each], records))
        if reason := next((reason for reason in reasons if reason.startswith(ANSWERS)), None):
            records.commit(Attempt(records.store, each.folder), {"failure": reason}, kind=each.kind, name=each.name)
