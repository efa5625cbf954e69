"""Writing a study's folder."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from ruamel.yaml import YAML

from infra import shards
from infra.records import digest
from orchestrator.analysis import results, slices
from orchestrator.analysis.caveats import caveats
from orchestrator.datasets.problems import without_names
from orchestrator.datasets.sheets import sample_sheet
from orchestrator.datasets.tables import to_csv
from orchestrator.plan import Plan
from orchestrator.report import samples
from orchestrator.report.content import report_content
from orchestrator.stages.stage import Stage


@dataclass(frozen=True)
class Outputs:
    """What a study has shown so far."""

    results: pd.DataFrame
    main_results: pd.DataFrame
    """Those on the task's main metric."""
    comparisons: pd.DataFrame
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
    """The paths of the files that hold no patient's image or id, each with a digest."""


def write_design(plan: Plan) -> None:
    """What is known before any training."""
    text = io.BytesIO()
    YAML().dump(plan.study.resolved, text)
    plan.store.write(f"{plan.folder}/study.yaml", text.getvalue())
    plan.store.write(f"{plan.folder}/splits.csv", to_csv(results.splits(plan)))


def gather(plan: Plan, failures: Mapping[Stage, str]) -> Outputs:
    unfinished = sum(not plan.is_done(stage) for stage in plan.stages())
    everything = results.results(plan)
    tables = everything, results.on_main_metric(plan, everything), results.comparisons(plan)
    return Outputs(*tables, caveats(plan), failures, unfinished, f"{plan.store.uri}/{plan.folder}", plan.study.note)


def write_outputs(plan: Plan, outputs: Outputs) -> None:
    shown, details = samples.samples(plan), slices.details(plan)
    for each in shown:
        if not each.is_private:
            outputs.sheets[each.stage.key] = f"{plan.folder}/samples/{each.stage.key[:8]}.png"
            plan.store.write(outputs.sheets[each.stage.key], each.sheet)
    content = report_content(plan, outputs.results, outputs.comparisons, details) | {
        "caveats": list(map(without_names, outputs.caveats)),
        # Other errors may quote paths and addresses.
        "failures": {s: why if why.startswith("ModelError") else "see run.log" for s, why in outputs.failures.items()},
    }
    files = {
        "results.csv": to_csv(outputs.results),
        "comparisons.csv": to_csv(outputs.comparisons),
        "report.html": _page("report.html", plan=plan, samples=shown, outputs=outputs, **content),
    } | {f"{name}.csv": to_csv(details[name]) for name in ("curves", "confusion") if len(details[name])}
    for name, file in files.items():
        plan.store.write(f"{plan.folder}/{name}", file)
        outputs.shareable[f"{plan.folder}/{name}"] = digest(file)

    plan.store.write(f"{plan.folder}/slices.csv", to_csv(details["slices"]))  # private: it quotes the user's columns
    parts = {part.key: part for stream in plan.streams.values() for part in stream.real_parts}.values()
    listings = {part.name: shards.read_listing(plan.records[part.folder])[: samples.SHOWN] for part in parts}
    real = {name: sample_sheet([shards.read_rows(plan.store, listing)]) for name, listing in listings.items()}
    plan.store.write(f"{plan.folder}/cases.html", _page("cases.html", plan=plan, real=real, samples=shown))


def _page(template: str, **content: Any) -> bytes:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["inline"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return environment.get_template(template).render(content, version=version("polyplab")).encode()
