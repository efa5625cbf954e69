"""What a cluster is asked to run, and what it answers. Nothing here imports Ray."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

RETRIES = 2


@dataclass(frozen=True)
class Resources:
    workers: int = 1
    cpus: int | None = 1
    """For each worker. None means one or, beside a GPU, its share of the node's."""
    gpus: float | None = 0
    """For each worker. None means one GPU if the cluster has any."""


@dataclass(frozen=True)
class Seat:
    """What a worker was given."""

    cpus: int
    has_gpu: bool
    scratch: Path
    """A folder that all workers on the node share, until the run ends."""
    is_stopping: Callable[[], bool] = bool
    """Whether the run is about to end, so that a training should save its state and raise Stopped."""


class Stopped(Exception):
    pass


@dataclass(frozen=True)
class Work:
    key: str
    run: Callable[[Seat], object]
    then: tuple["Work", ...] = ()
    """What follows in the same seat."""


@dataclass(frozen=True)
class Event:
    key: str
    kind: Literal["started", "returned", "raised", "over"]
    """After `raised`, Ray may try again. After `over`, it will not."""
    error: str = ""
