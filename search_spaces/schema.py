"""The study file's top level, and its arms. Each model brings its own settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from search_spaces.quality import Keep
from search_spaces.searches import Budget
from trainables.settings import AnyCase, ClassNames, Names, Seed, Settings, on_or_off

MAX_SEEDS = 1000

Entry = Annotated[dict[str, Any], BeforeValidator(lambda entry: {} if entry is None else entry)]
Section = Annotated[dict[str, Entry], BeforeValidator(lambda section: {} if section is None else section)]


def _seed_list(seeds: Any) -> Any:
    if str(seeds).isdecimal() and 0 < int(seeds) <= MAX_SEEDS:
        return list(range(int(seeds)))
    if isinstance(seeds, list) and 0 < len(set(map(str, seeds))) == len(seeds) <= MAX_SEEDS:
        return seeds
    raise ValueError(f"give a count from 1 to {MAX_SEEDS}, or a list of different seeds such as [0, 1, 2].")


def _folder_name(name: Any) -> str:
    name = str(name)
    if not 0 < len(name.encode()) <= 100 or name.startswith(".") or not name.isprintable() or {*name} & {*"/\\"}:
        raise ValueError("this names a folder, so use up to 100 characters, with no slash and no leading dot.")
    return name


class Published(Settings):
    """A paper's figures, which the report shows beside the study's own."""

    note: str = ""
    """Such as the table that they are from."""
    setting: str = ""
    test_set: str | None = None
    """Without one, the figures are the quality of synthetic sets."""
    metric: Annotated[str, AnyCase]
    values: dict[str, float]
    """By arm, or by synthetic set."""


class Outline(Settings):
    """A study file before its grids are expanded."""

    name: Annotated[str, BeforeValidator(_folder_name)]
    """Names the folder of outputs and the MLflow experiment. The default is the file's name."""
    note: str | None = None
    """Shown with the verdicts."""
    image_size: Any = None
    """Any model may override it. The default is each model's own."""
    seeds: Annotated[tuple[Seed, ...], BeforeValidator(_seed_list, PositiveInt | list[Seed])] | None = None
    """A count or a list. The default is 6, or one for each fold."""
    datasets: Section = Field(min_length=1)
    generators: Section = {}
    synthetic: Section = {}
    task: Entry | None = None
    arms: Section = {}
    quality: Annotated[Entry | None, BeforeValidator(lambda given: {} if given is None else on_or_off(given))] = {}
    """How synthetic sets are judged, or false."""
    search: Budget = Budget()
    published: tuple[Published, ...] = ()


class Annotating(Settings):
    """How added images are annotated and filtered: keys of a synthetic set, or of an arm that adds real ones."""

    annotator: str | dict[str, Any] | None = None
    """The arm whose model annotates, or keys that override the task's. The default is the task."""
    keep: Keep = Keep()
    no_polyp: ClassNames | None = None
    """The classes that have no polyp. The default is those whose annotated images mostly have none."""

    @property
    def is_about_annotating(self) -> bool:
        given = self.model_fields_set | self.keep.model_fields_set
        return bool(given & {"annotator", "no_polyp", "confidence", "consistency"})


class Mixture(Settings):
    """An arm's own keys. Its other keys are those of `Annotating`, or override the task's."""

    add: Names = ()
    """Synthetic sets, or the training parts of data sets."""
    ratio: Annotated[float, Field(ge=0, le=1000)] | None = None
    """Images of each added set per real image. The default is 1."""
    count: Annotated[int, Field(ge=0, le=10_000_000)] | None = None
    """Images of each added set, in place of `ratio`."""
    use: Annotated[Literal["mix", "pretrain", "only", "balance"], AnyCase] = "mix"
    pretrain_steps: PositiveInt | None = None
    """With `use: pretrain`, the steps, out of `steps`, spent on the added images. The default is half."""
    versus: Names | None = None
    """The arms that it is compared with. The default is the first."""

    @property
    def states_amount(self) -> bool:
        return bool({"ratio", "count"} & self.model_fields_set)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.add and (needless := {"ratio", "count", "use", "pretrain_steps"} & self.model_fields_set):
            raise ValueError(f"`{min(needless)}` has no effect without `add`. Name the set to add.")
        if self.ratio is not None and self.count is not None:
            raise ValueError("give `ratio` or `count`, not both.")
        if self.use == "balance" and (len(self.add) > 1 or self.states_amount):
            raise ValueError(
                "`use: balance` works out how many images to add. Name one set, and no `ratio` or `count`."
            )
        if self.pretrain_steps and self.use != "pretrain":
            raise ValueError("`pretrain_steps` has no effect without `use: pretrain`.")
        if len(set(self.add)) < len(self.add):
            raise ValueError("`add` names a set twice. Raise `ratio` instead.")
        return self
