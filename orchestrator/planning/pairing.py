"""Whether generators, annotators, tasks and their data fit together. What cannot work is refused here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import pandas as pd

from infra import shards
from infra.records import Records
from orchestrator.datasets.classes import boxes_of, polyp_shares
from orchestrator.datasets.problems import examples
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.part import Part
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from search_spaces.study import Addition, Arm, GeneratedSet
from trainables.errors import UserError
from trainables.examples import NO_POLYP, POLYP, UNLABELLED
from trainables.generators.settings import ClassSampling, require_classes
from trainables.tasks.settings import Task

MOST_CLASSES = 200
CLEAR = 0.5
"""A class has no polyp if a smaller share of its annotated images has one."""


class Contents(NamedTuple):
    polyp_shares: pd.Series
    """By the class of the image."""
    lesions: set[str]
    """The classes of the boxes."""


@contextmanager
def _about(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{name}: {error}") from error


def check_annotator(arm: Arm, addition: Addition) -> None:
    annotator = addition.annotator.task
    if annotator and arm.task.needs == "mask" and annotator.needs != "mask":
        raise UserError(
            f"arms.{arm.name}: {arm.task.model} needs masks, and {annotator.model}, the annotator of {addition.name}, "
            "gives only boxes. Make `annotator` a segmenter."
        )


class Pairing:
    def __init__(self, records: Records) -> None:
        @cache
        def contents(folder: str) -> Contents:
            listing = shards.read_listing(records[folder])
            annotated = listing.dropna(subset="boxes").to_dict("records")
            return Contents(polyp_shares(listing), {str(name) for row in annotated for name in boxes_of(row).classes})

        self._contents = contents

    def shares(self, synthetic: GeneratedSet, generator: GeneratorStage) -> dict[str | None, float]:
        """Of the classes in a set."""
        sampling = synthetic.sampling
        if not isinstance(sampling, ClassSampling):
            return {None: 1}
        for each in generator.lineage:
            known = list(self._contents(each.train.folder).polyp_shares.index)
            with _about(f"generators.{each.name}"):
                each.model.check_classes(known)
                if each.model.takes_classes and len(known) > MOST_CLASSES:
                    raise ValueError(
                        f"its images have {len(known)} classes, and the limit is {MOST_CLASSES}. Check `label`."
                    )
        if not generator.model.takes_classes:
            return {None: 1}
        found = self._contents(generator.train.folder).polyp_shares
        with _about(f"synthetic.{synthetic.name}"):
            sampling.check_classes(list(found.index))
        stated = synthetic.annotator.no_polyp or ()
        with_polyp = [name for name, share in found.items() if not share < CLEAR and name not in (UNLABELLED, *stated)]
        shares = sampling.classes or dict.fromkeys(with_polyp or found.index, 1)
        return {name: float(share) for name, share in sorted(shares.items()) if share}

    def no_polyp(self, addition: Addition, source: Stream | Part) -> tuple[str, ...]:
        """The classes whose images the annotator must find clear."""
        part = source.generator.train if isinstance(source, Stream) else source
        found, stated = self._contents(part.folder).polyp_shares, addition.annotator.no_polyp
        with _about(addition.name):
            require_classes("no_polyp", stated or (), list(found.index))
        clear = {*(stated or ()), *found.index[found < CLEAR]}
        if isinstance(source, Stream) and None in source.shares:
            return (UNLABELLED,) if clear >= set(found.index) else ()
        used = source.shares if isinstance(source, Stream) else found.index
        unknown = [name for name in used if pd.isna(found[name]) and name not in (UNLABELLED, POLYP, NO_POLYP)]
        if unknown and stated is None:
            raise UserError(
                f"{addition.name}: no image of the classes {examples(unknown, 8)} is annotated, so polyplab cannot "
                "tell which have a polyp. List those that have none as `no_polyp: [...]`, or write `no_polyp: []`. "
                "If these are the folders of patients or videos, give the data set `group: folder` instead."
            )
        return tuple(sorted({NO_POLYP, *clear} & set(used)))

    def check_lesions(self, name: str, task: Task, parts: Iterable[Part]) -> None:
        for part in parts if task.told_apart else ():
            self._refuse_other_classes(name, task, part.name, self._contents(part.folder).lesions)

    def check_training(self, name: str, task: Task, sets: Sequence[Part | Selection], validation: Part) -> None:
        if task.needs == "boxes" and not self._contents(validation.folder).lesions:
            raise UserError(f"{name}: {validation.name} has no polyp, so no checkpoint can be chosen. Enlarge it.")
        self.check_lesions(name, task, [validation, *(each for each in sets if isinstance(each, Part))])
        for each in sets:
            if isinstance(each, Selection) and task.told_apart:
                self._refuse_other_classes(name, task, each.name, self._lesions_to_come(each))

    def _lesions_to_come(self, selection: Selection) -> set[str]:
        source, teacher = selection.source, selection.teacher
        if not teacher:
            return {POLYP}
        labels = source.shares if isinstance(source, Stream) else self._contents(source.folder).polyp_shares.index
        guessed = teacher.trial.model.told_apart or (POLYP,)
        named = [label for label in labels if label not in teacher.no_polyp]
        return {name for label in named for name in (guessed if label in (None, UNLABELLED) else [str(label)])}

    def _refuse_other_classes(self, name: str, task: Task, source: str, lesions: set[str]) -> None:
        if others := sorted(lesions - set(task.told_apart)):
            fix = (
                "Use images that have these classes" if POLYP in others else "List them too, rename them with `labels`"
            )
            raise UserError(
                f"{name} tells apart {', '.join(task.told_apart)}, but {source} has lesions of the class "
                f"{examples(others, 8)}. {fix}, or remove `classes`."
            )
