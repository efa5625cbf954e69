"""What an arm adds to its real images, and who annotates it where it lacks something."""

from collections.abc import Collection

from orchestrator.planning import pairing
from orchestrator.planning.judging import Judge
from orchestrator.planning.replicate import HELPER_SEED, Replicate
from orchestrator.stages.annotation import Teacher
from orchestrator.stages.part import Part
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from search_spaces.study import Addition, Arm, GeneratedSet
from trainables.errors import UserError
from trainables.examples import UNLABELLED


def added_sets(stages: Replicate, arm: Arm, addition: Addition, real: Part, count: int) -> list[Part | Selection]:
    stream = stages.stream(addition) if isinstance(addition, GeneratedSet) else None
    deficits = stages.pairing.deficits(arm, addition, real, stream) if arm.mixture.use == "balance" else None
    if stream:
        return [_generated(stages, arm, addition, stream, deficits or stream.quotas(count))]
    return _stored(stages, arm, addition, count)


def _generated(
    stages: Replicate, arm: Arm, addition: Addition, stream: Stream, quotas: dict[str | None, int]
) -> Selection:
    """What a generator was asked for is taken on trust, unless the set names an annotator to check it."""
    has_label = not {None, UNLABELLED} & quotas.keys()
    is_ready = has_label if arm.task.needs == "label" else stream.sampling.paints in ("mask", arm.task.needs)
    teacher = None if is_ready and not addition.annotator.is_stated else _teacher(stages, arm, addition, stream, quotas)
    stages.plan.notes += [f"{addition.name}: {text}" for text in stream.sampling.warnings()]
    takes_all = bool(addition.annotator.keep.review) and not arm.mixture.states_amount
    name, sieve = f"{stream.name} ×{sum(quotas.values())}", Judge(stages, addition).sieve()
    return Selection(name, stream, quotas, teacher, takes_all, sieve)


def _stored(stages: Replicate, arm: Arm, addition: Addition, count: int) -> list[Part | Selection]:
    ready, bare = stages.data.offered(addition.name, arm.task.needs, count)
    is_stated, sieve = arm.mixture.states_amount, Judge(stages, addition).sieve()
    name = stages.name(addition.name, seeded=False)
    if (available := sum(each.count for each in (ready, bare) if each)) < count:
        problem = f"arms.{arm.name} asks for {count} images of {addition.name}, which has {available} to train on."
        if is_stated:
            raise UserError(f"{problem} Lower `ratio` or `count`.")
        stages.plan.notes.append(f"{problem} It gets them all.")
    sets: list[Part | Selection] = [ready] if ready else []
    if ready and sieve:
        images = stages.data.sample(addition.name, "train", arm.task.needs)
        sets = [
            Selection(f"{name} ×{ready.count}", images, {None: ready.count}, None, bool(bare) or not is_stated, sieve)
        ]
    if bare:
        rest = min(count, available) - (ready.count if ready else 0)
        teacher = _teacher(stages, arm, addition, bare, ())
        sets.append(Selection(f"{name} ×{rest}", bare, {None: rest}, teacher, not is_stated, sieve))
    return sets


def _teacher(
    stages: Replicate, arm: Arm, addition: Addition, source: Stream | Part, drawn: Collection[str | None]
) -> Teacher:
    task, keep = addition.annotator.task, addition.annotator.keep
    assert task
    pairing.check_annotator(arm, addition)
    seeded = isinstance(addition, GeneratedSet) and addition.generator.varies_by_seed
    name = stages.name(f"annotator of {addition.name}", seeded)
    trial = stages.trial(name, task, stages.seed if seeded else HELPER_SEED, [stages.part(task, "train")])
    confidence = task.confident if keep.confidence is None else keep.confidence
    no_polyp = () if task.needs == "label" else stages.pairing.no_polyp(addition, source, drawn)
    return Teacher(addition.annotator.description, trial, confidence, keep.consistency, no_polyp)
