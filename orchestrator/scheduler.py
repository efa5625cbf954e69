"""Runs whatever has its inputs. It knows how a stage runs, and nothing of the order of kinds."""

from __future__ import annotations

import pickle
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from infra.cluster.work import Event, Resources, Seat, Work
from infra.errors import StoreError
from infra.records import Progress, Records
from orchestrator.provisions import Provisions, carry_out_pickled
from orchestrator.stages.job import carry_out
from orchestrator.stages.stage import Stage

if TYPE_CHECKING:
    from infra.cluster.client import Cluster

TICK_SECONDS, STOPPING_SECONDS = 1.0, 120
GATHERING_SECONDS = 10
"""About what another Tuner would cost. For so long, trials that waited for a trainer wait for its samples too."""
NFS_SECONDS = 90
"""For so long, a client of NFS may remember that a file was not there."""
UNSEEN = "it finished, but not in this store. Every node must see the same one: use S3 or a shared folder."


class Scheduler:
    """Each event touches only the stages that wait for it, so a trial costs the same in a study of any size."""

    def __init__(self, records: Records, cluster: Cluster, provisions: Provisions) -> None:
        self._records, self._cluster, self._provisions = records, cluster, provisions
        self._lacks: dict[str, set[str]] = {}
        self._dependents: dict[str, dict[str, Stage]] = defaultdict(dict)
        self._ready: dict[tuple[str, Resources], list[Stage]] = defaultdict(list)
        self._waiting: dict[str, Stage] = {}
        """Handed to Ray, and not yet given a worker."""
        self.running: dict[str, Stage] = {}
        self.failures: dict[str, str] = {}
        """The reason, by key."""
        self._errors: dict[str, str] = {}
        self._trying: set[str] = set()
        """Stages whose latest try has raised nothing yet. Its first error is the cause of its other workers'."""
        self._unseen: dict[str, float] = {}
        """For stages that ended well and are not in the store, until when to look."""
        self._saved: dict[str, int] = {}
        """The step of a stage's checkpoint when Ray last gave it up."""
        self._gather_until: dict[Resources, float] = defaultdict(float)

    def run(self, targets: Sequence[Stage], tick: Callable[[], None]) -> None:
        """Until every target is finished, has failed, or needs a stage that has."""
        for target in targets:
            if target.key not in self._lacks and not self._records.find(target.folder):
                self._examine(target)
        due = 0.0
        while True:
            self._start()
            if (is_over := not self._waiting and not self.running) or time.monotonic() > due:
                tick()
                self._cluster.watch({s.resources: f"The {s.kind} {s.name}" for s in self._leaders()})
                due = time.monotonic() + TICK_SECONDS
            if is_over:
                return
            for event in [*self._cluster.events(TICK_SECONDS), *(Event(key, "over") for key in self._unseen)]:
                self._hear(event)

    def stop(self) -> None:
        """Wait for every training to save its state."""
        self._cluster.ask_to_stop()
        saving, deadline = (
            {k for k, stage in self.running.items() if stage.steps > 1},
            time.monotonic() + STOPPING_SECONDS,
        )
        while saving and time.monotonic() < deadline:
            saving -= {event.key for event in self._cluster.events(TICK_SECONDS) if event.kind != "started"}

    def _leaders(self) -> list[Stage]:
        return [stage for key, stage in (self._waiting | self.running).items() if not self._lacks[key]]

    def _examine(self, stage: Stage) -> None:
        missing = [need for need in stage.needs(self._records) if not self._records.find(need.folder)]
        self._lacks[stage.key] = {need.key for need in missing}
        for need in missing:
            self._dependents[need.key][stage.key] = stage
            if need.key not in self._lacks:
                self._examine(need)
        if not missing:
            self._ready[stage.runs_as, stage.resources].append(stage)

    def _finished(self, stage: Stage) -> None:
        self._lacks.pop(stage.key)
        self._unseen.pop(stage.key, 0)
        for key, dependent in self._dependents.pop(stage.key, {}).items():
            if key in self._lacks:
                self._lacks[key].discard(stage.key)
                if not self._lacks[key] and key not in self._waiting and key not in self.running:
                    self._examine(dependent)  # it may want more now

    def _start(self) -> None:
        while here := self._ready.pop(("driver", Resources()), None):
            for stage in here:
                self._carry_out_here(stage)
        for runs_as, resources in sorted(self._ready, key=lambda batch: batch[0] == "trial"):
            if runs_as == "trial" and self._trials_gather(resources):
                continue
            works = list(map(self._handed_over, self._ready.pop((runs_as, resources))))
            if runs_as == "trainer":
                for work in works:
                    self._cluster.start_trainer(work, resources)
            elif runs_as == "trial":
                self._cluster.start_trials(works, resources)
            else:
                self._cluster.start_tasks(works, resources)

    def _trials_gather(self, resources: Resources) -> bool:
        """A Tuner is slow to start, and keeps its actors until its last trial. So it goes last, and takes many."""
        if any(each.runs_as == "trial" for each in self._waiting.values()):
            return True  # first, since thousands may be waiting, and this is asked after every event
        busy = [*self._waiting.values(), *self.running.values()]
        trainers = [each.resources for each in busy if each.runs_as == "trainer"]
        is_queued = any(each.runs_as == "trainer" for each in self._waiting.values())
        if trainers and self._cluster.is_full(resources, trainers):
            self._gather_until[resources] = time.monotonic() + GATHERING_SECONDS
            return True
        return is_queued or (
            time.monotonic() < self._gather_until[resources] and any(self._leads_to_a_trial(each) for each in busy)
        )

    def _leads_to_a_trial(self, stage: Stage) -> bool:
        dependents = self._dependents.get(stage.key, {}).values()
        return any(each.runs_as == "trial" or self._leads_to_a_trial(each) for each in dependents)

    def _handed_over(self, stage: Stage) -> Work:
        """A trial brings the tasks that wait only for it, since its actor has the seat and the data already."""
        followers = [
            each
            for key, each in (self._dependents[stage.key].items() if stage.runs_as == "trial" else ())
            if (each.runs_as, each.resources, self._lacks.get(key)) == ("task", stage.resources, {stage.key})
        ]
        self._waiting[stage.key] = stage
        run = partial(carry_out_pickled, pickle.dumps(stage), self._provisions, self._records.store)
        return Work(stage.key, run, tuple(map(self._handed_over, followers)))

    def _carry_out_here(self, stage: Stage) -> None:
        try:
            carry_out(stage, self._records.store, Seat(1, False, self._cluster.scratch))
        except StoreError:
            raise
        except Exception as error:
            traceback.print_exc()
            self.failures[stage.key] = f"{type(error).__name__}: {error}"
        if self._records.refresh(stage.folder):
            self._finished(stage)

    def _hear(self, event: Event) -> None:
        """The store is the judge of what is finished. Events only say when to look."""
        if not (stage := self._waiting.pop(event.key, None) or self.running.pop(event.key, None)):
            return
        if event.kind == "started":
            self._trying.add(stage.key)
        elif event.kind == "raised" and stage.key in self._trying:
            self._trying.remove(stage.key)
            self._errors[stage.key] = event.error
        if event.kind in ("returned", "over") and self._records.refresh(stage.folder):
            self._finished(stage)
        elif event.kind != "over":
            self.running[stage.key] = stage
        elif self._lacks[stage.key]:
            return  # it was to follow a trial that has failed
        elif reason := self._errors.pop(stage.key, "") or event.error:
            self._given_up(stage, reason)
        elif time.monotonic() < self._unseen.setdefault(stage.key, time.monotonic() + NFS_SECONDS):
            self.running[stage.key] = stage
        else:
            self.failures[stage.key] = UNSEEN

    def _given_up(self, stage: Stage, reason: str) -> None:
        """Ray counts every lost node as a failure. A training that gets further each time may go on trying."""
        if reason.startswith(prefix := f"{StoreError.__name__}: "):
            raise StoreError(reason.removeprefix(prefix))
        if (saved := Progress.read(self._records.store, stage.folder).saved) > self._saved.get(stage.key, 0):
            self._saved[stage.key] = saved
            self._examine(stage)
        else:
            self.failures[stage.key] = reason
