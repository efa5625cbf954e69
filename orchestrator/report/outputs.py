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
from orchestrator.analysis import results, verdicts
from orchestrator.analysis.caveats import caveats
from orchestrator.datasets.problems import without_names
from orchestrator.datasets.sheets import sample_sheet
from orchestrator.datasets.tables import to_csv
from orchestrator.plan import Plan
from orchestrator.report import samples
from orchestrator.stages.stage import Stage


@dataclass(frozen=True)
class Outputs:
    """What a study has shown so far."""

    results: pd.DataFrame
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
    tables = results.results(plan), results.comparisons(plan)
    return Outputs(*tables, caveats(plan), failures, unfinished, f"{plan.store.uri}/{plan.folder}", plan.study.note)


def write_outputs(plan: Plan, outputs: Outputs) -> None:
    shown = samples.samples(plan)
    for each in shown:
        if not each.is_private:
            outputs.sheets[each.stream.key] = f"{plan.folder}/samples/{each.stream.key[:8]}.png"
            plan.store.write(outputs.sheets[each.stream.key], each.sheet)
    files = {
        "results.csv": to_csv(outputs.results),
        "comparisons.csv": to_csv(outputs.comparisons),
        "report.html": _page(
            "report.html", plan=plan, outputs=outputs, samples=shown, **_report_content(plan, outputs)
        ),
    }
    for name, content in files.items():
        plan.store.write(f"{plan.folder}/{name}", content)
        outputs.shareable[f"{plan.folder}/{name}"] = digest(content)

    parts = {stream.masks.key: stream.masks for stream in plan.streams.values()}.values()
    listings = {part.name: shards.read_listing(plan.records[part.folder])[: samples.SHOWN] for part in parts}
    real = {name: sample_sheet(shards.read_rows(plan.store, listing)) for name, listing in listings.items()}
    plan.store.write(f"{plan.folder}/cases.html", _page("cases.html", plan=plan, real=real, samples=shown))


def _report_content(plan: Plan, outputs: Outputs) -> dict[str, Any]:
    from orchestrator.report import figures  # matplotlib is slow to load

    metric = plan.cells[0].arm.task.main_metric if plan.cells else ""
    main = outputs.results[outputs.results["metric"] == metric]
    summary = main.groupby(["setting", "arm", "test_set"], sort=False)["value"].agg(["mean", "std", "count"])
    tables = next(iter(plan.catalogues.values())).tables
    return {
        "metric": verdicts.METRIC_NAMES.get(metric),
        "comparisons": [row | {"sentence": verdicts.sentence(row)} for row in outputs.comparisons.to_dict("records")],
        "caveats": list(map(without_names, outputs.caveats)),
        # Other errors may quote paths and addresses.
        "failures": {s: why if why.startswith("ModelError") else "see run.log" for s, why in outputs.failures.items()},
        "differences": figures.differences(outputs.comparisons) if len(outputs.comparisons) else None,
        "seeds": figures.seeds(main) if len(main) else None,
        "tests": list(main["test_set"].unique()),
        "arms": {
            arm: rows.droplevel([0, 1]).to_dict("index") for arm, rows in summary.groupby(level=[0, 1], sort=False)
        },
        "data": {name: table["split"].value_counts().to_dict() for name, table in tables.items()},
    }


def _page(template: str, **content: Any) -> bytes:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.filters["inline"] = lambda data, kind: f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    return environment.get_template(template).render(content, version=version("polyplab")).encode()
