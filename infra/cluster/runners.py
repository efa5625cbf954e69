"""What runs on the cluster. Trainers and Tuners get a process each, so that they cannot disturb each other."""

import shutil
import tempfile
import traceback
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import ray.train
from ray.train._internal.utils import get_address_and_port
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Queue

from infra.cluster.work import Event, Resources, Seat, Work

RETRIES = 2
STALLED_AFTER = timedelta(minutes=10)


def scratch_folder() -> Path:
    context = ray.get_runtime_context()
    return Path(context.get_temp_dir(), context.get_session_name(), f"polyplab-{context.get_job_id()}")


def clear_scratch() -> None:
    shutil.rmtree(scratch_folder(), ignore_errors=True)


def _perform(work: Work, resources: Resources, events: Queue) -> dict[str, Any]:
    events.put(Event(work.key, "started"))
    try:
        facts = work.run(Seat(resources.cpus, bool(resources.gpus), scratch_folder()))
    except Exception as error:
        traceback.print_exc()
        events.put(Event(work.key, "raised", f"{type(error).__name__}: {error}"))
        raise
    events.put(Event(work.key, "returned"))
    return facts


def run_tasks(works: Sequence[Work], resources: Resources, events: Queue) -> None:
    """Several in one task, because Ray gives every GPU task a new process."""
    for work in works:
        with suppress(Exception):  # it has been reported, and the others can still run
            _perform(work, resources, events)


def run_trials(works: Sequence[Work], resources: Resources, events: Queue) -> None:
    from ray import tune
    from ray.tune.logger import JsonLoggerCallback

    references = {work.key: ray.put(work) for work in works}

    def trial(config: dict[str, str]) -> dict[str, Any]:
        return _perform(ray.get(references[config["key"]]), resources, events)

    # The store does the resuming, so Ray's own files can be local and short-lived.
    with tempfile.TemporaryDirectory(dir=ray.get_runtime_context().get_temp_dir()) as folder:
        results = tune.Tuner(
            tune.with_resources(trial, {"cpu": resources.cpus, "gpu": resources.gpus or 0}),
            param_space={"key": tune.grid_search(list(references))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=folder,
                verbose=0,
                callbacks=[JsonLoggerCallback()],
                failure_config=tune.FailureConfig(max_failures=RETRIES),
            ),
        ).fit()
    if results.errors:
        raise RuntimeError("its worker died, as happens when memory runs out")


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL must see its peers' devices


class _TorchGroup(BackendConfig):
    """Ray's own torch backend would listen on every interface, and import torch in two more processes."""

    backend_cls = _SharedGpus


def run_trainer(works: Sequence[Work], resources: Resources, events: Queue) -> None:
    (work,) = works

    def worker() -> None:
        _join_process_group(bool(resources.gpus))
        _perform(work, resources, events)

    with tempfile.TemporaryDirectory(dir=ray.get_runtime_context().get_temp_dir()) as folder:
        DataParallelTrainer(
            worker,
            backend_config=_TorchGroup(),
            scaling_config=ray.train.ScalingConfig(
                num_workers=resources.workers,
                use_gpu=bool(resources.gpus),
                resources_per_worker={"CPU": resources.cpus, "GPU": resources.gpus or 0},
            ),
            run_config=ray.train.RunConfig(
                storage_path=folder, failure_config=ray.train.FailureConfig(max_failures=RETRIES)
            ),
        ).fit()


def _join_process_group(on_gpu: bool) -> None:
    import torch
    import torch.distributed as dist
    from ray.train.torch import get_device

    if on_gpu:
        torch.cuda.set_device(get_device())
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size == 1:
        return
    meeting: dist.Store
    if context.get_local_world_size() == size:  # torch's TCPStore would ask DNS for the name of loopback
        scratch_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        meeting = dist.FileStore(str(scratch_folder() / broadcast_from_rank_zero(uuid.uuid4().hex)), size)
    else:
        host, port = broadcast_from_rank_zero(get_address_and_port())
        meeting = dist.TCPStore(host, port, size, rank == 0, STALLED_AFTER)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, store=meeting, rank=rank, world_size=size, timeout=STALLED_AFTER)
