"""An arm's trial and scores, for one setting and seed."""

from dataclasses import replace

from orchestrator.plan import Cell
from orchestrator.planning.additions import added_sets
from orchestrator.planning.replicate import Replicate
from orchestrator.stages.part import Part
from orchestrator.stages.scores import Scores
from search_spaces.study import Arm
from trainables.errors import UserError


def make_cell(stages: Replicate, arm: Arm) -> Cell:
    real, validation = stages.part(arm.task, "train"), stages.part(arm.task, "val")
    ratio, use = 1 if arm.mixture.ratio is None else arm.mixture.ratio, arm.mixture.use
    count = round(ratio * real.count) if arm.mixture.count is None else arm.mixture.count
    added = [each for addition in arm.additions if count for each in added_sets(stages, arm, addition, real, count)]
    if not count and arm.additions and (use == "only" or arm.mixture.ratio):
        raise UserError(f"arms.{arm.name} would get no images to add. Raise its `ratio` or `count`.")

    name = stages.name(arm.name, seeded=True)
    trial = stages.trial(name, arm.task, stages.seed, added if use == "only" else [real, *added])
    if use == "pretrain" and added:
        task = trial.model
        first = arm.mixture.pretrain_steps or task.steps // 2
        if not 0 < first < task.steps:
            raise UserError(f"arms.{arm.name}: `pretrain_steps` come out of the {task.steps} steps. Make them fewer.")
        start = replace(trial, name=f"{name} pretraining", model=task.changed(steps=first), train=tuple(added))
        trial = replace(trial, model=task.changed(steps=task.steps - first), train=(real,), start=start)
    tests = _tests(stages, arm, validation)
    stages.pairing.check_classes(f"arms.{arm.name}", trial.model, tests.values())
    scores = {test: Scores(f"{name} on {test}", trial, part) for test, part in tests.items()}
    degraded = {
        test: [replace(each, name=f"{each.name} with {kind}", degradation=kind) for kind in arm.task.degradations]
        for test, each in scores.items()
    }
    return Cell(stages.setting, arm, stages.seed, stages.fold, stages.data, real, added, trial, tests, scores, degraded)


def _tests(stages: Replicate, arm: Arm, validation: Part) -> dict[str, Part]:
    if stages.plan.validation_only:
        return {f"{arm.task.train_on} (validation)": validation}
    names = arm.task.test_on or stages.data.test_sets(arm.task.needs)
    if not names:
        raise UserError(
            f"No data set has a test part. Give '{arm.task.train_on}' one with `split: [0.7, 0.15, 0.15]`, "
            "or add a data set with `split: test`."
        )
    return {name: stages.data.part(name, "test", arm.task.needs) for name in names}
