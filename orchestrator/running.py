"""Running a plan on Ray, with progress for the terminal and for MLflow."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from infra.cluster.start import ray_session
from infra.errors import SetupError
from infra.records import Progress
from infra.store import cannot_see
from orchestrator import provisions, references
from orchestrator.mirroring import LiveMirror
from orchestrator.plan import Plan
from orchestrator.scheduler import Scheduler
from orchestrator.stages.candidate import record_failures
from orchestrator.stages.stage import Stage
from orchestrator.status import FAILURES
from orchestrator.watching import Watcher
from trainables.errors import UserError

BARS = {
    "prepared": "preparing",
    "block": "synthetic images",
    "annotate": "annotating",
    **dict.fromkeys(["features", "likeness", "agreement", "gallery", "quality"], "quality"),
    "trial": "trials",
    "scores": "scoring",
}


def run_missing(plan: Plan, watcher: Watcher, mirror: LiveMirror, lease: str) -> Plan:
    """Returns the plan as it is in the end, since each round of a search makes a new one."""
    if not (missing := plan.missing()):
        return plan
    _preflight(plan, missing)
    with ray_session():
        from infra.cluster.client import Cluster

        cluster = Cluster()
        scheduler = Scheduler(plan.records, cluster, plan.provisions)
        try:
            while True:
                for stage in {stage.resources: stage for stage in reversed(missing)}.values():
                    cluster.check(f"The {stage.kind} {stage.name}", stage.resources)
                cluster.ask_other_nodes(partial(cannot_see, plan.store.uri, lease))
                scheduler.run(missing, _Ticker(plan, missing, scheduler, watcher, mirror))
                record_failures(plan.candidates, plan.records, scheduler.failures)
                if not any(each.is_open and all(map(plan.is_done, each.candidates)) for each in plan.searches):
                    return plan
                references.write(plan := plan.again())
                missing = plan.missing()
        except KeyboardInterrupt:
            watcher.note("Saving checkpoints. A second Ctrl-C skips that.")
            with suppress(Exception):  # Ray may have got the signal too
                scheduler.stop()
            raise
        finally:
            cluster.close()


def _preflight(plan: Plan, missing: list[Stage]) -> None:
    provisions.install(plan.provisions, plan.store)
    try:
        for borrower in filter(None, {stage.borrower for stage in missing}):
            borrower.preflight()
    except UserError as error:
        hint = "\nThis study loads only what was prefetched. Run `polyplab plan --prefetch` again."
        raise UserError(f"{error}{hint if plan.provisions.downloads else ''}") from error


class _Ticker:
    def __init__(
        self, plan: Plan, stages: list[Stage], scheduler: Scheduler, watcher: Watcher, mirror: LiveMirror
    ) -> None:
        self._plan, self._scheduler, self._watcher, self._mirror = plan, scheduler, watcher, mirror
        self._reported: dict[str, str] | None = None
        self._bars = defaultdict(list)
        for stage in (stage for stage in stages if stage.runs_as != "driver"):
            self._bars[BARS.get(stage.kind, f"{stage.kind} {stage.name}")].append(stage)

    def __call__(self) -> None:
        running, failures = self._scheduler.running, self._scheduler.failures
        with suppress(SetupError):  # a progress bar is not worth ending the study for
            if failures != self._reported:
                self._plan.store.write_json(f"{self._plan.folder}/{FAILURES}", failures)
                self._reported = dict(failures)
            for label, members in self._bars.items():
                self._show(label, members, running, failures)
        self._mirror.update(self._plan, running, failures)

    def _show(self, label: str, members: list[Stage], running: Collection[str], failed: Collection[str]) -> None:
        over = [stage for stage in members if self._plan.is_done(stage) or stage.key in failed]
        trains = [stage for stage in members if stage.key in running and stage.steps > 1]
        done = sum(s.steps for s in over) + sum(Progress.read(self._plan.store, s.folder).step for s in trains)
        total, failures = sum(stage.steps for stage in members), sum(stage.key in failed for stage in members)
        count = f"{done}/{total} steps" if members[0].kind not in BARS else f"{len(over)}/{len(members)}"
        self._watcher.progress(label, done, total, count + (f", {failures} failed" if failures else ""))
