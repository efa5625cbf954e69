"""What every generator family provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt, model_validator

from trainables.errors import choices
from trainables.examples import Annotation, Examples
from trainables.settings import ClassName, Model, Preparation, Seed, Settings, Share, listed, on_or_off

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter
    from trainables.learner import Learner
    from trainables.run import Run


Shares = dict[ClassName, NonNegativeFloat]


def _with_equal_shares(given: Any) -> Any:
    return given if isinstance(given, dict) else dict.fromkeys(map(str, listed(given)), 1)


def require_classes(key: str, named: Collection[str], known: Collection[str]) -> None:
    for name in named:
        if name not in known:
            raise ValueError(f"`{key}` names '{name}', but no training image has that class. {choices(name, known)}")


class Deformation(Settings):
    """How far masks are changed before they are painted. Each sample draws its own amounts."""

    smallest: Annotated[float, Field(ge=0.1, le=4)] = 0.4
    largest: Annotated[float, Field(ge=0.1, le=4)] = 1.2
    """The range of the factor on a polyp's width, drawn on a logarithmic scale."""
    shift: Share = 0.3
    """The most that it moves along each axis, as a share of the side."""
    turn: Annotated[float, Field(ge=0, le=180)] = 180
    """In degrees, either way."""
    warp: Annotated[float, Field(ge=0, le=0.2)] = 0.04
    """The deviation of a smooth random displacement, as a share of the side."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.smallest > self.largest:
            raise ValueError(f"`smallest` is above `largest`, which is {self.largest}. Lower it.")
        return self


class Sampling(Settings):
    """How a synthetic set is drawn from a generator."""

    outside_key = frozenset({"generator"})

    generator: str
    seed: Seed = 0

    @property
    def reconstructs_real_images(self) -> bool:
        """Whether samples are near copies of patients' images by design."""
        return False

    @property
    def own_seed(self) -> int:
        return self.seed

    @property
    def paints(self) -> Annotation | None:
        """What it takes from real images, and what its samples then have."""
        return None

    @property
    def deformation(self) -> Deformation | None:
        return None

    def is_by_class(self, generator: Generator) -> bool:
        return False

    def asking(self, layout: Annotation | None, text: str | None) -> Self:
        """The same set on given masks or boxes, or under a given text. Raises ValueError if it takes none."""
        if text or layout not in (None, self.paints):
            raise ValueError(f"its generator takes no {'text' if text else 'masks' if layout == 'mask' else layout}")
        return self

    def check_data(self, generator: Any, known: Collection[str]) -> None:
        """Raise ValueError unless the training images will do. `known` has what some have: boxes, label, columns."""

    def check(self, generator: Any) -> None:
        """Raise ValueError if this generator cannot be sampled in this way."""

    def warnings(self) -> list[str]:
        """For an arm that adds the set."""
        return []


class MaskSampling(Sampling):
    """Each sample is painted on a real mask, which is then its annotation."""

    outside_key = Sampling.outside_key | {"masks"}

    masks: str | None = None
    """The data set whose training masks are painted. The default is the task's."""
    deform: Annotated[Deformation | None, BeforeValidator(on_or_off, bool | Deformation | None)] = None
    """Move, scale, turn and warp each mask first: true, or the amounts."""

    @model_validator(mode="after")
    def _check_deform(self) -> Self:
        if self.deform and self.paints != "mask":
            raise ValueError("`deform` changes masks, and this set paints none. Remove it.")
        return self

    @property
    def paints(self) -> Annotation | None:
        return "mask"

    @property
    def deformation(self) -> Deformation | None:
        return self.deform


class ClassSampling(Sampling):
    """Each sample is drawn for a class, and has no annotation."""

    outside_key = Sampling.outside_key | {"classes"}

    classes: Annotated[Shares, BeforeValidator(_with_equal_shares, Shares | list[str])] | None = None
    """Shares by class, or a list for equal shares. The default is equal shares of the classes with a polyp."""

    def is_by_class(self, generator: Generator) -> bool:
        return generator.takes_classes

    def check_classes(self, known: Collection[str]) -> None:
        """Raise ValueError if it names a class that the generator does not know."""
        require_classes("classes", self.classes or (), known)
        if self.classes is not None and not any(self.classes.values()):
            raise ValueError("`classes` gives no class a share. Give one a share above 0.")


class Generator(Model, ABC):
    outside_key = Model.outside_key | {"workers", "per_seed", "init_from"}
    sampling: ClassVar[type[Sampling]]
    uses_validation: ClassVar[bool] = True
    columns: ClassVar[tuple[str, ...]] = ()
    """Those of the user's columns that it reads."""
    architecture: ClassVar[tuple[str, ...]]
    """The settings that must be equal for one generator to start from another."""

    seed: Seed = 0
    per_seed: bool = False
    """Train it anew for each of the study's seeds, so that intervals cover its luck too."""
    workers: PositiveInt = 1
    init_from: str | None = None
    """Another of the study's generators, whose trained weights it starts from."""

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

    @property
    def takes_classes(self) -> bool:
        return False

    def check_classes(self, known: Collection[str]) -> None:
        """Raise ValueError if its settings do not suit the classes of its training images."""

    def preparations(self) -> dict[str, Preparation]:
        return {}

    @abstractmethod
    def learner(self, train: Examples, validation: Examples, run: Run, prepared: Mapping[str, bytes]) -> Learner:
        """`prepared` has the files of all its preparations. `validation` is empty unless it `uses_validation`."""

    @abstractmethod
    def painter(self, weights: bytes, sampling: Any, device: torch.device) -> Painter: ...
