"""What every generator family provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PositiveInt, model_validator

from trainables.examples import Examples
from trainables.settings import Model, Seed, Settings

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter
    from trainables.learner import Learner
    from trainables.run import Run


class Sampling(Settings):
    """How a synthetic set is drawn from a generator."""

    outside_key = frozenset({"generator", "masks"})

    generator: str
    masks: str | None = None
    """The data set whose training masks are painted. The default is the task's."""
    seed: Seed = 0

    @property
    def reconstructs_real_images(self) -> bool:
        """Whether samples are near copies of patients' images by design."""
        return False

    def check(self, generator: Any) -> None:
        """Raise ValueError if this generator cannot be sampled in this way."""


class Generator(Model, ABC):
    outside_key = Model.outside_key | {"workers", "per_seed"}
    sampling: ClassVar[type[Sampling]]

    seed: Seed = 0
    per_seed: bool = False
    """Train it anew for each of the study's seeds, so that intervals cover its luck too."""
    workers: PositiveInt = 1

    @model_validator(mode="after")
    def _check_workers(self) -> Self:
        if self.batch % self.workers:
            raise ValueError(
                f"a batch of {self.batch} cannot be shared equally among {self.workers} workers. "
                "Use fewer `workers`, or make `batch` a multiple of them."
            )
        if self.workers > 1 and self.gpus not in (None, 0, 1):
            raise ValueError("workers cannot share a GPU. Set `gpus` to 1 or 0, or `workers` to 1.")
        return self

    @abstractmethod
    def learner(self, train: Examples, validation: Examples, run: Run) -> Learner: ...

    @abstractmethod
    def painter(self, weights: bytes, sampling: Any, device: torch.device) -> Painter: ...
