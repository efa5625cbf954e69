"""An arm's best model, with the preparation that its images had."""

from dataclasses import dataclass

import numpy as np

from infra.records import Progress
from orchestrator import provisions
from orchestrator.datasets.colours import pooled_histogram
from orchestrator.plan import Cell, Plan
from orchestrator.stages.job import WEIGHTS
from search_spaces.datasets import Dataset
from trainables.errors import UserError, choices
from trainables.tasks.settings import Task


@dataclass(frozen=True)
class BestModel:
    cell: Cell
    weights: bytes
    validation: dict[str, float]
    crops: bool
    histogram: np.ndarray | None

    @property
    def task(self) -> Task:
        return self.cell.trial.model


def best_model(plan: Plan, name: str) -> BestModel:
    """The seed whose weights did best on validation images. Test scores have no say."""
    named = {cells[0].setting.named(arm): cells for (_, arm), cells in plan.by_arm.items()}
    if name not in named:
        raise UserError(f"The study has no arm called '{name}'. {choices(name, named)}")
    if not (trained := [cell for cell in named[name] if cell.scores and plan.is_done(cell.trial)]):
        raise UserError(f"'{name}' is not trained yet. Run `polyplab run` with the same --store first.")
    provisions.install(plan.provisions, plan.store)
    scores = [_validation_score(plan, cell) for cell in trained]
    choose = max if plan.records[trained[0].trial.folder].facts.get("higher_is_better", True) else min
    best = choose(range(len(trained)), key=lambda at: [*scores[at].values()])
    weights = plan.records[trained[best].trial.folder].read(WEIGHTS)
    return BestModel(trained[best], weights, scores[best], *_preparation(plan, trained[best]))


def _validation_score(plan: Plan, cell: Cell) -> dict[str, float]:
    """That of the step whose weights were kept."""
    facts = plan.records[cell.trial.folder].facts
    (metric,) = (key.removeprefix("best_") for key in facts if key.startswith("best_"))
    curve = Progress.read(plan.store, cell.trial.folder).curves.get(metric, {})
    return {metric: curve.get(str(facts["kept_step"]), facts[f"best_{metric}"])}


def _preparation(plan: Plan, cell: Cell) -> tuple[bool, np.ndarray | None]:
    sources = {name: cell.setting.datasets[name] for name in sorted(cell.setting.ancestry(str(cell.arm.task.train_on)))}
    ways = {name: (each.crop, each.match_histogram) for name, each in sources.items() if isinstance(each, Dataset)}
    if len(set(ways.values())) > 1:
        raise UserError(
            f"{' and '.join(ways)} are prepared in different ways, so none is right for new images. Make them equal."
        )
    name, (crops, is_matched) = ways.popitem()
    return crops, pooled_histogram(plan.records, cell.catalogue.colour_references[name]) if is_matched else None
