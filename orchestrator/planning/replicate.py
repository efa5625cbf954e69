"""The generators, streams and trials of one setting and seed."""

import math
from functools import partial
from pathlib import Path

from infra.cluster.work import Seat
from orchestrator.plan import Plan
from orchestrator.planning import pairing
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.job import carry_out
from orchestrator.stages.part import Part
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from orchestrator.stages.trial import Borrowed, Trial
from search_spaces.study import GeneratedSet, NamedGenerator, Setting
from trainables.errors import UserError
from trainables.generators.settings import MaskSampling
from trainables.settings import Model
from trainables.tasks.settings import Classification, Task

HELPER_SEED = 0
"""Of annotators and checkers. Fixed, so that one more seed redoes none of their work, and they are often an arm's."""


def _counted(model: Model, steps: int) -> dict[str, int]:
    """With the validation interval fixed, so that an arm's two phases validate as often as other arms."""
    return {"steps": steps, "validate_every": model.changed(steps=steps).validation_interval}


class Replicate:
    def __init__(self, plan: Plan, pairs: pairing.Pairing, setting: Setting, seed: int, fold: int) -> None:
        self.plan, self.importer, self.pairing = plan, plan.importer, pairs
        self.setting, self.seed, self.fold = setting, seed, fold
        self.data = plan.catalogues[setting.name, fold]

    def name(self, name: str, seeded: bool) -> str:
        replicate = f" seed {self.seed}" if seeded else f" fold {self.fold}" if self.plan.study.folds else ""
        return self.setting.named(name) + replicate

    def part(self, model: Model, split: str) -> Part:
        return self.data.part(str(model.train_on), split, model.needs)

    def _by_content(self, model: Model) -> dict[str, str]:
        """The settings that name files outside the store, with the digests of those."""
        code = {"model": self.importer.own_model(model.model)} if ":" in model.model else {}
        return code | {key: self.importer.pretrained(name) for key, name in model.pretrained_names.items()}

    def _generator(self, named: NamedGenerator) -> GeneratorStage:
        model = named.model.changed(**_counted(named.model, named.model.steps))
        if model.per_seed:
            model = model.changed(seed=model.seed + self.seed)
        start = self._generator(named.start) if named.start else None
        model = model.changed(**self._by_content(model))
        part = partial(self.data.part, str(model.train_on), needs=model.needs, columns=model.columns)
        train, validation = part("train"), part("val") if model.uses_validation else None
        if train.count < 2:
            raise UserError(f"generators.{named.name} has one image to learn from. Give it more data.")
        return GeneratorStage(self.name(named.name, named.varies_by_seed), model, train, validation, start)

    def stream(self, synthetic: GeneratedSet) -> Stream:
        place = self.setting.name, synthetic.name, self.fold, self.seed if synthetic.generator.varies_by_seed else None
        if place not in self.plan.planned_streams:
            self.plan.planned_streams[place] = self._stream(synthetic)
        return self.plan.planned_streams[place]

    def _stream(self, synthetic: GeneratedSet) -> Stream:
        generator, sampling = self._generator(synthetic.generator), synthetic.sampling
        masks = None
        if isinstance(sampling, MaskSampling) and sampling.paints:
            masks = self.data.part(str(sampling.masks), "train", sampling.paints)
        shares = self.pairing.shares(synthetic, generator)
        if masks and (lacking := [name for name in shares if name and name not in self.pairing.classes(masks)]):
            raise UserError(
                f"synthetic.{synthetic.name}: {masks.name} has no masks of the class {lacking[0]}. Set `classes`."
            )
        stream = Stream(
            self.name(synthetic.name, synthetic.generator.varies_by_seed), generator, sampling, masks, shares
        )
        self.plan.streams.setdefault(stream.key, stream)
        for name in (synthetic.name, stream.name):
            self.plan.stream_names.setdefault(name, {}).setdefault(stream.key, stream)
        return stream

    def trial(self, name: str, task: Task, seed: int, sets: list[Part | Selection]) -> Trial:
        batches = math.ceil((task.epochs or 0) * sum(each.count for each in sets) / task.batch)
        steps = batches * task.steps_for_a_batch or task.steps
        validation = self.part(task, "val")
        if isinstance(task, Classification) and not task.classes:
            task = task.changed(classes=self.pairing.classes(self.part(task, "train")))
        self.pairing.check_validation(name, task, validation)
        self.pairing.check_classes(name, task, [validation, *sets])
        start = None
        if first := task.start:
            named = f"{self.name(f'{first.model} on {first.train_on}', seeded=False)} seed {seed}"
            start = self.trial(named, first, seed, [self.part(first, "train")])
        return Trial(
            name,
            task.changed(**_counted(task, steps), **self._by_content(task)),
            seed,
            tuple(sets),
            validation,
            start,
            self._loan(task),
        )

    def _loan(self, task: Task) -> Borrowed | None:
        if not task.loan:
            return None
        if not task.loan.is_file:
            return Borrowed(task.loan.name, task, task.loan.name.lower())
        file, content = self.importer.file(task.loan.name)
        borrowed = Borrowed(file.name, task, f"{file.name} {content}", file)
        if not self.plan.is_done(borrowed):  # now, because a job on a cluster cannot see the file
            carry_out(borrowed, self.plan.store, Seat(1, False, Path()))
            self.plan.records.refresh(borrowed.folder)
        return borrowed
