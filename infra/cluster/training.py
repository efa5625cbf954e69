"""Work under Ray Train."""

import os
import uuid
from contextlib import suppress
from datetime import timedelta
from typing import Any

import ray.train
from ray.train._internal.utils import get_address_and_port
from ray.train.backend import Backend, BackendConfig
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.config import FailureConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from infra.cluster.runners import perform, scratch_folder
from infra.cluster.work import RETRIES, Resources, Work

STALLED_AFTER = timedelta(minutes=10)


class _SharedGpus(Backend):
    share_cuda_visible_devices = True  # NCCL must see its peers' devices


class _TorchGroup(BackendConfig):
    """Ray's own torch backend would listen on every interface, and import torch in two more processes."""

    backend_cls = _SharedGpus


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """The driver frees a dead training's seats. Ray's cleaner would need a dashboard, and a process to start."""
        callbacks = super()._create_default_callbacks()
        return [each for each in callbacks if not isinstance(each, PlacementGroupCleanerCallback)]


def train(work: Work, resources: Resources, board: Any, folder: str) -> None:
    def worker() -> None:
        _join_process_group(bool(resources.gpus))
        perform(work, resources, board)

    _Trainer(
        worker,
        backend_config=_TorchGroup(),
        scaling_config=ray.train.ScalingConfig(
            num_workers=resources.workers,
            use_gpu=bool(resources.gpus),
            resources_per_worker={"CPU": resources.cpus or 1, "GPU": resources.gpus or 0},
        ),
        run_config=ray.train.RunConfig(
            storage_path=folder, failure_config=FailureConfig(max_failures=RETRIES, controller_failure_limit=RETRIES)
        ),
    ).fit()


def _join_process_group(on_gpu: bool) -> None:
    import torch
    import torch.distributed as dist

    if on_gpu:
        from ray.train.torch import get_device

        torch.cuda.set_device(get_device())
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    if size == 1:
        return
    # Gloo's threads inherit this. Else they interrupt a sender, and then spin on the lock that it holds.
    with suppress(AttributeError, OSError):  # only Linux has it
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    meeting: dist.Store
    if context.get_local_world_size() == size:  # torch's TCPStore would ask DNS for the name of loopback
        meeting = dist.FileStore(broadcast_from_rank_zero(str(scratch_folder() / uuid.uuid4().hex)), size)
    else:
        host, port = broadcast_from_rank_zero(get_address_and_port())
        meeting = dist.TCPStore(host, port, size, rank == 0, STALLED_AFTER)
    backend = "nccl" if on_gpu else "gloo"
    dist.init_process_group(backend, store=meeting, rank=rank, world_size=size, timeout=STALLED_AFTER)
