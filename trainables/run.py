"""All that a model knows of where it runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch


class Run(Protocol):
    """One worker's view of a training. With several workers, torch's default process group is up."""

    rank: int
    world_size: int
    device: torch.device

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Note that `step` steps are done. Called after each one, mostly with no metrics."""

    def show(self, step: int, samples: np.ndarray) -> None:
        """Keep a grid of samples, given as rows × columns × S × S × 3."""

    def save(self, snapshot: Callable[[], bytes]) -> None:
        """Offered after each step: the run decides when a checkpoint is worth its cost."""

    def restore(self) -> bytes | None:
        """The last checkpoint, the same on all workers."""


@dataclass
class LocalRun:
    """A run with no cluster and no store, for notebooks and benchmarks. It takes no checkpoints."""

    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    world_size: int = 1
    curves: dict[str, dict[int, float]] = field(default_factory=dict)
    pictures: dict[int, np.ndarray] = field(default_factory=dict)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self.curves.setdefault(name, {})[step] = value

    def show(self, step: int, samples: np.ndarray) -> None:
        self.pictures[step] = samples

    def save(self, snapshot: Callable[[], bytes]) -> None:
        pass

    def restore(self) -> bytes | None:
        return None
