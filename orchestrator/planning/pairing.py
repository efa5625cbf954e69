"""Whether generators, annotators, tasks and their data fit together. What cannot work is refused here."""

from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

import pandas as pd

from infra import shards
from infra.records import Records
from orchestrator.datasets.classes import boxes_of, classes_of, polyp_shares
from orchestrator.datasets.columns import user_columns
from orchestrator.datasets.problems import about, examples
from orchestrator.stages.generator import GeneratorStage
from orchestrator.stages.part import Part
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from search_spaces.study import Addition, Arm, GeneratedSet
from trainables.errors import UserError
from trainables.examples import NO_POLYP, POLYP, UNLABELLED
from trainables.generators.settings import ClassSampling, require_classes
from trainables.tasks.settings import Task

ANNOTATIONS = {"mask": "masks", "boxes": "boxes", "label": "classes"}
MOST_CLASSES = 200
CLEAR = 0.5
"""A class has no polyp if a smaller share of its annotated images has one."""


class Contents(NamedTuple):
    counts: pd.Series
    polyp_shares: pd.Series
    """Both by the class of the image."""
    lesions: set[str]
    """The classes of the boxes."""
    known: set[str]
    """What some images have: `boxes`, a `label` that tells them apart, and the user's columns."""


def check_annotator(arm: Arm, addition: Addition) -> None:
    annotator, needs = addition.annotator.task, arm.task.needs
    if annotator and annotator.needs != needs and (annotator.needs, needs) != ("mask", "boxes"):
        raise UserError(
            f"arms.{arm.name}: {arm.task.model} needs {ANNOTATIONS[needs]}, and {annotator.model}, the annotator of "
            f"{addition.name}, gives only {ANNOTATIONS[annotator.needs]}. Name an `annotator` that gives them."
        )


