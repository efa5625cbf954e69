"""How close the averaged generator has come to its training images, in numbers and in a picture."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batches import as_batch
from trainables.distributed import gathered
from trainables.examples import Examples
from trainables.features import Features
from trainables.generators.stream import BATCH, Request, as_pixels, randoms
from trainables.generators.stylegan.sampling import StyleganPainter
from trainables.generators.stylegan.settings import Stylegan
from trainables.metrics.distributions import fid, kid
from trainables.randomness import shuffled_rows
from trainables.run import Run

ACROSS, FEWEST_ROWS, MOST_ROWS, TILE = 8, 4, 12, 128
OWN_STREAM = "monitor"
"""The samples that choose the checkpoint are none of those that a set gets."""


class Monitor:
    def __init__(
        self, settings: Stylegan, painter: StyleganPainter, train: Examples, members: np.ndarray, run: Run
    ) -> None:
        self._settings, self._painter, self._train, self._run = settings, painter, train, run
        self._features = Features(settings.fid_features, "fid_features", run.device)
        # Samples follow the training images' own shares of the conditions, without oversampling.
        self._rows = shuffled_rows(range(settings.fid_samples), len(train), settings.seed)
        self._conditions = members[self._rows]

    def distances(self) -> dict[str, float]:
        def fakes(numbers: range) -> Tensor:
            images = self._painter.paint(randoms(self._settings.seed, numbers, OWN_STREAM), self._conditions[numbers])
            return (images.clamp(0, 1) * 255).round() / 255

        fake = self._features_of(fakes, len(self._rows))
        if not np.isfinite(fake).all():
            return {"fid": np.nan}
        return {"fid": fid(self._real, fake), "kid": kid(self._real, fake)}

    @cached_property
    def _real(self) -> np.ndarray:
        def reals(numbers: range) -> Tensor:
            return as_batch(self._train[self._rows[numbers]], self._run.device).images

        return self._features_of(reals, min(len(self._rows), len(self._train)))

    def _features_of(self, images: Callable[[range], Tensor], count: int) -> np.ndarray:
        """The workers share the work. One with no image of its own repeats the first, to learn the features' size."""
        mine = range(self._run.rank, count, self._run.world_size)
        chunks = [mine[start : start + BATCH] for start in range(0, len(mine), BATCH)] or [range(1)]
        features = torch.cat([self._features(images(chunk)) for chunk in chunks])
        return gathered(features[: len(mine)], count).cpu().numpy()

    def grid(self) -> np.ndarray:
        """Rows of fixed latents, taking the classes in turn, and below them an interpolation."""
        classes, seed = self._painter.conditions.classes[:MOST_ROWS], self._settings.seed
        rows = [
            self._painter(
                Request(
                    randoms(seed, range(row * ACROSS, (row + 1) * ACROSS), OWN_STREAM),
                    None,
                    classes[row % len(classes)],
                )
            )
            for row in range(max(FEWEST_ROWS, len(classes)))
        ]
        rows.append(self._painter.strip(np.random.default_rng(seed), classes[0], ACROSS))
        return np.stack([as_pixels(F.adaptive_avg_pool2d(row, min(TILE, self._settings.image_size))) for row in rows])
