"""A study as its graph of stages."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from infra import shards
from infra.records import Records
from infra.store import Store
from orchestrator.datasets.catalogue import Catalogue
from orchestrator.datasets.importing import Importer
from orchestrator.provisions import Provisions
from orchestrator.stages.candidate import Candidate
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.part import Part
from orchestrator.stages.quality import QualityStage
from orchestrator.stages.scores import Agreement, Scores
from orchestrator.stages.selection import Selection
from orchestrator.stages.stage import Stage, walk
from orchestrator.stages.synthetic import Gallery, Stream
from orchestrator.stages.trial import Trial
from search_spaces.study import Arm, Setting, Study


@dataclass(frozen=True)
class Cell:
    """One arm of one setting, with one seed."""

    setting: Setting
    arm: Arm
    seed: int
    fold: int
    catalogue: Catalogue
    real: Part
    added: list[Part | Selection]
    trial: Trial
    tests: dict[str, Part]
    scores: dict[str, Scores]
    degraded: dict[str, list[Scores]]
    """All three by test set."""

    @property
    def ratio(self) -> float:
        """The images of each added set for each real one, as asked for."""
        if not self.added or self.arm.mixture.ratio is not None:
            return self.arm.mixture.ratio or 0
        if self.arm.mixture.use == "balance":
            return self.added[0].count / self.real.count
        return 1 if self.arm.mixture.count is None else self.arm.mixture.count / self.real.count

    @property
    def selections(self) -> list[Selection]:
        return [each for each in self.added if isinstance(each, Selection)]

    @property
    def streams(self) -> list[Stream]:
        return [each.source for each in self.selections if isinstance(each.source, Stream)]


@dataclass(frozen=True)
class Assessment:
    """The stages that judge one synthetic set."""

    name: str
    quality: QualityStage
    checks: dict[str, tuple[Agreement, Agreement]]
    """For masks and for classes: on the set, and on real validation images."""
    gallery: Gallery | None
    serves: set[tuple[str, str]] = field(default_factory=set)
    """The names of the settings and sets that come to this."""

    @property
    def stages(self) -> list[Stage]:
        return [self.quality, *(each for pair in self.checks.values() for each in pair), *filter(None, [self.gallery])]

    @property
    def identity(self) -> tuple[str, ...]:
        return tuple(stage.key for stage in self.stages)


@dataclass(frozen=True)
class Search:
    setting: str
    arm: str
    fold: int
    candidates: list[Candidate]
    is_open: bool
    """Whether it has rounds to run."""
    winner: Candidate | None
    """None also if every candidate failed."""


@dataclass
class Plan:
    study: Study
    importer: Importer
    validation_only: bool
    again: Callable[[], "Plan"]
    """Plans anew, with what has finished since."""
    last_collection: str | None
    provisions: Provisions = field(default_factory=Provisions)
    searches: list[Search] = field(default_factory=list)
    extremes: list[Stage] = field(default_factory=list)
    """Stages at the ends of all searched ranges. They are checked and prefetched for, and not run."""
    cells: list[Cell] = field(default_factory=list)
    streams: dict[str, Stream] = field(default_factory=dict)
    """Every generated set, by key, whether or not an arm adds it."""
    stream_names: dict[str, dict[str, Stream]] = field(default_factory=dict)
    """For a set's name, plain or with its setting and seed, the streams that it could mean."""
    planned_streams: dict[tuple[object, ...], Stream] = field(default_factory=dict)
    """So that all arms and seeds share one object, whose key is worked out once."""
    catalogues: dict[tuple[str, int], Catalogue] = field(default_factory=dict)
    """By setting and fold."""
    assessments: dict[tuple[str, ...], Assessment] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def records(self) -> Records:
        return self.importer.records

    @property
    def store(self) -> Store:
        return self.records.store

    @property
    def folder(self) -> str:
        return f"studies/{self.study.name}"

    @property
    def first_catalogue(self) -> Catalogue:
        """That of the first setting and fold."""
        return next(iter(self.catalogues.values()))

    @cached_property
    def targets(self) -> list[Stage]:
        samples = [block for stream in self.streams.values() for block in stream.first_blocks]
        scores = [each for c in self.cells for test in c.scores for each in (c.scores[test], *c.degraded[test])]
        judging = [stage for each in self.assessments.values() for stage in each.stages]
        return [*samples, *self.candidates, *scores, *judging]

    @property
    def candidates(self) -> list[Candidate]:
        return [each for search in self.searches for each in search.candidates]

    @cached_property
    def by_arm(self) -> dict[tuple[str, str], list[Cell]]:
        """By the names of setting and arm."""
        cells = defaultdict(list)
        for cell in self.cells:
            cells[cell.setting.name, cell.arm.name].append(cell)
        return dict(cells)

    @cached_property
    def generators(self) -> list[GeneratorStage]:
        return list({each.key: each for stream in self.streams.values() for each in stream.generator.lineage}.values())

    @cached_property
    def selections(self) -> list[Selection]:
        unique: dict[str, Selection] = {}
        for each in (each for cell in self.cells for each in cell.selections):
            unique.setdefault(each.key, each)
        return list(unique.values())

    def setting_of(self, stream: Stream) -> Setting:
        names = {place[0] for place, each in self.planned_streams.items() if each.key == stream.key}
        return next(each for each in self.study.settings if each.name in names)

    def listing(self, *stages: Stage) -> pd.DataFrame:
        """The images of finished stages."""
        return pd.concat((shards.read_listing(self.records[each.folder]) for each in stages), ignore_index=True)

    def stages(self) -> list[Stage]:
        return list(walk(self.targets, self.records))

    def missing(self) -> list[Stage]:
        return [stage for stage in self.stages() if not self.is_done(stage)]

    def is_done(self, stage: Stage) -> bool:
        return self.records.find(stage.folder) is not None