class Pairing:
    def __init__(self, records: Records) -> None:
        @cache
        def contents(folder: str) -> Contents:
            listing = shards.read_listing(records[folder])
            annotated = listing.dropna(subset="boxes").to_dict("records")
            lesions = {str(name) for row in annotated for name in boxes_of(row).classes}
            counts = classes_of(listing).value_counts().sort_index()
            has = {"boxes": bool(annotated), "label": bool(set(counts.index) - {POLYP, UNLABELLED})}
            known = set(user_columns(listing)) - has.keys() | set(filter(has.get, has))
            return Contents(counts, polyp_shares(listing), lesions, known)

        self._contents = contents

    def shares(self, synthetic: GeneratedSet, generator: GeneratorStage) -> dict[str | None, float]:
        """Of the classes in a set."""
        sampling = synthetic.sampling
        with about(f"synthetic.{synthetic.name}", ValueError):
            sampling.check_data(generator.model, self._contents(generator.train.folder).known)
        if not isinstance(sampling, ClassSampling):
            return {None: 1}
        for each in generator.lineage:
            known = self.classes(each.train)
            with about(f"generators.{each.name}", ValueError):
                each.model.check_classes(known)
                if each.model.takes_classes and len(known) > MOST_CLASSES:
                    raise ValueError(
                        f"its images have {len(known)} classes, and the limit is {MOST_CLASSES}. Check `label`."
                    )
        if not sampling.is_by_class(generator.model):
            return {None: 1}
        found = self._contents(generator.train.folder).polyp_shares
        with about(f"synthetic.{synthetic.name}", ValueError):
            sampling.check_classes(list(found.index))
        stated = synthetic.annotator.no_polyp or ()
        with_polyp = [name for name, share in found.items() if not share < CLEAR and name not in (UNLABELLED, *stated)]
        shares = sampling.classes or dict.fromkeys(with_polyp or found.index, 1)
        return {name: float(share) for name, share in sorted(shares.items()) if share}

    def classes(self, part: Part) -> tuple[str, ...]:
        return tuple(self._contents(part.folder).counts.index)

    def deficits(self, arm: Arm, addition: Addition, real: Part, stream: Stream | None) -> dict[str | None, int]:
        """How many images each class lacks to equal the largest."""
        where = f"arms.{arm.name}: `use: balance`"
        if not (
            stream
            and isinstance(stream.sampling, ClassSampling)
            and stream.sampling.is_by_class(stream.generator.model)
        ):
            raise UserError(f"{where} needs a generator that takes a class, and {addition.name} is not drawn by class.")
        counts, named = self._contents(real.folder).counts, stream.sampling.classes
        lacking = {
            name: int(counts.max() - count) for name, count in counts.items() if named is None or named.get(name)
        }
        if not (deficits := {name: count for name, count in lacking.items() if count}):
            raise UserError(
                f"{where} has nothing to fill: {real.name} has {examples(f'{n} {c}' for c, n in counts.items())}."
            )
        if unknown := deficits.keys() - set(self.classes(stream.generator.train)):
            raise UserError(
                f"{where} needs images of {examples(sorted(unknown))}, which {stream.generator.name} never saw."
            )
        return deficits

    def clear(self, addition: Addition, part: Part) -> set[str]:
        """The classes that the study, or else the annotated images, say have no polyp."""
        found = self._contents(part.folder).polyp_shares
        return {*(addition.annotator.no_polyp or ()), *found.index[found < CLEAR]}

    def no_polyp(self, addition: Addition, source: Stream | Part, drawn: Collection[str | None]) -> tuple[str, ...]:
        """The classes whose images the annotator must find clear, among those `drawn` from a stream."""
        part = source.generator.train if isinstance(source, Stream) else source
        found, stated = self._contents(part.folder).polyp_shares, addition.annotator.no_polyp
        with about(addition.name, ValueError):
            require_classes("no_polyp", stated or (), list(found.index))
        clear = self.clear(addition, part)
        if isinstance(source, Stream) and None in drawn:
            return (UNLABELLED,) if clear >= set(found.index) else ()
        used = drawn if isinstance(source, Stream) else found.index
        unknown = [name for name in used if pd.isna(found[name]) and name not in (UNLABELLED, POLYP, NO_POLYP)]
        if unknown and stated is None:
            raise UserError(
                f"{addition.name}: no image of the classes {examples(unknown, 8)} is annotated, so polyplab cannot "
                "tell which have a polyp. List those that have none as `no_polyp: [...]`, or write `no_polyp: []`. "
                "If these are the folders of patients or videos, give the data set `group: folder` instead."
            )
        return tuple(sorted({NO_POLYP, *clear} & set(used)))

    def check_validation(self, name: str, task: Task, validation: Part) -> None:
        contents = self._contents(validation.folder)
        if task.needs == "boxes" and not contents.lesions:
            raise UserError(f"{name}: {validation.name} has no polyp, so no checkpoint can be chosen. Enlarge it.")
        if task.needs == "label" and len(contents.counts) < 2:
            raise UserError(
                f"{name}: all of {validation.name} is of the class {contents.counts.index[0]}. Give the images a "
                "`label` with two classes or more, and the data set `stratify: label`."
            )

    def check_classes(self, name: str, task: Task, sets: Iterable[Part | Selection]) -> None:
        """A task that tells classes apart must know every class that it meets."""
        for each in sets if task.told_apart else ():
            if others := sorted(self._classes_in(each, task) - set(task.told_apart)):
                fix = "Use images that have these classes" if POLYP in others else "Rename them with `labels`"
                raise UserError(
                    f"{name} tells apart {', '.join(task.told_apart)}, but {each.name} has "
                    f"{'images' if task.needs == 'label' else 'lesions'} of the class {examples(others, 8)}. "
                    f"{fix}, or change the task's `classes` or `test_on`."
                )

    def _classes_in(self, images: Part | Selection, task: Task) -> set[str]:
        if isinstance(images, Part):
            return set(self.classes(images)) if task.needs == "label" else self._contents(images.folder).lesions
        labels = images.quotas if isinstance(images.source, Stream) else self.classes(images.source)
        if not (teacher := images.teacher):
            return {label or POLYP for label in labels}
        guessed = teacher.trial.model.told_apart or (POLYP,)
        named = [label for label in labels if label not in teacher.no_polyp]
        return {name for label in named for name in (guessed if label in (None, UNLABELLED) else [str(label)])}
