"""The stages of one setting and seed."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from pathlib import Path

from infra.cluster.work import Seat
from infra.records import Records, digest
from infra.store import Store
from orchestrator.datasets.catalogue import Catalogue
from orchestrator.datasets.importing import Importer
from orchestrator.plan import Cell, Plan
from orchestrator.planning import pairing
from orchestrator.stages.annotation import Teacher
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.job import carry_out
from orchestrator.stages.part import Part
from orchestrator.stages.scores import Scores
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from orchestrator.stages.trial import Borrowed, Trial
from orchestrator.watching import Watcher
from search_spaces.study import Addition, Arm, BroughtSet, GeneratedSet, NamedGenerator, Setting, Study
from trainables.errors import UserError
from trainables.examples import UNLABELLED
from trainables.generators.settings import MaskSampling
from trainables.settings import Model
from trainables.tasks.settings import Classification, Task

ANNOTATOR_SEED = 0
"""Fixed, so that one more seed annotates nothing anew, and the annotator is a trial that the study has anyway."""


def make_plan(study: Study, store: Store, watcher: Watcher, validation_only: bool = False) -> Plan:
    plan = Plan(study, Records(store), validation_only)
    importer = Importer(plan.records, study.name, study.folder, watcher)
    catalogues: dict[str, Catalogue] = {}
    pairings: dict[str, pairing.Pairing] = {}
    for setting in study.settings:
        for position, seed in enumerate(study.seeds):
            fold = position if study.folds else 0
            brought = [(each.name, each.source) for each in setting.sets if isinstance(each, BroughtSet)]
            data = digest([repr(setting.datasets), repr(brought), sorted(map(str, setting.trained_on)), fold])
            if data not in catalogues:
                catalogues[data], pairings[data] = (
                    Catalogue(setting, fold, importer, watcher),
                    pairing.Pairing(plan.records),
                )
            plan.catalogues[setting.name, fold] = catalogues[data]
            _Replicate(plan, importer, pairings[data], setting, seed, fold).add()
    plan.notes += importer.warnings + [warning for each in catalogues.values() for warning in each.warnings]
    plan.records.preload(stage.folder for stage in plan.stages())
    return plan


def _counted(model: Model, steps: int) -> dict[str, int]:
    """With the validation interval fixed, so that an arm's two phases validate as often as other arms."""
    return {"steps": steps, "validate_every": model.changed(steps=steps).validation_interval}


