"""What every task provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, get_args

import numpy as np
from pydantic import BeforeValidator, PositiveInt, field_validator

from trainables.errors import choices
from trainables.examples import POLYP, Annotation, Boxes, Examples
from trainables.settings import AnyCase, ClassNames, Model, Names, Settings, listed

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run
    from trainables.tasks.findings import Finding


Degradation = Literal["blur", "noise", "brightness", "contrast"]
Degradations = tuple[Annotated[Degradation, AnyCase], ...]


def _degradations(given: Any) -> Any:
    return get_args(Degradation) if str(given).lower() in ("all", "true") else listed(given or ())


def _as_start(given: Any) -> Any:
    return given if isinstance(given, dict | Start) else {"train_on": given}


class Start(Settings):
    """A first training of the same model, on another data set."""

    train_on: str
    steps: PositiveInt | None = None
    """The default is the task's `steps` or `epochs`."""


class Loan(NamedTuple):
    """Somebody else's network, which is converted and stored before training."""

    name: str
    is_file: bool


class Task(Model, ABC):
    outside_key = Model.outside_key | {"test_on", "epochs", "degradations", "init_from"}
    needs: ClassVar[Annotation]
    main_metric: ClassVar[str]
    augmentations: ClassVar[tuple[str, ...]] = ("flips", "rotation", "scale", "colour")
    confident: ClassVar[float]
    """The least confidence of a finding that is kept as an annotation, unless the study says otherwise."""
    output: ClassVar[str] = ""
    """What its ONNX file gives."""

    test_on: Names | None = None
    """The data sets whose test parts are scored. The default is all that have one. `train_on` stands for its own."""
    degradations: Annotated[Degradations, BeforeValidator(_degradations, Degradations | Literal["all"] | bool)] = ()
    """Also score the test images in these worse forms, or in `all`."""
    epochs: PositiveInt | None = None
    """In place of `steps`. Arms with more images then get more steps, and the report says so."""
    augment: tuple[str, ...] = ("flips",)
    """`none`, `classical`, or any of its parts."""
    init_from: Annotated[Start, BeforeValidator(_as_start, str | Start)] | None = None
    """Another data set that it learns from first, in steps of its own."""

    @field_validator("augment", mode="before")
    @classmethod
    def _augmentation_parts(cls, given: Any) -> tuple[str, ...]:
        known = {"none": (), "classical": cls.augmentations} | {part: (part,) for part in cls.augmentations}
        names = [str(name).lower() for name in listed(given)]
        for name in names:
            if name not in known:
                raise ValueError(f"unknown augmentation '{name}'. {choices(name, known)}")
        return tuple(part for part in cls.augmentations if any(part in known[name] for name in names))

    @property
    def start(self) -> Task | None:
        if not (first := self.init_from):
            return None
        budget = {"steps": first.steps, "epochs": None} if first.steps else {}
        return self.changed(train_on=first.train_on, init_from=None, **budget)

    @property
    def told_apart(self) -> tuple[str, ...]:
        """The classes of its lesions or images. Without any, all are one."""
        return ()

    @property
    def steps_for_a_batch(self) -> int:
        return 1

    @property
    def loan(self) -> Loan | None:
        return None

    def borrow(self, file: Path | None) -> bytes:
        """The loan as safetensors, from its file if it is one."""
        raise NotImplementedError

    def deployed(self, weights: bytes) -> dict[str, bytes]:
        """The trained model in the files that other programs load, by their names."""
        return {}

    @abstractmethod
    def learner(
        self, train: Sequence[Examples], validation: Examples, seed: int, run: Run, borrowed: bytes | None
    ) -> Learner: ...

    @abstractmethod
    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Any]:
        """For each image in order: a map of probabilities, `Detections`, or a probability for each class."""

    @abstractmethod
    def findings(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Finding]: ...


class WithClasses(Task):
    classes: ClassNames | None = None
    """The classes to tell apart. By default a detector has one, and a classifier those of the real training images."""

    @property
    def told_apart(self) -> tuple[str, ...]:
        return self.classes or ()

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.classes or (POLYP,)


class Detection(WithClasses):
    """Any task that predicts boxes."""

    main_metric, needs = "map50", "boxes"
    confident = 0.0  # its findings have passed the validation threshold already

    def truths(self, examples: Examples) -> list[Boxes]:
        assert examples.boxes is not None
        return [
            each if self.classes else Boxes(each.corners, np.full(len(each.classes), POLYP)) for each in examples.boxes
        ]

    @abstractmethod
    def threshold(self, weights: bytes) -> float:
        """The confidence that gave these weights their best F1 on validation data."""

    def findings(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Finding]:
        from trainables.tasks.findings import in_both_views, of_boxes

        judged = partial(of_boxes, threshold=self.threshold(weights))
        return map(judged, *in_both_views(self, weights, examples, device))


class Classification(WithClasses):
    """Any task that gives a whole frame a class."""

    main_metric, needs, confident = "auc", "label", 0.8

    def truths(self, examples: Examples) -> np.ndarray:
        assert examples.labels is not None
        return np.array([self.class_names.index(label) for label in examples.labels])

    def findings(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Finding]:
        from trainables.tasks.findings import in_both_views, of_classes

        return map(partial(of_classes, names=self.class_names), *in_both_views(self, weights, examples, device))
