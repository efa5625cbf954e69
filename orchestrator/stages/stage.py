"""What all stages have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from infra.cluster.work import Resources
from infra.records import Records, digest

if TYPE_CHECKING:
    from orchestrator.stages.job import Job


class Borrower(Protocol):
    def preflight(self) -> None:
        """Fail now on weights that cannot be had."""

    def prefetch(self) -> None: ...


@dataclass(frozen=True, eq=False)
class Stage:
    kind: ClassVar[str]
    version: ClassVar[int] = 1
    """Raise it when a change of code changes the result."""
    runs_as: ClassVar[Literal["driver", "task", "trainer", "trial"]] = "driver"

    name: str

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the result, apart from the inputs. No names, paths or resources."""
        return {}

    @property
    def inputs(self) -> dict[str, Stage]:
        return {}

    @property
    def resources(self) -> Resources:
        return Resources()

    @property
    def borrower(self) -> Borrower | None:
        """Its settings, if they may name somebody else's network."""
        return None

    @property
    def steps(self) -> int:
        """Its share of a progress bar."""
        return 1

    @cached_property
    def key(self) -> str:
        return digest([self.kind, self.version, self.settings, {role: each.key for role, each in self.inputs.items()}])

    @cached_property
    def folder(self) -> str:
        return f"{self.kind}/{self.key}"

    def needs(self, records: Records) -> list[Stage]:
        """What must be finished first. This may grow as it finishes, as when a filter wants more samples."""
        return list(self.inputs.values())

    def compute(self, job: Job) -> dict[str, Any]:
        """Write the stage's files to `job.attempt`, and return facts for its manifest."""
        raise NotImplementedError


def walk(targets: Iterable[Stage], records: Records) -> Iterator[Stage]:
    """The targets and all that they need, each once, and after its own needs."""
    seen: set[str] = set()

    def visit(stage: Stage) -> Iterator[Stage]:
        if stage.key not in seen:
            seen.add(stage.key)
            for need in stage.needs(records):
                yield from visit(need)
            yield stage

    for target in targets:
        yield from visit(target)
