"""The `Run` of a stage under Ray Train or Ray Tune: progress and checkpoints go to the store."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import replace
from typing import Self

import numpy as np
import torch
import torch.distributed as dist

from infra.cluster.work import Stopped
from infra.records import Progress
from infra.store import Store
from orchestrator.datasets import fingerprints
from orchestrator.datasets.pictures import encode_image

GREY = 128
PROGRESS_SECONDS, ASKING_SECONDS = 2.0, 1.0
CHECKPOINT_SECONDS = 20.0
TRAINING_PER_CHECKPOINT = 30
"""Large models are saved less often, so that saving takes at most a thirtieth of the time."""


class StoredRun:
    """Writes happen in the background, one at a time, so a slow store does not slow the steps."""

    def __init__(
        self,
        store: Store,
        folder: str,
        device: torch.device,
        real: Sequence[bytes],
        is_stopping: Callable[[], bool] = bool,
    ) -> None:
        self.rank, self.world_size = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        self.device, self.resumed_at = device, 0
        self._store, self._folder, self._real = store, folder, real
        self._progress = replace(Progress.read(store, folder), step=0, updated=0)
        self._interval = float(os.environ.get("POLYPLAB_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS))
        self._checkpoint_due = time.monotonic() + self._interval
        self._is_stopping, self._asking_due = is_stopping, 0.0
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._writer.shutdown()
        if self._can_write():
            self._progress.updated = 0  # nobody is on it any more
            self._progress.write(self._store, self._folder)

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        if not self._progress.step:
            self.resumed_at = step - 1
        self._progress.step = step
        for name, value in metrics.items():
            self._progress.curves.setdefault(name, {})[str(step)] = value
        # A checkpoint that is due goes first, or slow steps would keep the writer from ever being free for it.
        is_stale = time.time() > self._progress.updated + PROGRESS_SECONDS
        if is_stale and time.monotonic() < self._checkpoint_due and self._can_write():
            self._write(None)

    def show(self, step: int, samples: np.ndarray) -> None:
        """It goes to MLflow, so near copies of real images are greyed out."""
        tiles = np.concatenate(list(samples))
        tiles[fingerprints.reproduce([*map(fingerprints.fingerprint, tiles)], self._real)] = GREY
        picture = np.vstack([np.hstack(list(row)) for row in tiles.reshape(samples.shape)])
        self._store.write(path := f"{self._folder}/pictures/step-{step:07}.png", encode_image(picture))
        self._progress.pictures = sorted({*self._progress.pictures, path})

    def save(self, snapshot: Callable[[], bytes]) -> None:
        began = time.monotonic()
        if self.rank == 0 and began > self._asking_due:
            self._asking_due = began + ASKING_SECONDS
            if self._is_stopping():
                self._write(snapshot())
                raise Stopped  # leaving the `with` waits for the write
        if began >= self._checkpoint_due and self._can_write():
            self._write(snapshot())
            now = time.monotonic()
            self._checkpoint_due = now + max(self._interval, TRAINING_PER_CHECKPOINT * (now - began))

    def restore(self) -> bytes | None:
        # One reader: another run of this stage could replace the file between two workers' reads.
        box = [self._store.read(f"{self._folder}/checkpoint") if self.rank == 0 else None]
        if self.world_size > 1:
            dist.broadcast_object_list(box)
        self.resumed_at = self._progress.saved if box[0] else 0  # `log` knows better, unless no step is left
        return box[0]

    def _can_write(self) -> bool:
        """Raises what the last write raised."""
        return self.rank == 0 and (self._writing is None or (self._writing.done() and self._writing.result() is None))

    def _write(self, checkpoint: bytes | None) -> None:
        self._progress.updated = time.time()
        self._progress.saved = self._progress.step if checkpoint else self._progress.saved
        progress = deepcopy(self._progress)

        def write() -> None:
            progress.write(self._store, self._folder)  # first, so that curves never lag behind a checkpoint
            if checkpoint:
                self._store.write(f"{self._folder}/checkpoint", checkpoint)

        self._writing = self._writer.submit(write)
