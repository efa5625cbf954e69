"""A study with every grid expanded and every default filled in."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.datasets import Dataset, Source, View
from search_spaces.document import Place
from search_spaces.quality import Keep
from search_spaces.schema import Mixture, Published
from search_spaces.searches import Budget, Space
from trainables.generators.settings import Generator, Sampling
from trainables.quality.settings import Lens
from trainables.tasks.settings import Task


@dataclass(frozen=True)
class NamedGenerator:
    name: str
    model: Generator
    start: "NamedGenerator | None"

    @property
    def lineage(self) -> list["NamedGenerator"]:
        return [self, *(self.start.lineage if self.start else ())]

    @property
    def varies_by_seed(self) -> bool:
        return any(each.model.per_seed for each in self.lineage)


@dataclass(frozen=True)
class Annotator:
    """Who supplies the masks or boxes that an added set lacks, if it lacks any."""

    task: Task | None
    """None in a study with no task."""
    is_stated: bool
    description: str
    keep: Keep
    no_polyp: tuple[str, ...] | None


@dataclass(frozen=True)
class GeneratedSet:
    name: str
    annotator: Annotator
    sampling: Sampling
    generator: NamedGenerator


@dataclass(frozen=True)
class BroughtSet:
    """Synthetic images that were made elsewhere."""

    name: str
    annotator: Annotator
    source: Source


@dataclass(frozen=True)
class RealSet:
    name: str
    annotator: Annotator


Addition = GeneratedSet | BroughtSet | RealSet


@dataclass(frozen=True)
class Arm:
    name: str
    family: str
    """Its name in the study file, without the grid's values."""
    task: Task
    mixture: Mixture
    additions: tuple[Addition, ...]


@dataclass(frozen=True)
class Judging:
    """The `quality` section. `keep` uses its models even where nothing is reported."""

    is_reported: bool
    lens: Lens
    samples: int
    reference: str | None
    segmenter: Task | None
    classifier: Task | None


@dataclass(frozen=True)
class Setting:
    """One whole comparison: a point of the grids in `task` and `datasets`."""

    name: str
    datasets: dict[str, Dataset | View]
    sets: list[GeneratedSet | BroughtSet]
    arms: list[Arm]
    pairs: list[tuple[Arm, Arm]]
    """Each arm with each of its references."""
    judging: Judging
    spaces: dict[str, Space] = field(default_factory=dict)
    """What each arm searches, if anything. Until a search has a winner, arms and sets hold stand-in values."""
    searched_sets: tuple[str, ...] = ()
    tuned: Callable[[Arm, dict[Place, Any]], Arm] = field(default=lambda arm, values: arm, compare=False)
    """An arm with these values for its searches."""

    @property
    def fixed_sets(self) -> list[GeneratedSet | BroughtSet]:
        return [each for each in self.sets if not any(f"{each.name}[".startswith(f"{n}[") for n in self.searched_sets)]

    def ancestry(self, name: str) -> set[str]:
        """A data set, and all that it is a view of."""
        dataset = self.datasets[name]
        return {name}.union(*map(self.ancestry, dataset.parents if isinstance(dataset, View) else ()))

    def named(self, name: str) -> str:
        return f"[{self.name}] {name}" if self.name else name

    def learnt_from(self, arm: Arm) -> set[str]:
        """The data sets behind an arm's model, its added sets included."""
        generators = [g.model for s in arm.additions if isinstance(s, GeneratedSet) for g in s.generator.lineage]
        names = [each.train_on for each in (arm.task, arm.task.start, *generators) if each]
        names += [each.name for each in arm.additions if isinstance(each, RealSet)]
        return set().union(*(self.ancestry(str(name)) for name in names))

    def without_overlap(self, names: Collection[str]) -> list[str]:
        """These data sets, less the views of an earlier one, whose images would count twice."""
        kept: list[str] = []
        for name in self.datasets:
            kept += [name] if name in names and not self.ancestry(name) & set(kept) else []
        return kept

    @property
    def trained_on(self) -> set[str | None]:
        """The data sets that need a validation part."""
        lineages = [g.model for each in self.sets if isinstance(each, GeneratedSet) for g in each.generator.lineage]
        generators = [model for model in lineages if model.uses_validation]
        annotators = [each.annotator.task for arm in self.arms for each in arm.additions if each.annotator.task]
        tasks = [*annotators, *(arm.task for arm in self.arms)]
        return {model.train_on for model in (*generators, *tasks, *(each.start for each in tasks if each.start))}


@dataclass(frozen=True)
class Study:
    name: str
    note: str | None
    folder: Path
    """What relative paths are relative to."""
    seeds: tuple[int, ...]
    folds: int | None
    settings: list[Setting]
    search: Budget
    published: tuple[Published, ...]
    file: str
    written: str
    """What the file says, without its comments and layout."""
    overrides: tuple[str, ...]
    resolved: dict[str, Any]
    """The study file with overrides applied, and defaults written out wherever no grid is in the way."""
