"""A study with every grid expanded and every default filled in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from search_spaces.datasets import Dataset, Source, View
from search_spaces.schema import Mixture
from trainables.generators.settings import Generator, Sampling
from trainables.tasks.settings import Task


@dataclass(frozen=True)
class GeneratedSet:
    name: str
    sampling: Sampling
    generator_name: str
    generator: Generator


@dataclass(frozen=True)
class BroughtSet:
    """Synthetic images that were made elsewhere."""

    name: str
    source: Source


@dataclass(frozen=True)
class RealSet:
    name: str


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
class Setting:
    """One whole comparison: a point of the grids in `task` and `datasets`."""

    name: str
    datasets: dict[str, Dataset | View]
    sets: list[GeneratedSet | BroughtSet]
    arms: list[Arm]
    pairs: list[tuple[Arm, Arm]]
    """Each arm with each of its references."""

    @property
    def trained_on(self) -> set[str | None]:
        generators = [each.generator for each in self.sets if isinstance(each, GeneratedSet)]
        return {model.train_on for model in (*generators, *(arm.task for arm in self.arms))}


@dataclass(frozen=True)
class Study:
    name: str
    note: str | None
    folder: Path
    """What relative paths are relative to."""
    seeds: tuple[int, ...]
    folds: int | None
    settings: list[Setting]
    resolved: dict[str, Any]
    """The study file with overrides applied, and defaults written out wherever no grid is in the way."""
