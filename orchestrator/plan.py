"""A study as its graph of stages."""

from dataclasses import dataclass, field
from functools import cached_property

from infra.records import Records
from infra.store import Store
from orchestrator.datasets.catalogue import Catalogue
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.part import Part
from orchestrator.stages.scores import Scores
from orchestrator.stages.selection import Selection
from orchestrator.stages.stage import Stage, walk
from orchestrator.stages.synthetic import Stream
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
    scores: dict[str, Scores]
    """By test set."""

    @property
    def selections(self) -> list[Selection]:
        return [each for each in self.added if isinstance(each, Selection)]

    @property
    def streams(self) -> list[Stream]:
        return [each.source for each in self.selections if isinstance(each.source, Stream)]


@dataclass
class Plan:
    study: Study
    records: Records
    validation_only: bool
    cells: list[Cell] = field(default_factory=list)
    streams: dict[str, Stream] = field(default_factory=dict)
    """Every generated set, by key, whether or not an arm adds it."""
    stream_names: dict[str, dict[str, Stream]] = field(default_factory=dict)
    """For a set's name, plain or with its setting and seed, the streams that it could mean."""
    catalogues: dict[tuple[str, int], Catalogue] = field(default_factory=dict)
    """By setting and fold."""
    notes: list[str] = field(default_factory=list)

    @property
    def store(self) -> Store:
        return self.records.store

    @property
    def folder(self) -> str:
        return f"studies/{self.study.name}"

    @cached_property
    def targets(self) -> list[Stage]:
        samples = [block for stream in self.streams.values() for block in stream.first_blocks]
        return [*samples, *(scores for cell in self.cells for scores in cell.scores.values())]

    @cached_property
    def generators(self) -> list[GeneratorStage]:
        return list({each.key: each for stream in self.streams.values() for each in stream.generator.lineage}.values())

    @cached_property
    def selections(self) -> list[Selection]:
        return list({each.key: each for cell in reversed(self.cells) for each in reversed(cell.selections)}.values())[
            ::-1
        ]

    def stages(self) -> list[Stage]:
        return list(walk(self.targets, self.records))

    def is_done(self, stage: Stage) -> bool:
        return self.records.find(stage.folder) is not None
