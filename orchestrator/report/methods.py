"""A methods paragraph, written from the stages that have finished."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from orchestrator.analysis.outcome import Outputs
from orchestrator.analysis.results import questions
from orchestrator.analysis.verdicts import metric_names
from orchestrator.datasets.catalogue import PART_NAMES
from orchestrator.evaluators import evaluator_of
from orchestrator.plan import Cell, Plan
from orchestrator.report.sets import network_name
from trainables.tasks.settings import Task

USES = {
    "mix": "added {added} to the real images",
    "balance": "filled up the smaller classes with {added}",
    "only": "trained on {added} alone",
    "pretrain": "first trained on {added}",
}
MOST_NAMED = 12


def methods(plan: Plan, outputs: Outputs) -> str:
    scored = {
        name: [c for c in cells if any(map(plan.is_done, c.scores.values()))] for name, cells in plan.by_arm.items()
    }
    arms = [cells for cells in scored.values() if cells]
    sentences = [*_data(plan), *_generators(plan), *_quality(outputs), *_arms(plan, arms), *_statistics(plan, outputs)]
    return " ".join([*dict.fromkeys(sentences), f"All was run with polyplab {version('polyplab')}."])


def _listed(items: Iterable[str], separator: str = ", ") -> str:
    *others, last = unique = list(dict.fromkeys(items))
    if len(unique) > MOST_NAMED:
        others, last = unique[:MOST_NAMED], f"{len(unique) - MOST_NAMED} more"
    return f"{separator.join(others)}{separator.strip(', ')} and {last}" if others else last


def _data(plan: Plan) -> Iterator[str]:
    setting, catalogue = plan.study.settings[0], plan.first_catalogue
    for name in setting.datasets:
        counts = catalogue.tables[name]["split"].value_counts()
        if sizes := [f"{counts[part]:,} {word}" for part, word in PART_NAMES.items() if part in counts]:
            yield f"{name} gave {_listed(sizes)} images{' in the first setting and fold' * (len(plan.catalogues) > 1)}."
    if any(getattr(each, "allow_overlap", False) for each in setting.datasets.values()):
        yield "A given split was kept although it has groups or images on two sides."
    else:
        yield "Known groups were kept whole, and near copies of validation or test images were not trained on."


def _generators(plan: Plan) -> Iterator[str]:
    described = [
        f"{each.name} ({each.model.model} at {each.model.image_size} px) for {record.facts['steps']:,} steps of "
        f"{each.model.batch} on {each.train.count:,} images of {each.model.train_on}"
        for each in plan.generators
        if (record := plan.records.find(each.folder))
    ]
    if described:
        yield f"We trained the generator{'s' * (len(described) > 1)} {_listed(described, '; ')}."


def _quality(outputs: Outputs) -> Iterator[str]:
    if len(table := outputs.quality):
        yield (
            f"FID, KID, precision and recall are on {_listed(f'{n:,}' for n in table['images'])} images on each "
            f"side, with features from {network_name(table['features'].iloc[0])}."
        )


def _arms(plan: Plan, arms: list[list[Cell]]) -> Iterator[str]:
    if not arms:
        return
    tasks = [cells[0].arm.task for cells in arms]
    yield f"The task was learnt by {_listed(map(_task, tasks), '; ')}."
    yield from (evaluator_of(task).rule for task in tasks)
    if won := [each for each in plan.searches if each.winner]:
        keys = _listed(key for each in won for key in each.candidates[0].shown)
        yield (
            f"For {_listed(each.arm for each in won)}, Optuna's TPE chose {keys} "
            f"from {plan.study.search.candidates} candidates each, on validation images and with a seed of their own."
        )
    yield f"Arms: {_listed((_arm(plan, cells) for cells in arms), '; ')}."


def _task(task: Task) -> str:
    parts = [str(value) for key, value in task if key in ("architecture", "network", "encoder", "backbone")]
    parts = [Path(each).name for each in parts] + ["pretrained"] * getattr(task, "pretrained", False)
    kept = "the weights that were best on real validation images" if task.checkpoint == "best" else "the last weights"
    network = f" ({', '.join(parts)})" if parts else ""
    return f"{task.model}{network} at {task.image_size} px in batches of {task.batch}, keeping {kept}"


def _arm(plan: Plan, cells: list[Cell]) -> str:
    first = cells[0]
    taken = [sum(plan.records[each.folder].facts["steps"] for each in cell.trial.phases) for cell in cells]
    steps = f"{min(taken):,}" + f" to {max(taken):,}" * (max(taken) > min(taken))
    sets = [
        f"{plan.records[each.folder].facts['images']:,} images of {each.name.split(' ×')[0]}" for each in first.added
    ]
    diet = USES[first.arm.mixture.use].format(added=_listed(sets)) if sets else "used real images alone"
    if start := first.arm.task.start:
        diet = f"started on {start.train_on}, then {diet}"
    augmentation = _listed(first.arm.task.augment or ["no augmentation"])
    seeds = f"{len(cells)} {'fold' if plan.study.folds else 'seed'}{'s' * (len(cells) > 1)}"
    return f"{first.setting.name} {first.arm.name} {diet} ({augmentation}, {steps} steps, {seeds})".strip()


def _statistics(plan: Plan, outputs: Outputs) -> Iterator[str]:
    if plan.validation_only and len(outputs.results):
        yield "Only validation images were scored."
    if outputs.comparisons["low"].notna().any():
        effects = "folds, with the Nadeau–Bengio correction" if plan.study.folds else "seeds"
        yield (
            f"Arms were compared in {metric_names(outputs.comparisons)} by t intervals on paired differences, with "
            f"variance from {effects} and, where all share one test set, from its groups (Banerjee's interval). "
            f"The level is 95% after Bonferroni's correction for {len(questions(plan))} planned "
            "comparison(s)."
        )
