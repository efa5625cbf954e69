"""Running a plan on Ray, with progress for the terminal and for MLflow."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from infra.cluster.start import ray_session
from infra.errors import SetupError
from infra.records import Progress
from orchestrator.mirroring import LiveMirror
from orchestrator.plan import Plan
from orchestrator.scheduler import Scheduler
from orchestrator.stages.stage import Stage
from orchestrator.watching import Watcher

BARS = {
    "prepared": "preparing",
    "block": "synthetic images",
    "annotate": "annotating",
    **dict.fromkeys(["features", "likeness", "agreement", "gallery", "quality"], "quality"),
    "trial": "trials",
    "scores": "scoring",
}


@dataclass(frozen=True)
class StageStatus:
    kind: str
    name: str
    state: str
    """`done`, `running`, `stopped` (it will resume), `failed` or `waiting`."""
    step: int
    steps: int
    error: str | None


def run_missing(plan: Plan, watcher: Watcher, mirror: LiveMirror) -> None:
    missing = [stage for stage in plan.stages() if not plan.is_done(stage)]
    if not missing:
        return
    for borrower in filter(None, {stage.borrower for stage in missing}):
        borrower.preflight()
    with ray_session():
        from infra.cluster.client import Cluster

        cluster = Cluster()
        scheduler = Scheduler(missing, plan.records, cluster)
        reported: dict[str, str] | None = None

        def tick() -> None:
            nonlocal reported
            with suppress(SetupError):  # a progress bar is not worth ending the study for
                if scheduler.failures != reported:
                    plan.store.write_json(f"{plan.folder}/failures.json", scheduler.failures)
                    reported = dict(scheduler.failures)
                _show(plan, missing, scheduler.running, scheduler.failures, watcher)
            mirror.update(scheduler.running, scheduler.failures)

        try:
            for stage in {stage.resources: stage for stage in reversed(missing)}.values():
                cluster.check(f"The {stage.kind} {stage.name}", stage.resources)
            scheduler.run(tick)
        finally:
            cluster.close()


def _show(plan: Plan, stages: list[Stage], running: Collection[str], failed: Collection[str], watcher: Watcher) -> None:
    bars = defaultdict(list)
    for stage in stages:
        if stage.runs_as != "driver":
            bars[BARS.get(stage.kind, f"{stage.kind} {stage.name}")].append(stage)
    for label, members in bars.items():
        over = [stage for stage in members if plan.is_done(stage) or stage.key in failed]
        trains = [stage for stage in members if stage.key in running and stage.steps > 1]
        done = sum(stage.steps for stage in over) + sum(Progress.read(plan.store, each.folder).step for each in trains)
        total = sum(stage.steps for stage in members)
        failures = sum(stage.key in failed for stage in members)
        count = f"{done}/{total} steps" if members[0].kind not in BARS else f"{len(over)}/{len(members)}"
        watcher.progress(label, done, total, count + (f", {failures} failed" if failures else ""))


def failures(plan: Plan) -> Mapping[Stage, str]:
    """The stages that failed in the last run, and why."""
    reasons = plan.store.read_json(f"{plan.folder}/failures.json") or {}
    return {stage: reasons[stage.key] for stage in plan.stages() if stage.key in reasons and not plan.is_done(stage)}


def statuses(plan: Plan) -> list[StageStatus]:
    """From the store alone, so that it works from another terminal or machine."""
    errors = {stage.key: error for stage, error in failures(plan).items()}

    def status(stage: Stage) -> StageStatus:
        if plan.is_done(stage):
            return StageStatus(stage.kind, stage.name, "done", stage.steps, stage.steps, None)
        progress = Progress.read(plan.store, stage.folder)
        state = "running" if progress.is_fresh else "stopped" if progress.step else "waiting"
        error = errors.get(stage.key)
        return StageStatus(stage.kind, stage.name, "failed" if error else state, progress.step, stage.steps, error)

    return list(map(status, plan.stages()))
