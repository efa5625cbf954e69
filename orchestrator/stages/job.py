"""Carrying out one stage, wherever that happens."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from safetensors import SafetensorError

from infra import shards
from infra.cluster.work import Seat
from infra.errors import SetupError
from infra.records import Attempt, Record, Records
from infra.store import Store
from orchestrator.stages.decoded import decoded
from orchestrator.stages.stage import Stage
from trainables.examples import Examples

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run
    from trainables.settings import Model

WEIGHTS = "weights.safetensors"


@dataclass
class Job:
    """What a stage has to work with."""

    records: Records
    attempt: Attempt
    seat: Seat
    is_leader: bool = True
    """Of a training's workers, only one writes."""

    def record(self, stage: Stage) -> Record:
        return self.records[stage.folder]

    def listing(self, stage: Stage) -> pd.DataFrame:
        return shards.read_listing(self.record(stage))

    def examples(self, stage: Stage, side: int, columns: Sequence[str] = ()) -> Examples:
        return decoded(self.record(stage), side, self.seat.scratch, columns)

    @cached_property
    def device(self) -> torch.device:
        import torch

        torch.set_num_threads(self.seat.cpus)
        return torch.device("cuda", torch.cuda.current_device()) if self.seat.has_gpu else torch.device("cpu")

    def train(
        self, build: Callable[[Run], Learner], model: Model, seed: int, start: bytes | None, real: Sequence[bytes] = ()
    ) -> dict[str, Any]:
        """Train, resuming if the store has a checkpoint, and write the weights. `real` are fingerprints not to show."""
        from orchestrator.stages.stored_run import StoredRun
        from trainables.devices import device_name
        from trainables.loop import fit

        with StoredRun(self.attempt.store, self.attempt.folder, self.device, real, self.seat.is_stopping) as run:
            try:
                trained = fit(lambda: build(run), model, seed, run, start)
            except SafetensorError as error:  # all else that it loads has been checked against its digest
                raise SetupError(f"{self.attempt.folder}/checkpoint is damaged. Delete it, and run again.") from error
        self.is_leader = run.rank == 0
        if self.is_leader:
            self.attempt.write(WEIGHTS, trained.weights)
        machine = {"device": device_name(run.device), "workers": run.world_size, "threads": self.seat.cpus}
        return trained.facts | machine | {"resumed_at": run.resumed_at, "torch": version("torch")}


def carry_out(stage: Stage, store: Store, seat: Seat) -> dict[str, Any]:
    records, started = Records(store), time.monotonic()
    # Somebody else may have got there first. Workers of one training must not disagree on that, so they go on.
    if stage.resources.workers == 1 and (done := records.find(stage.folder)):
        return done.facts
    job = Job(records, Attempt(store, stage.folder), seat)
    facts = stage.compute(job) | {"seconds": round(time.monotonic() - started, 2)}
    if job.is_leader:
        inputs = {role: each.folder for role, each in stage.inputs.items()}
        job.attempt.commit(
            facts,
            kind=stage.kind,
            name=stage.name,
            settings=stage.settings,
            inputs=inputs,
            polyplab=version("polyplab"),
        )
        store.delete(f"{stage.folder}/checkpoint")
    return facts


def carry_out_here(stage: Stage, records: Records, scratch: Path) -> Record:
    """With all that it needs, one after the other, in this process."""
    from trainables.devices import best_device

    while not (record := records.find(stage.folder)):
        if missing := [need for need in stage.needs(records) if not records.find(need.folder)]:
            carry_out_here(missing[0], records, scratch)
        else:
            has_gpu = best_device().type == "cuda" and stage.resources.gpus != 0
            carry_out(stage, records.store, Seat(stage.resources.cpus or 1, has_gpu, scratch))
            records.refresh(stage.folder)
    return record
