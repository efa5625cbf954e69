"""Runs whatever has its inputs. It knows how a stage runs, and nothing of the order of kinds."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from infra.cluster.work import Event, Resources, Seat, Work
from infra.records import Records
from orchestrator.stages.job import carry_out
from orchestrator.stages.stage import Stage

if TYPE_CHECKING:
    from infra.cluster.client import Cluster

TICK_SECONDS = 1.0


class Scheduler:
    def __init__(self, targets: Sequence[Stage], records: Records, cluster: Cluster) -> None:
        self._targets, self._records, self._cluster = targets, records, cluster
        self._waiting: dict[str, Stage] = {}
        """Handed to Ray, and not yet given a worker."""
        self.running: dict[str, Stage] = {}
        self.failures: dict[str, str] = {}
        """The reason, by key."""
        self._errors: dict[str, str] = {}

    def run(self, tick: Callable[[], None]) -> None:
        """Until every target is finished, has failed, or needs a stage that has."""
        changed = True
        while True:
            while changed and self._start(self._ready()):
                pass
            tick()
            if not self._waiting and not self.running:
                return
            events = self._cluster.events(TICK_SECONDS)
            for event in events:
                self._hear(event)
            changed = bool(events)

    def _ready(self) -> list[Stage]:
        ready, seen = [], {*self._waiting, *self.running, *self.failures}
        pending = list(reversed(self._targets))
        while pending:
            stage = pending.pop()
            if stage.key not in seen and not self._records.find(stage.folder):
                seen.add(stage.key)
                missing = [need for need in stage.needs(self._records) if not self._records.find(need.folder)]
                pending += reversed(missing)
                ready += [] if missing else [stage]
        return ready

    def _start(self, ready: list[Stage]) -> bool:
        """Returns whether anything was finished on the spot, so that more may be ready."""
        if here := [stage for stage in ready if stage.runs_as == "driver"]:
            for stage in here:
                self._carry_out_here(stage)
            return True
        batches: dict[tuple[str, Resources], list[Stage]] = defaultdict(list)
        for stage in ready:
            batches[stage.runs_as, stage.resources].append(stage)
        for (runs_as, resources), stages in sorted(batches.items(), key=lambda batch: batch[0][0] == "trial"):
            # A Tuner keeps its actors until its last trial. So trainers get their resources first, and
            # trials that become ready meanwhile gather for the next Tuner, whose actors they then share.
            if runs_as == "trial" and any(each.runs_as != "task" for each in self._waiting.values()):
                continue
            works = [Work(stage.key, partial(carry_out, stage, self._records.store)) for stage in stages]
            self._waiting |= {stage.key: stage for stage in stages}
            if runs_as == "trainer":
                for work in works:
                    self._cluster.start_trainer(work, resources)
            elif runs_as == "trial":
                self._cluster.start_trials(works, resources)
            else:
                self._cluster.start_tasks(works, resources)
        return False

    def _carry_out_here(self, stage: Stage) -> None:
        try:
            carry_out(stage, self._records.store, Seat(1, False, self._cluster.scratch))
        except Exception as error:
            traceback.print_exc()
            self.failures[stage.key] = f"{type(error).__name__}: {error}"
        self._records.refresh(stage.folder)

    def _hear(self, event: Event) -> None:
        """The store is the judge of what is finished. Events only say when to look."""
        stage = self._waiting.pop(event.key, None) or self.running.pop(event.key, None)
        if stage is None:
            return
        if event.kind == "raised":
            self._errors[stage.key] = event.error
        if event.kind in ("returned", "over") and self._records.refresh(stage.folder):
            return
        if event.kind == "over":
            unseen = "it finished, but not in this store. Every node must see the same one: use S3 or a shared folder."
            self.failures[stage.key] = self._errors.get(stage.key) or event.error or unseen
        else:
            self.running[stage.key] = stage
