"""Random numbers that follow from seed, step and position in the batch, and so need no saving."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from trainables.run import Run

ORDER, STEP, LAYERS, SAMPLE, IMAGE, DEFORM = range(6)
"""Independent streams under one seed."""


@lru_cache(maxsize=4)
def _permutation(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, ORDER, epoch]).permutation(count)


def shuffled_rows(positions: range, count: int, seed: int) -> np.ndarray:
    """A stretch of the endless sequence that visits all `count` rows, in a new order each time round."""
    return np.array([_permutation(seed, position // count, count)[position % count] for position in positions])


def batch_rows(step: int, batch: int, count: int, seed: int) -> np.ndarray:
    return shuffled_rows(range(step * batch, (step + 1) * batch), count, seed)


def derived_seed(*parts: int) -> int:
    """For libraries whose generators take one number."""
    return int(np.random.SeedSequence(parts).generate_state(1)[0])


def seed_layers(seed: int, step: int, rank: int) -> None:
    """Seed what draws from torch's own generator, such as dropout."""
    torch.manual_seed(derived_seed(seed, LAYERS, step, rank))


class Draws:
    """One step's random numbers: drawn for the whole batch, cut to this worker's share."""

    def __init__(self, seed: int, step: int, batch: int, run: Run) -> None:
        self.generator = np.random.default_rng([seed, STEP, step])
        self._batch, self._device = batch, run.device
        size = batch // run.world_size
        self.share = slice(run.rank * size, (run.rank + 1) * size)

    def uniform(self, count: int) -> Tensor:
        """`count` values in [-1, 1) for each image."""
        return self.mine(self.generator.uniform(-1, 1, (self._batch, count)))

    def normal(self, count: int) -> Tensor:
        return self.mine(self.generator.standard_normal((self._batch, count)))

    def noise(self, count: int) -> Tensor:
        """As `normal`, for more values than the host could draw in time. They differ between CPU and GPU."""
        seeds, source = self.generator.integers(2**63, size=self._batch)[self.share], torch.Generator(self._device)
        return torch.stack(
            [torch.randn(count, generator=source.manual_seed(int(s)), device=self._device) for s in seeds]
        )

    def mine(self, values: np.ndarray) -> Tensor:
        """This worker's share of values that were drawn from `generator` for the whole batch."""
        mine = torch.tensor(values[self.share], dtype=torch.get_default_dtype())
        return mine.to(self._device, non_blocking=True)
