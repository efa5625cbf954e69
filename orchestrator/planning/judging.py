"""The stages that judge a set: for the report, and for `keep`."""

from collections.abc import Callable
from functools import partial

from orchestrator.datasets.problems import about, examples
from orchestrator.plan import Assessment
from orchestrator.planning.replicate import HELPER_SEED, Replicate
from orchestrator.review import answers
from orchestrator.stages.filtered import Sieve
from orchestrator.stages.likeness import Likeness, RealFeatures
from orchestrator.stages.part import Part
from orchestrator.stages.quality import QualityStage
from orchestrator.stages.scores import Agreement
from orchestrator.stages.selection import Selection
from orchestrator.stages.stage import Stage
from orchestrator.stages.synthetic import Gallery
from orchestrator.stages.trial import Trial
from search_spaces.quality import FEWEST_SAMPLES
from search_spaces.study import Addition, GeneratedSet
from trainables.errors import UserError
from trainables.examples import NO_POLYP, UNLABELLED, Annotation
from trainables.tasks.settings import Task

LACKS = {
    "agreement": "the set must come with masks or boxes, and `quality.segmenter` must be able to learn from real ones",
    "class_probability": "the set must have classes, and `quality.classifier` real images of them all, of two or more",
}


def _likeness(reference: RealFeatures, seen: tuple[RealFeatures, ...], images: Stage) -> Likeness:
    return Likeness(images.name, reference.lens, images, reference, seen)


def _agreement(role: str, checker: Trial, images: Stage) -> Agreement:
    return Agreement(images.name, checker, images, None, role)


class Judge:
    """Of one set, in one setting and seed."""

    def __init__(self, stages: Replicate, addition: Addition) -> None:
        self._stages, self._addition, self._judging = stages, addition, stages.setting.judging
        self._stream = stages.stream(addition) if isinstance(addition, GeneratedSet) else None
        self._learnt_from = str(self._stream.generator.model.train_on) if self._stream else self._judging.reference
        self._reference = self._judging.reference or self._learnt_from

    def assessment(self) -> Assessment | None:
        data = self._stages.data
        name = self._stream.name if self._stream else self._stages.name(self._addition.name, seeded=False)
        if not (self._reference and data.has(self._reference, "train")):
            self._stages.plan.notes.append(f"{name} has no real images to be held against. Set `quality.reference`.")
            return None
        if (count := self._reference_part().count // 2) < FEWEST_SAMPLES:
            self._stages.plan.notes.append(f"{self._reference} has too few training images to judge sets by.")
            return None
        sample, likeness = self._sample(name, count), self._likeness()
        held_out = None
        if self._learnt_from and data.has(self._learnt_from, "val"):
            held_out = likeness(data.sample(self._learnt_from, "val", None, count))
        painted = self._stream.masks if self._stream and not self._stream.sampling.deformation else None
        checks = {
            role: (_agreement(role, checker, sample), _agreement(role, checker, checker.validation))
            for role in LACKS
            if (checker := self._checker(role))
        }
        gallery = Gallery(name, self._stream) if self._stream and painted else None
        return Assessment(name, QualityStage(name, likeness(sample), held_out, painted), checks, gallery)

    def sieve(self) -> Sieve | None:
        if not (keep := self._addition.annotator.keep).filters:
            return None
        with about(f"{self._addition.name}: `keep`"):
            scorers = {name: self._scorer(name) for name in keep.limits}
            checkers = filter(None, map(self._checker, keep.limits.keys() & LACKS))
            real = [part for each in checkers for part in each.learnt_from]
            real += [self._reference_part()] if "realism" in keep.limits else []
            if not keep.review:
                return Sieve(keep, scorers, real, None, (), None)
            accepted = answers.accepted(*((path, self._stages.importer.text(path)) for path in keep.review))
            reach = self._stream.reach(accepted) if self._stream else None
            known = () if self._stream else self._stages.data.tables[self._addition.name]["id"]
            if not (reach or accepted.keys() & set(known)):
                raise UserError(
                    f"{examples(keep.review)} accepts no image of this set. If its generator or its sampling has "
                    "changed, review it anew."
                )
        part = (
            self._stream.generator.train if self._stream else self._stages.data.part(self._addition.name, "train", None)
        )
        return Sieve(
            keep, scorers, real, accepted, {NO_POLYP, *self._stages.pairing.clear(self._addition, part)}, reach
        )

    def _scorer(self, name: str) -> Callable[[Stage], Likeness | Agreement]:
        if name in LACKS:
            if not (checker := self._checker(name)):
                raise UserError(f"for `{name}`, {LACKS[name]}.")
            return partial(_agreement, name, checker)
        if not self._reference:
            raise UserError("it needs real images to compare with. Set `quality.reference`.")
        return self._likeness()

    def _sample(self, name: str, count: int) -> Part | Selection:
        """What passes the set's limits, before any annotator."""
        if self._stream:
            return Selection(f"{name} sample", self._stream, self._stream.quotas(count), None, True, self.sieve())
        images = self._stages.data.sample(self._addition.name, "train", self._annotation(), count)
        return Selection(f"{name} sample", images, {None: count}, None, True, s) if (s := self.sieve()) else images

    def _reference_part(self) -> Part:
        return self._stages.data.sample(str(self._reference), "train", None, 2 * self._judging.samples)

    def _likeness(self) -> Callable[[Stage], Likeness]:
        seen = (
            self._stream.real_parts if self._stream else [self._stages.data.part(str(self._reference), "train", None)]
        )
        reference, *others = (RealFeatures(p.name, self._judging.lens, p) for p in (self._reference_part(), *seen))
        return partial(_likeness, reference, tuple(others))

    def _annotation(self) -> Annotation | None:
        """The finest that its images come with."""
        if self._stream:
            return self._stream.sampling.paints
        has = partial(self._stages.data.has, self._addition.name, "train")
        return "mask" if has("mask") else "boxes" if has("boxes") else None

    def _checker(self, role: str) -> Trial | None:
        task = self._judging.segmenter if role == "agreement" else self._judging.classifier
        source = self._reference if role == "agreement" else self._learnt_from
        if not (task and source):
            return None
        task = task.changed(train_on=task.train_on or source)
        if not all(self._stages.data.has(str(task.train_on), split, task.needs) for split in ("train", "val")):
            return None
        if not (self._annotation() in (task.needs, "mask") if role == "agreement" else self._knows_classes(task)):
            return None
        name = self._stages.name(f"{task.model} that checks sets", seeded=False)
        return self._stages.trial(name, task, HELPER_SEED, [self._stages.part(task, "train")])

    def _knows_classes(self, task: Task) -> bool:
        stages = self._stages
        learnt, validated = (set(stages.pairing.classes(stages.part(task, split))) for split in ("train", "val"))
        if self._stream:
            own = {label or UNLABELLED for label in self._stream.shares}
        else:
            own = set(stages.pairing.classes(stages.data.part(self._addition.name, "train", None)))
        return own | validated <= set(task.told_apart or learnt) and len(validated) > 1
