"""What went into a study: its data, what each set descends from, and what it cost."""

from collections import defaultdict
from collections.abc import Iterator

import pandas as pd

from infra.records import Record
from orchestrator.plan import Plan
from orchestrator.report.exhibits import Table, number, table

PARTS = {"train": "Training", "val": "Validation", "test": "Test", "dropped": "Dropped"}


def provenance(plan: Plan) -> Iterator[Table]:
    yield _data(plan)
    yield from (each for each in (_lineage(plan), _compute(plan)) if len(each.cells))


def _data(plan: Plan) -> Table:
    tables = plan.first_catalogue.tables
    counts = {head: [(rows["split"] == part).sum() for rows in tables.values()] for part, head in PARTS.items()}
    groups = [rows["unit"][rows["split"] == "test"].nunique() for rows in tables.values()]
    scope = " of the first setting and fold" if len(plan.catalogues) > 1 else ""
    caption = f"Images{scope}. splits.csv lists each, and why any was dropped."
    return table("data", caption, {"Data set": list(tables)}, counts | {"Test groups": groups})


def _lineage(plan: Plan) -> Table:
    rows = [
        (
            stream.name,
            " from ".join(f"{each.name} ({each.model.model})" for each in stream.generator.lineage),
            ", ".join(f"{each.train.name} ({each.train.count})" for each in stream.generator.lineage),
            stream.masks and f"{stream.masks.name} ({stream.masks.count})",
            stream.generator.key[:12],
        )
        for stream in plan.streams.values()
    ]
    cells = pd.DataFrame(rows, columns=["Set", "Generator", "Learnt from", "Painted on", "Key"])
    caption = "The real images behind each set. The generator's manifest is under generator/<key> in the store."
    return table("lineage", caption, dict(cells.items()), {})


def _compute(plan: Plan) -> Table:
    owners = {each.key: f"generator {each.name}" for each in plan.generators}  # an arm may have its name
    for cell in reversed(plan.cells):
        owners |= {each.key: cell.setting.named(cell.arm.name) for each in cell.trial.phases}
    spent: dict[str, list[Record]] = defaultdict(list)
    for stage in sorted(plan.stages(), key=lambda stage: stage.key not in owners):
        if record := plan.records.find(stage.folder):
            spent[owners.get(stage.key, "other trials" if stage.kind == "trial" else "all else")].append(record)
    rows = [(name, *_cost(records)) for name, records in spent.items()]
    cells = pd.DataFrame(rows, columns=["Work", "Device", "Stages", "Parameters", "Steps", "Worker minutes"])
    caption = (
        "Size and cost of what has finished, also where an earlier study paid for it. A resumed training counts from "
        "its last start. Parameters are those kept for use, without a discriminator."
    )
    return table("compute", caption, dict(cells.iloc[:, :2].items()), dict(cells.iloc[:, 2:].items()))


def _cost(records: list[Record]) -> tuple[object, ...]:
    facts = pd.DataFrame([each.facts for each in records]).reindex(
        columns=["device", "parameters", "steps", "seconds", "workers"]
    )
    sizes = [f"{figure:,.0f}" if figure > 0 else "" for figure in (facts["parameters"].max(), facts["steps"].sum())]
    minutes = (facts["seconds"] * facts["workers"].fillna(1)).sum() / 60
    return ", ".join(facts["device"].dropna().unique()), len(records), *sizes, number(minutes, 1)
