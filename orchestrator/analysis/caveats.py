"""What a reader must know before trusting a study's verdicts. Most is known before any training."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product

from infra import shards
from orchestrator.analysis.classical import seeds_for_wilcoxon
from orchestrator.analysis.evidence import Evidence
from orchestrator.analysis.interval import ALPHA, Estimate, Source
from orchestrator.analysis.results import questions
from orchestrator.plan import Cell, Plan
from search_spaces.datasets import Dataset
from search_spaces.study import BroughtSet

FEWEST_GROUPS = 10


def caveats(plan: Plan) -> list[str]:
    return list(
        dict.fromkeys(
            [
                *_of_design(plan),
                *_of_power(plan),
                *_of_searches(plan),
                *_of_pairs(plan),
                *_of_sets(plan),
                *_of_training(plan),
                *plan.notes,
            ]
        )
    )


def _of_design(plan: Plan) -> Iterator[str]:
    if plan.validation_only:
        yield "These are validation scores. Choices are made on the same images, so use them only to explore."
    for setting in plan.study.settings:
        adds = [bool(arm.additions) for arm in setting.arms]
        if any(adds) and not any(arm.task.augment for arm in setting.arms if not arm.additions):
            yield (
                "No arm trains on real images alone with augmentation, which might give the same gain for free. "
                "Add one with `augment: classical`."
            )
        for name, dataset in setting.datasets.items():
            if isinstance(dataset, Dataset) and dataset.crop:
                yield f"Images of {name} are cropped to the field of view, and scored so."
            if isinstance(dataset, Dataset) and dataset.match_histogram:
                yield f"Colours of {name} are matched to a histogram of training images."


def _of_power(plan: Plan) -> Iterator[str]:
    if not (asked := questions(plan)):
        return
    if (seeds := len(plan.study.seeds)) < 2:
        yield "One seed gives no interval, so every verdict is undecided. Use three or more."
    elif seeds < (needed := seeds_for_wilcoxon(len(asked))):
        deviations = Estimate(0, (Source(1 / seeds, seeds - 1),)).half_width(ALPHA / len(asked))
        yield (
            f"{seeds} seeds are few for {len(asked)} comparison(s). A verdict needs a difference of at least "
            f"{deviations:.1f} times its deviation over seeds, and a corrected Wilcoxon p below 0.05 "
            f"needs {needed} seeds."
        )
    evidence = Evidence(plan)
    for test, cell in {each.test_set: plan.by_arm[each.setting, each.arm][0] for each in reversed(asked)}.items():
        if (groups := evidence.rows(cell, test)["unit"].nunique()) < FEWEST_GROUPS:
            effect = "intervals on it are wide and rough" if groups > 1 else "it gives no interval"
            yield f"{test} is scored on {groups} test group(s), so {effect}. Use {FEWEST_GROUPS} or more."


def _of_searches(plan: Plan) -> Iterator[str]:
    if count := sum(each.is_open for each in plan.searches):
        yield (
            f"{count} search(es) have rounds to run. Their later candidates, and their arms' own trials, are planned "
            "as each round ends."
        )
    for search in (each for each in plan.searches if not (each.is_open or each.winner)):
        kinds = {plan.records[each.folder].facts["failure"].partition(":")[0] for each in search.candidates}
        yield f"Every candidate of {search.arm} failed ({', '.join(sorted(kinds))}), so it has no trials. See run.log."
    for setting in plan.study.settings:
        for arm, reference in ((a.name, b.name) for a, b in setting.pairs):
            if (arm in setting.spaces) != (reference in setting.spaces):
                tuned, other = (arm, reference) if arm in setting.spaces else (reference, arm)
                yield (
                    f"{tuned} is the best of {plan.study.search.candidates} candidates, and {other} has nothing to "
                    "search, which may explain a difference. A search on a key of the task tunes both."
                )


def _of_sets(plan: Plan) -> Iterator[str]:
    for setting in plan.study.settings:
        for arm in setting.arms:
            for each in arm.additions:
                if isinstance(each, BroughtSet):
                    yield (
                        f"{each.name} was made elsewhere. It was checked for copies of validation and test images, "
                        "but polyplab cannot tell what its generator was trained on."
                    )
    uses = [(cell, stream) for cell in plan.cells for stream in cell.streams]
    seeds_served = defaultdict(set)
    for cell, stream in uses:
        seeds_served[stream.generator.key].add(cell.seed)
    for cell, stream in uses:
        if (side := stream.generator.model.image_size) < cell.arm.task.image_size:
            yield f"{stream.name} is made at {side} px and enlarged to {cell.arm.task.image_size}, so it is blurred."
        if stream.sampling.reconstructs_real_images:
            yield f"The images of {stream.name} are noisy reconstructions of real training images."
        if len(seeds_served[stream.generator.key]) > 1:
            yield (
                f"One trained generator ({stream.generator.name}) serves all seeds, so the intervals leave out "
                "the luck of its training. `per_seed: true` includes it."
            )


def _of_training(plan: Plan) -> Iterator[str]:
    for selection in plan.selections:
        if teacher := selection.teacher:
            annotator = teacher.trial
            yield (
                f"{selection.source.name} is model-labelled, by {teacher.description}, trained on "
                f"{annotator.train[0].name}. Part of any gain may be that annotator's teaching."
            )
        if (record := plan.records.find(selection.folder)) and record.facts["images"] < selection.count:
            yield f"Only {record.facts['images']} images were kept for {selection.name}."
    for generator in plan.generators:
        if record := plan.records.find(generator.folder):
            yield from (f"{generator.name}: {warning}" for warning in record.facts["warnings"])


def _of_pairs(plan: Plan) -> Iterator[str]:
    @cache
    def images(folder: str) -> frozenset[str]:
        return frozenset(shards.read_listing(plan.records[folder])["digest"])

    first = {(cell.setting.name, cell.arm.name): cell for cell in plan.cells if cell.seed == plan.study.seeds[0]}
    for setting in plan.study.settings:
        for arm, reference in ((first[setting.name, a.name], first[setting.name, b.name]) for a, b in setting.pairs):
            names = arm.arm.name, reference.arm.name
            if _steps(arm) != _steps(reference):
                yield (
                    f"{names[0]} trains for {_steps(arm)} steps and {names[1]} for {_steps(reference)}, "
                    "which may explain a difference."
                )
            if arm.arm.task.patience or reference.arm.task.patience:
                yield "Trials may stop early (`patience`), so arms can differ in the steps that they really took."
            if arm.tests.keys() != reference.tests.keys():
                yield f"{names[0]} and {names[1]} are compared only on the test sets that both are scored on."
            starts = [each.arm.task.start and each.arm.task.start.train_on for each in (arm, reference)]
            if starts[0] != starts[1]:
                yield f"{names[0]} and {names[1]} differ in `init_from`, and so in the real images that they saw."
            for selection in arm.selections:
                for part, other in product(selection.real_parts, (reference, arm)):
                    is_told = other is arm and arm.real.key == reference.real.key
                    if not is_told and (unseen := len(images(part.folder) - images(other.real.folder))):
                        yield (
                            f"{selection.source.name} draws on {unseen} real images of {part.name} that "
                            f"{other.arm.name} lacks. A gain may come from them, and not from synthesis."
                        )


def _steps(cell: Cell) -> int:
    return sum(each.steps for each in cell.trial.phases)
