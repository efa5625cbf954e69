"""All that a study has shown so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from orchestrator.analysis import quality, results
from orchestrator.analysis.caveats import caveats
from orchestrator.plan import Plan
from orchestrator.stages.stage import Stage


@dataclass(frozen=True)
class Outputs:
    results: pd.DataFrame
    main_results: pd.DataFrame
    """Those on the task's main metric."""
    comparisons: pd.DataFrame
    quality: pd.DataFrame
    caveats: list[str]
    failures: Mapping[Stage, str]
    unfinished: int
    """The number of stages still to run."""
    folder: str
    """Where the files are."""
    note: str | None
    sheets: dict[str, str] = field(default_factory=dict)
    """The path of each shareable sample sheet, by the key of its set."""
    shareable: dict[str, str] = field(default_factory=dict)
    """The paths of the files for MLflow, which hold no patient's image or id, each with a digest."""


def gather(plan: Plan, failures: Mapping[Stage, str]) -> Outputs:
    unfinished = len(plan.missing()) + sum(not (each.is_open or each.winner) for each in plan.searches)
    everything, judged = results.results(plan), quality.quality(plan)
    tables = everything, results.on_main_metric(plan, everything), results.comparisons(plan, everything), judged
    warnings = [*caveats(plan), *quality.concerns(judged)]
    return Outputs(*tables, warnings, failures, unfinished, f"{plan.store.uri}/{plan.folder}", plan.study.note)
