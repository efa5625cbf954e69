"""Random numbers that follow from seed, step and position in the batch, and so need no saving."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from trainables.run import Run

ORDER, STEP, LAYERS, SAMPLE = range(4)
"""Independent streams under one seed."""


@lru_cache(maxsize=4)
def _permutation(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, ORDER, epoch]).permutation(count)


def shuffled_rows(positions: range, count: int, seed: int) -> np.ndarray:
    """A stretch of the endless sequence that visits all `count` rows, in a new order each time round."""
    return np.array([_permutation(seed, position // count, count)[position % count] for position in positions])


def seed_layers(seed: int, step: int, rank: int) -> None:
    """Seed what draws from torch's own generator, such as dropout."""
    torch.manual_seed(int(np.random.SeedSequence([seed, LAYERS, step, rank]).generate_state(1)[0]))


class Draws:
    """One step's random numbers: drawn for the whole batch, cut to this worker's share."""

    def __init__(self, seed: int, step: int, batch: int, run: Run) -> None:
        self._generator = np.random.default_rng([seed, STEP, step])
        self._batch, self._device = batch, run.device
        size = batch // run.world_size
        self.share = slice(run.rank * size, (run.rank + 1) * size)

    def uniform(self, count: int) -> Tensor:
        """`count` values in [-1, 1) for each image."""
        return self._mine(self._generator.uniform(-1, 1, (self._batch, count)))

    def normal(self, count: int) -> Tensor:
        return self._mine(self._generator.standard_normal((self._batch, count)))

    def _mine(self, values: np.ndarray) -> Tensor:
        mine = torch.tensor(values[self.share], dtype=torch.get_default_dtype())
        return mine.to(self._device, non_blocking=True)
