"""What a study may say about data."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from trainables.settings import AnyCase, Names, Seed, Settings

PARTS = ("train", "val", "test")

Filter = dict[str, Names]
"""For each column, the values that pass."""


class Source(Settings):
    """Where images are, and how to read them."""

    outside_key = frozenset({"source", "sha256", "metadata"})  # these count by content

    source: str
    """A folder, a zip or tar, an `s3://` address or an `https://` archive."""
    sha256: Annotated[str, AnyCase, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """The archive's checksum."""
    layout: Annotated[Literal["masks", "yolo", "coco", "voc", "classes"], AnyCase] | None = None
    """Which annotations to read, where a source has several kinds. `classes` says that its folders are classes."""
    images: str | None = None
    """A folder or pattern such as `frames/*.jpg`, for a layout that is not recognised."""
    masks: str | None = None
    """The same for masks. An image and a mask belong together when their `*` match the same text."""
    annotations: Annotated[Literal["none", "negative"], AnyCase] | None = None
    """What images with no annotation are: unannotated, or free of polyps."""
    metadata: str | None = None
    """A table with a row for each image. The default is the source's `metadata.csv`."""
    group: str | None = None
    """The column that names the patient or video, or a regular expression that finds it in the path."""
    labels: dict[str, str | None] = {}
    """New names for classes. A class that is renamed to null is background."""
    crop: bool = False
    """Keep only the endoscope's field of view."""

    @field_validator("group")
    @classmethod
    def _check_pattern(cls, group: str | None) -> str | None:
        try:
            re.compile(group or "")
        except re.error as error:
            raise ValueError(f"neither a column nor a regular expression: {error}.") from error
        return group


def _long_form(split: Any) -> Any:
    if isinstance(split, str) and split.lower() in ("train", "test"):
        return {split.lower(): 1}
    if isinstance(split, list) and len(split) == len(PARTS):
        return dict(zip(PARTS, split, strict=True))
    if isinstance(split, dict):
        return split
    raise ValueError("write `train`, `test`, shares such as [0.7, 0.15, 0.15], {test: ids.txt} or {folds: 5}.")


class Split(Settings):
    """Each part is a share, a file of ids, or a filter on columns."""

    train: float | str | Filter | None = None
    val: float | str | Filter | None = None
    test: float | str | Filter | None = None
    folds: Annotated[int, Field(ge=2, le=100)] | None = None

    @property
    def shares(self) -> dict[str, float]:
        return {part: rule for part in PARTS if isinstance(rule := getattr(self, part), float)}

    @property
    def chosen(self) -> dict[str, str | Filter]:
        return {part: rule for part in PARTS if isinstance(rule := getattr(self, part), str | dict)}

    @model_validator(mode="after")
    def _check(self) -> Self:
        total = sum(self.shares.values())
        if self.folds and (self.test is not None or self.train is not None or self.chosen):
            raise ValueError("`folds` decides the training and test parts. Beside it, give only a `val` share.")
        if min(self.shares.values(), default=0) < 0 or total > 1.001 or ("train" in self.shares and total < 0.999):
            raise ValueError(f"the shares must add up to 1, such as [0.7, 0.15, 0.15], but add up to {total:g}.")
        return self


class Subset(Settings):
    train_fraction: Annotated[float, Field(gt=0, le=1)] = 1.0
    """Use only this share of the training part. Smaller subsets lie inside larger ones."""
    split_seed: Seed = 0
    stratify: Annotated[Literal["size", "label"], AnyCase] | None = None
    """The default is polyp size where masks or boxes exist, else the label."""


class Dataset(Source, Subset):
    split: Annotated[Split, BeforeValidator(_long_form, Literal["train", "test"] | list[float] | Split)] | None = None
    """The default is the source's own split if it has one, else 70/15/15."""
    allow_overlap: bool = False
    """Keep a given split although a group or an image is on both sides. The report is marked."""
    cohort: Annotated[str, AnyCase] | None = None
    """In data sets of one cohort, equal group names mean the same patient."""
    match_histogram: bool | str = False
    """Match colours to the training part of the task's data set, or of the one named."""

    @property
    def is_test_only(self) -> bool:
        return self.split is not None and self.split.test == 1

    @property
    def reading(self) -> Source:
        return Source.model_construct(**{name: getattr(self, name) for name in Source.model_fields})


class View(Subset):
    """Images of other data sets, in the splits that they have there."""

    parents: Names = Field(alias="from", min_length=1)
    where: Filter = {}

    @property
    def is_test_only(self) -> bool:
        return False
