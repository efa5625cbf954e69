"""From a study to its graph of stages. Planning imports and splits data, and starts no Ray."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from infra.records import Records, digest
from infra.store import Store
from orchestrator.datasets.catalogue import Catalogue
from orchestrator.datasets.importing import Importer
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage, walk
from orchestrator.stages.synthetic import Selection, Stream
from orchestrator.stages.trial import Scores, Trial
from orchestrator.watching import Watcher
from search_spaces.study import Addition, Arm, BroughtSet, GeneratedSet, Setting, Study
from trainables.errors import UserError
from trainables.settings import Model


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
        samples = [stream.block(0) for stream in self.streams.values()]
        return [*samples, *(scores for cell in self.cells for scores in cell.scores.values())]

    def stages(self) -> list[Stage]:
        return list(walk(self.targets, self.records))

    def is_done(self, stage: Stage) -> bool:
        return self.records.find(stage.folder) is not None


def make_plan(study: Study, store: Store, watcher: Watcher, validation_only: bool = False) -> Plan:
    plan = Plan(study, Records(store), validation_only)
    importer = Importer(plan.records, study.name, study.folder, watcher)
    catalogues: dict[str, Catalogue] = {}
    for setting in study.settings:
        for position, seed in enumerate(study.seeds):
            fold = position if study.folds else 0
            brought = [each for each in setting.sets if isinstance(each, BroughtSet)]
            data = digest([repr(setting.datasets), repr(brought), sorted(map(str, setting.trained_on)), fold])
            if data not in catalogues:
                catalogues[data] = Catalogue(setting, fold, importer, watcher)
            plan.catalogues[setting.name, fold] = catalogues[data]
            _Replicate(plan, setting, seed, fold).add()
    plan.notes += importer.warnings + [warning for each in catalogues.values() for warning in each.warnings]
    plan.records.preload(stage.folder for stage in plan.stages())
    return plan


def _counted(model: Model, steps: int) -> dict[str, int]:
    """With the validation interval fixed, so that an arm's two phases validate as often as other arms."""
    return {"steps": steps, "validate_every": model.changed(steps=steps).validation_interval}


class _Replicate:
    """Builds the stages of one setting and seed."""

    def __init__(self, plan: Plan, setting: Setting, seed: int, fold: int) -> None:
        self._plan, self._setting, self._seed, self._fold = plan, setting, seed, fold
        self._data = plan.catalogues[setting.name, fold]

    def add(self) -> None:
        for each in self._setting.sets:
            if isinstance(each, GeneratedSet):
                self._stream(each)
        self._plan.cells += map(self._cell, self._setting.arms)

    def _name(self, name: str, seeded: bool) -> str:
        replicate = f" seed {self._seed}" if seeded else f" fold {self._fold}" if self._plan.study.folds else ""
        return (f"[{self._setting.name}] {name}" if self._setting.name else name) + replicate

    def _stream(self, synthetic: GeneratedSet) -> Stream:
        model = synthetic.generator.changed(**_counted(synthetic.generator, synthetic.generator.steps))
        if model.per_seed:
            model = model.changed(seed=model.seed + self._seed)
        train, validation = (self._data.part(str(model.train_on), split) for split in ("train", "val"))
        generator = GeneratorStage(self._name(synthetic.generator_name, model.per_seed), model, train, validation)
        masks = self._data.part(str(synthetic.sampling.masks), "train")
        stream = Stream(self._name(synthetic.name, model.per_seed), generator, synthetic.sampling, masks)
        self._plan.streams.setdefault(stream.key, stream)
        for name in (synthetic.name, stream.name):
            self._plan.stream_names.setdefault(name, {}).setdefault(stream.key, stream)
        return stream

    def _cell(self, arm: Arm) -> Cell:
        real, validation = (self._data.part(str(arm.task.train_on), split) for split in ("train", "val"))
        ratio, use = 1 if arm.mixture.ratio is None else arm.mixture.ratio, arm.mixture.use
        count = round(ratio * real.count) if arm.mixture.count is None else arm.mixture.count
        added = [self._added(arm, addition, count) for addition in arm.additions if count]
        if not count and arm.additions and (use == "only" or arm.mixture.ratio):
            raise UserError(f"arms.{arm.name} would get no images to add. Raise its `ratio` or `count`.")

        sets: list[Part | Selection] = added if use == "only" else [real, *added]
        task, name, start = arm.task, self._name(arm.name, seeded=True), None
        steps = math.ceil(task.epochs * sum(each.count for each in sets) / task.batch) if task.epochs else task.steps
        task = task.changed(**_counted(task, steps))
        if use == "pretrain" and added:
            first = arm.mixture.pretrain_steps or steps // 2
            if not 0 < first < steps:
                raise UserError(f"arms.{arm.name}: `pretrain_steps` come out of the {steps} steps. Make them fewer.")
            start = Trial(f"{name} pretraining", task.changed(steps=first), self._seed, tuple(added), validation)
            task, sets = task.changed(steps=steps - first), [real]
        trial = Trial(name, task, self._seed, tuple(sets), validation, start)
        scores = {test: Scores(f"{name} on {test}", trial, part) for test, part in self._tests(arm, validation).items()}
        return Cell(self._setting, arm, self._seed, self._fold, self._data, real, added, trial, scores)

    def _added(self, arm: Arm, addition: Addition, count: int) -> Part | Selection:
        if isinstance(addition, GeneratedSet):
            stream = self._stream(addition)
            return Selection(f"{stream.name} ×{count}", stream, count)
        available = self._data.part(addition.name, "train").count
        if available < count:
            problem = f"arms.{arm.name} asks for {count} images of {addition.name}, which has {available} to train on."
            if arm.mixture.ratio is not None or arm.mixture.count is not None:
                raise UserError(f"{problem} Lower `ratio` or `count`.")
            self._plan.notes.append(f"{problem} It gets them all.")
        return self._data.part(addition.name, "train", count if count < available else None)

    def _tests(self, arm: Arm, validation: Part) -> dict[str, Part]:
        if self._plan.validation_only:
            return {f"{arm.task.train_on} (validation)": validation}
        names = arm.task.test_on or [name for name in self._setting.datasets if self._data.has(name, "test")]
        if not names:
            raise UserError(
                f"No data set has a test part. Give '{arm.task.train_on}' one with `split: [0.7, 0.15, 0.15]`, "
                "or add a data set with `split: test`."
            )
        return {name: self._data.part(name, "test") for name in names}
