"""What every task provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator, PositiveInt

from trainables.errors import choices
from trainables.examples import Examples
from trainables.settings import Model, Names, listed

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run

AUGMENTATION_PARTS = ("flips", "rotation", "scale", "colour")
AUGMENTATIONS = {"none": (), "classical": AUGMENTATION_PARTS} | {part: (part,) for part in AUGMENTATION_PARTS}


def _augmentation_parts(given: Any) -> tuple[str, ...]:
    names = [str(name).lower() for name in listed(given)]
    for name in names:
        if name not in AUGMENTATIONS:
            raise ValueError(f"unknown augmentation '{name}'. {choices(name, AUGMENTATIONS)}")
    return tuple(part for part in AUGMENTATION_PARTS if any(part in AUGMENTATIONS[name] for name in names))


class Task(Model, ABC):
    outside_key = Model.outside_key | {"test_on", "epochs"}
    main_metric: ClassVar[str]

    test_on: Names | None = None
    """The data sets whose test parts are scored. The default is all that have one."""
    epochs: PositiveInt | None = None
    """In place of `steps`. Arms with more images then get more steps, and the report says so."""
    augment: Annotated[tuple[str, ...], BeforeValidator(_augmentation_parts)] = ("flips",)
    """`none`, `classical`, or any of its parts: `flips`, `rotation`, `scale`, `colour`."""

    @abstractmethod
    def learner(self, train: Sequence[Examples], validation: Examples, seed: int, run: Run) -> Learner: ...

    @abstractmethod
    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[np.ndarray]:
        """One prediction for each image, in order."""
