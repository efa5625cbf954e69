"""What runs on the cluster. Trainers and Tuners get a process each, so that they cannot disturb each other."""

import faulthandler
import os
import shutil
import tempfile
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray

from infra.cluster.work import Event, Resources, Seat, Stopped, Work

STALL_SECONDS, STDERR = 3600, 2


def _scratch_of(job: str) -> Path:
    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name(), f"polyplab-{job}")


def scratch_folder() -> Path:
    """For this user's eyes only, since it holds decoded images and Ray opens its own folders to all."""
    (folder := _scratch_of(ray.get_runtime_context().get_job_id())).mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def clear_scratch(jobs: Sequence[str]) -> None:
    for job in jobs:
        shutil.rmtree(_scratch_of(job), ignore_errors=True)


def perform(work: Work, resources: Resources, board: Any) -> None:
    def tell(*events: Event) -> bool:
        return ray.get(board.tell.remote(*events))

    def is_stopping() -> bool:
        """A training asks this between steps. One that no longer does has stalled, and its worker must die."""
        patience = float(os.environ.get("POLYPLAB_STALL_SECONDS", STALL_SECONDS))
        faulthandler.dump_traceback_later(patience, file=STDERR, exit=True)
        return tell()

    try:
        if tell(Event(work.key, "started")):
            raise Stopped
        work.run(Seat(resources.cpus or 1, bool(resources.gpus), scratch_folder(), is_stopping))
    except Exception as error:
        tell(Event(work.key, "raised", f"{type(error).__name__}: {error}"))
        with suppress(OSError):  # the log's disk may be the one that is full
            traceback.print_exc()
        raise
    finally:
        faulthandler.cancel_dump_traceback_later()
    tell(Event(work.key, "returned"))
    run_tasks(work.then, resources, board)


def run_tasks(works: Sequence[Work], resources: Resources, board: Any) -> None:
    for work in works:
        try:
            perform(work, resources, board)
        except Exception:  # it has been reported, and the others can still run
            ray.get(board.tell.remote(Event(work.key, "over")))


def run_gpu_tasks(works: Sequence[Work], resources: Resources, board: Any) -> None:
    """Its process must end with it, or that would keep its GPU, and the memory there, for any later task."""
    run_tasks(works, resources, board)


def run_trials(works: Sequence[Work], resources: Resources, board: Any) -> None:
    from infra.cluster.tuning import tune_all

    with _ray_storage() as folder:
        tune_all(works, resources, board, folder)


def run_trainer(works: Sequence[Work], resources: Resources, board: Any) -> None:
    from infra.cluster.training import train

    with _ray_storage() as folder:
        train(works[0], resources, board, folder)


def _ray_storage() -> tempfile.TemporaryDirectory[str]:
    """The store does the resuming, so Ray's own files can be local and short-lived."""
    return tempfile.TemporaryDirectory(dir=ray.get_runtime_context().get_temp_dir())
