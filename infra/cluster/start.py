"""The one place where Ray is started or joined."""

import logging
import os
import secrets
import shutil
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import DEFAULT, patch

from filelock import FileLock

from infra.cluster.work import RETRIES
from infra.errors import SetupError

WORKER_ENVIRONMENT = {
    # glibc would hand each large tensor back to the kernel, and fault it in again on the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**30),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "inf",  # the store does the resuming, and each snapshot would cover all trials
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_COLLECTIVE_TIMEOUT_S": "600",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "31536000",  # waiting behind another trainer is no failure
}
LONGEST_ROOT = 24
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
_TOKEN = secrets.token_hex(32)  # Ray reads it once in a process


@contextmanager
def ray_session() -> Iterator[None]:
    """The Ray that this process is on, else the one that RAY_ADDRESS names, else a private one."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
    elif address := os.environ.get("RAY_ADDRESS"):
        with _joined(address):
            yield
    else:
        with private_ray():
            yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    if address == "local":  # Ray's word for a new instance, which would start with its own defaults
        with private_ray():
            yield
        return
    import ray

    try:
        with _connecting():
            ray.init(address, logging_level=logging.WARNING)
    except (ConnectionError, ValueError) as error:
        raise SetupError(f"Cannot join Ray at {address}: {error}\nCorrect RAY_ADDRESS, or unset it.") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def private_ray(**options: Any) -> Iterator[Any]:
    """A Ray that listens on loopback alone, admits this process alone, and calls nobody.

    It ends with the block, or with this process if that is killed.
    """
    with _scratch_folder() as scratch, patch.dict(os.environ, _private_environment()):
        import ray
        from ray._private import node, ray_constants

        # The head asks cloud metadata addresses which cloud it is on, unless its home holds this file.
        (scratch / "ray_bootstrap_config.yaml").write_text("{}")
        head = {"HOME": str(scratch), "PYTHONUSERBASE": site.getuserbase()}
        workers = {"env_vars": {"HOME": str(Path.home())}}
        options = {"include_dashboard": False, "logging_level": logging.WARNING, "runtime_env": workers, **options}
        unused: Any = {"start_monitor": DEFAULT}  # one machine needs no autoscaler
        if not options["include_dashboard"]:  # Ray would start its server all the same, and wait for it
            unused["start_api_server"] = DEFAULT
        # The variable behind this constant comes too late if the caller has imported Ray already.
        with patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            try:
                with patch.dict(os.environ, head), _connecting(), patch.multiple(node.Node, **unused):
                    context = ray.init("local", _temp_dir=str(scratch / "r"), **options)  # Ray opens it to all
                yield context
            finally:
                ray.shutdown()


@contextmanager
def _connecting() -> Iterator[None]:
    """Left alone, `ray.init` has a task that runs out of memory tried for ever, and exits on SIGTERM with no saving."""
    handler = signal.getsignal(signal.SIGTERM)
    with patch.dict(os.environ, RAY_task_oom_retries=str(RETRIES)):
        yield
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)


def _private_environment() -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name, this keeps any system on loopback
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_enable_worker_prestart": "0",  # they would lack the workers' environment, and never be used
        "RAY_prestart_worker_first_driver": "0",
        "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,
        "GLOO_SOCKET_IFNAME": _LOOPBACK,
        "NCCL_SOCKET_IFNAME": _LOOPBACK,
    }


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    """A folder for this user's eyes only. Those that killed runs left behind are removed."""
    root = Path(os.environ.get("RAY_TMPDIR", "/tmp"))
    if len(os.fsencode(root)) > LONGEST_ROOT:
        raise SetupError(
            f"RAY_TMPDIR holds sockets, so it may have {LONGEST_ROOT} characters. Name a shorter link to it."
        )
    for lock in root.glob("polyplab-*/in-use"):
        with suppress(OSError), FileLock(lock.with_name("lock"), timeout=0):
            shutil.rmtree(lock.parent)
    root.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="polyplab-", dir=root, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder, "lock")),
    ):
        Path(folder, "in-use").touch()
        yield Path(folder)
