"""How far a study has come, from the store alone, so that it works from another terminal or machine."""

from collections.abc import Mapping
from dataclasses import dataclass

from infra.records import Progress
from orchestrator.plan import Plan
from orchestrator.stages.stage import Stage

FAILURES = "failures.json"


@dataclass(frozen=True)
class StageStatus:
    kind: str
    name: str
    state: str
    """`done`, `running`, `stopped` (it will resume), `failed` or `waiting`."""
    step: int
    steps: int
    error: str | None


def failures(plan: Plan) -> Mapping[Stage, str]:
    """The stages that failed in the last run, and why."""
    reasons = plan.store.read_json(f"{plan.folder}/{FAILURES}") or {}
    return {stage: reasons[stage.key] for stage in plan.missing() if stage.key in reasons}


def statuses(plan: Plan) -> list[StageStatus]:
    errors = {stage.key: error for stage, error in failures(plan).items()}

    def status(stage: Stage) -> StageStatus:
        if plan.is_done(stage):
            return StageStatus(stage.kind, stage.name, "done", stage.steps, stage.steps, None)
        progress = Progress.read(plan.store, stage.folder) if stage.steps > 1 else Progress()
        state = "running" if progress.is_fresh else "stopped" if progress.step else "waiting"
        error = errors.get(stage.key)
        return StageStatus(stage.kind, stage.name, "failed" if error else state, progress.step, stage.steps, error)

    return list(map(status, plan.stages()))
