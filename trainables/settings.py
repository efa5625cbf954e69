"""Settings that all models share. No settings module imports torch, so planning stays quick."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, PositiveInt, model_validator

from trainables.errors import choices
from trainables.examples import Annotation, Examples

if TYPE_CHECKING:
    import torch


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: Any) -> Any:
    """Let one value stand for a list of one."""
    return value if isinstance(value, list | tuple) else [value]


def on_or_off(section: Any) -> Any:
    """Let true stand for a section with its defaults, and false for none."""
    return None if section is False else {} if section is True else section


CONTENT = "\0"

AnyCase = BeforeValidator(_lowered)
Names = Annotated[tuple[str, ...], BeforeValidator(listed)]
ClassName = Annotated[str, AnyCase]
ClassNames = Annotated[tuple[ClassName, ...], BeforeValidator(listed)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Schedule = Annotated[Literal["constant", "linear", "cosine", "step", "plateau"], AnyCase]
Share = Annotated[float, Field(ge=0, le=1)]
ImageSize = Annotated[int, Field(ge=32, le=2048, multiple_of=32)]
Pretrained = Annotated[str, PlainSerializer(lambda name: name.rpartition(CONTENT)[2])]
"""A hub name or a folder. Planning adds a folder's digest to its path, and only that enters a key."""


COPIES: dict[str, Callable[[], Path]] = {}
"""By digest, how to get a folder that this machine lacks."""


def location(pretrained: str) -> str:
    name, _, content = pretrained.partition(CONTENT)
    return str(COPIES[content]()) if content in COPIES and not Path(name).is_dir() else name


@cache
def _pretrained_keys(kind: type) -> list[str]:
    hints = get_type_hints(kind, include_extras=True)
    return [key for key, hint in hints.items() if hint in (Pretrained, Pretrained | None)]


class UnknownKey(ValueError):
    def __init__(self, key: str, known: list[str]) -> None:
        super().__init__(f"unknown key. {choices(key, known)}")
        self.key = key


class Settings(BaseModel):
    """Typed, immutable, and strict about keys."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    outside_key: ClassVar[frozenset[str]] = frozenset()
    """Names and resources, which do not decide the result."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                raise UnknownKey(key, known)
        if (preset := _lowered(given.get("preset"))) is None:
            return given
        if preset not in list(cls.presets):
            raise ValueError(f"unknown preset '{preset}'. {choices(preset, cls.presets)}")
        return cls.presets[preset] | given

    def __hash__(self) -> int:
        return hash(self.model_dump_json())  # pydantic's own cannot hash a setting that is a mapping

    def identity(self) -> dict[str, Any]:
        """What a stage's key hashes. Unset values are left out, so a new optional setting keeps old keys."""
        return self.model_dump(mode="json", exclude=set(self.outside_key), exclude_none=True)


class Preparation(Settings, ABC):
    """Work on a model's images that precedes training. It is stored once, for all models that ask for it."""

    image_size: int

    @abstractmethod
    def prepare(self, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
        """Files by name. The learner gets them all, and the report shows those that end in `.png`."""


class Model(Settings):
    """Anything that the shared loop trains."""

    outside_key = frozenset({"preset", "train_on", "cpus", "gpus"})
    needs: ClassVar[Annotation | None]
    """What each of its training images must have."""

    model: str
    preset: str | None = None
    """`tiny` trains on two CPU cores and downloads nothing."""
    train_on: str | None = None
    """The data set whose training part it learns from."""
    image_size: ImageSize = 256
    steps: PositiveInt = 6500
    """Optimiser steps. The default is about 150 epochs of Kvasir-SEG."""
    batch: Annotated[int, Field(ge=2)] = 16
    """Images in a step, over all workers."""
    schedule: Schedule = "constant"
    """How the rate falls. `linear` ends at a hundredth, and `step` drops to a tenth halfway."""
    validate_every: PositiveInt | None = None
    """Steps between validations. The default is 50, or a 150th of `steps` if that is more."""
    patience: PositiveInt | None = None
    """Stop after this many validations without a new best."""
    checkpoint: Annotated[Literal["best", "last"], AnyCase] = "best"
    """Which weights to keep: the best on validation data, or the last."""
    cpus: PositiveInt | None = None
    """Cores, and threads, for each worker or trial. The default is 1 or, beside a GPU, its share of up to 8."""
    gpus: Share | None = None
    """The share of a GPU for each worker or trial. The default is 1 where there are GPUs."""

    @property
    def validation_interval(self) -> int:
        return self.validate_every or max(50, self.steps // 150)

    @property
    def pretrained_names(self) -> dict[str, str]:
        """Its settings of the type `Pretrained` that have a value."""
        return {key: value for key in _pretrained_keys(type(self)) if (value := getattr(self, key))}

    def changed(self, **values: Any) -> Self:
        return self.model_copy(update=values)

    def preflight(self) -> None:
        """Fail now on what would fail in training, such as pretrained weights that cannot be had."""

    def prefetch(self) -> None:
        """Download all that it may need."""
        self.preflight()