class _Replicate:
    def __init__(
        self, plan: Plan, importer: Importer, pairs: pairing.Pairing, setting: Setting, seed: int, fold: int
    ) -> None:
        self._plan, self._importer, self._pairing = plan, importer, pairs
        self._setting, self._seed, self._fold = setting, seed, fold
        self._data = plan.catalogues[setting.name, fold]

    def add(self) -> None:
        for each in self._setting.sets:
            if isinstance(each, GeneratedSet):
                self._stream(each)
        self._plan.cells += map(self._cell, self._setting.arms)

    def _name(self, name: str, seeded: bool) -> str:
        replicate = f" seed {self._seed}" if seeded else f" fold {self._fold}" if self._plan.study.folds else ""
        return (f"[{self._setting.name}] {name}" if self._setting.name else name) + replicate

    def _part(self, model: Model, split: str) -> Part:
        return self._data.part(str(model.train_on), split, model.needs)

    def _generator(self, named: NamedGenerator) -> GeneratorStage:
        model = named.model.changed(**_counted(named.model, named.model.steps))
        if model.per_seed:
            model = model.changed(seed=model.seed + self._seed)
        start = self._generator(named.start) if named.start else None
        model = model.changed(**{key: self._importer.pretrained(name) for key, name in model.pretrained_names.items()})
        part = partial(self._data.part, str(model.train_on), needs=model.needs, columns=model.columns)
        train, validation = part("train"), part("val") if model.uses_validation else None
        if train.count < 2:
            raise UserError(f"generators.{named.name} has one image to learn from. Give it more data.")
        return GeneratorStage(self._name(named.name, named.varies_by_seed), model, train, validation, start)

    def _stream(self, synthetic: GeneratedSet) -> Stream:
        generator, sampling = self._generator(synthetic.generator), synthetic.sampling
        masks = None
        if isinstance(sampling, MaskSampling) and sampling.paints:
            masks = self._data.part(str(sampling.masks), "train", sampling.paints)
        shares = self._pairing.shares(synthetic, generator)
        if masks and (lacking := [name for name in shares if name and name not in self._pairing.classes(masks)]):
            raise UserError(
                f"synthetic.{synthetic.name}: {masks.name} has no masks of the class {lacking[0]}. Set `classes`."
            )
        stream = Stream(
            self._name(synthetic.name, synthetic.generator.varies_by_seed), generator, sampling, masks, shares
        )
        self._plan.streams.setdefault(stream.key, stream)
        for name in (synthetic.name, stream.name):
            self._plan.stream_names.setdefault(name, {}).setdefault(stream.key, stream)
        return stream

    def _cell(self, arm: Arm) -> Cell:
        real, validation = self._part(arm.task, "train"), self._part(arm.task, "val")
        ratio, use = 1 if arm.mixture.ratio is None else arm.mixture.ratio, arm.mixture.use
        count = round(ratio * real.count) if arm.mixture.count is None else arm.mixture.count
        added = [each for addition in arm.additions if count for each in self._added(arm, addition, real, count)]
        if not count and arm.additions and (use == "only" or arm.mixture.ratio):
            raise UserError(f"arms.{arm.name} would get no images to add. Raise its `ratio` or `count`.")

        name = self._name(arm.name, seeded=True)
        trial = self._trial(name, arm.task, self._seed, added if use == "only" else [real, *added])
        if use == "pretrain" and added:
            task = trial.model
            first = arm.mixture.pretrain_steps or task.steps // 2
            if not 0 < first < task.steps:
                raise UserError(
                    f"arms.{arm.name}: `pretrain_steps` come out of the {task.steps} steps. Make them fewer."
                )
            start = replace(trial, name=f"{name} pretraining", model=task.changed(steps=first), train=tuple(added))
            trial = replace(trial, model=task.changed(steps=task.steps - first), train=(real,), start=start)
        tests = self._tests(arm, validation)
        self._pairing.check_classes(f"arms.{arm.name}", trial.model, tests.values())
        scores = {test: Scores(f"{name} on {test}", trial, part) for test, part in tests.items()}
        return Cell(self._setting, arm, self._seed, self._fold, self._data, real, added, trial, scores)

    def _trial(self, name: str, task: Task, seed: int, sets: list[Part | Selection]) -> Trial:
        batches = math.ceil((task.epochs or 0) * sum(each.count for each in sets) / task.batch)
        steps = batches * task.steps_for_a_batch or task.steps
        validation = self._part(task, "val")
        if isinstance(task, Classification) and not task.classes:
            task = task.changed(classes=self._pairing.classes(self._part(task, "train")))
        self._pairing.check_validation(name, task, validation)
        self._pairing.check_classes(name, task, [validation, *sets])
        return Trial(name, task.changed(**_counted(task, steps)), seed, tuple(sets), validation, None, self._loan(task))

    def _loan(self, task: Task) -> Borrowed | None:
        if not task.loan:
            return None
        if not task.loan.is_file:
            return Borrowed(task.loan.name, task, task.loan.name.lower())
        file, content = self._importer.file(task.loan.name)
        borrowed = Borrowed(file.name, task, f"{file.name} {content}", file)
        if not self._plan.is_done(borrowed):  # now, because a job on a cluster cannot see the file
            carry_out(borrowed, self._plan.store, Seat(1, False, Path()))
            self._plan.records.refresh(borrowed.folder)
        return borrowed

    def _added(self, arm: Arm, addition: Addition, real: Part, count: int) -> list[Part | Selection]:
        stream = self._stream(addition) if isinstance(addition, GeneratedSet) else None
        deficits = self._pairing.deficits(arm, addition, real, stream) if arm.mixture.use == "balance" else None
        if stream:
            quotas = deficits or stream.quotas(count)
            # What a generator was asked for is taken on trust, unless the set names an annotator to check it.
            has_label = not {None, UNLABELLED} & quotas.keys()
            is_ready = has_label if arm.task.needs == "label" else stream.sampling.paints in ("mask", arm.task.needs)
            is_trusted = is_ready and not addition.annotator.is_stated
            teacher = None if is_trusted else self._teacher(arm, addition, stream, quotas)
            self._plan.notes += [f"{addition.name}: {text}" for text in stream.sampling.warnings()]
            return [Selection(f"{stream.name} ×{sum(quotas.values())}", stream, quotas, teacher)]
        ready, bare = self._data.offered(addition.name, arm.task.needs, count)
        available, is_stated = (
            sum(each.count for each in (ready, bare) if each),
            {"ratio", "count"} & arm.mixture.model_fields_set,
        )
        if available < count:
            problem = f"arms.{arm.name} asks for {count} images of {addition.name}, which has {available} to train on."
            if is_stated:
                raise UserError(f"{problem} Lower `ratio` or `count`.")
            self._plan.notes.append(f"{problem} It gets them all.")
        sets: list[Part | Selection] = [ready] if ready else []
        if bare:
            rest, teacher = (
                min(bare.count, count - (ready.count if ready else 0)),
                self._teacher(arm, addition, bare, ()),
            )
            sets.append(
                Selection(f"{self._name(addition.name, False)} ×{rest}", bare, {None: rest}, teacher, not is_stated)
            )
        return sets

    def _teacher(self, arm: Arm, addition: Addition, source: Stream | Part, drawn: Collection[str | None]) -> Teacher:
        task, keep = addition.annotator.task, addition.annotator.keep
        assert task
        pairing.check_annotator(arm, addition)
        seeded = isinstance(addition, GeneratedSet) and addition.generator.varies_by_seed
        name = self._name(f"annotator of {addition.name}", seeded)
        trial = self._trial(name, task, self._seed if seeded else ANNOTATOR_SEED, [self._part(task, "train")])
        confidence = task.confident if keep.confidence is None else keep.confidence
        no_polyp = () if task.needs == "label" else self._pairing.no_polyp(addition, source, drawn)
        return Teacher(addition.annotator.description, trial, confidence, keep.consistency, no_polyp)

    def _tests(self, arm: Arm, validation: Part) -> dict[str, Part]:
        if self._plan.validation_only:
            return {f"{arm.task.train_on} (validation)": validation}
        names = arm.task.test_on or self._data.test_sets(arm.task.needs)
        if not names:
            raise UserError(
                f"No data set has a test part. Give '{arm.task.train_on}' one with `split: [0.7, 0.15, 0.15]`, "
                "or add a data set with `split: test`."
            )
        return {name: self._data.part(name, "test", arm.task.needs) for name in names}
