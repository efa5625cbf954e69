"""Results, as the terminal shows them."""

from collections import Counter, defaultdict
from typing import Any

import pandas as pd
from rich import filesize
from rich.table import Table
from rich.text import Text

from orchestrator.analysis.outcome import Outputs
from orchestrator.analysis.verdicts import metric_names, sentence
from orchestrator.api import Written
from orchestrator.cli.terminal import console
from orchestrator.collecting import Garbage
from orchestrator.datasets.problems import examples
from orchestrator.status import StageStatus

STYLES = {"helps": "green", "hurts": "red", "undecided": "yellow", "failed": "red", "running": "cyan"}
HEADLINES = ("fid", "precision", "recall", "agreement", "class_agreement")
MOST_ROWS = 12


def _table(*columns: str) -> Table:
    return Table(*columns, box=None, pad_edge=False)


def _in_order(kinds: list[str]) -> list[str]:
    """By their last stage, so that each kind follows those that feed it."""
    return list(dict.fromkeys(reversed(kinds)))[::-1]


def _warnings(warnings: list[str]) -> None:
    for warning in warnings:
        console().print(Text.assemble(("note: ", "yellow"), warning))


def plan(described: dict[str, Any]) -> None:
    table = _table("stage", "stored", "to run", "")
    for kind in _in_order([stage["kind"] for stage in described["stages"]]):
        stages = [stage for stage in described["stages"] if stage["kind"] == kind]
        missing = [stage["name"] for stage in stages if not stage["done"]]
        names = ", ".join(missing[:3]) + (", …" if len(missing) > 3 else "")
        table.add_row(kind, str(len(stages) - len(missing)), str(len(missing)), Text(names))
    console().print(table, soft_wrap=False)
    _warnings(described["warnings"])


def status(stages: list[StageStatus]) -> None:
    table = _table("stage", "done", "")
    for kind in _in_order([stage.kind for stage in stages]):
        states = Counter(stage.state for stage in stages if stage.kind == kind)
        others = ", ".join(f"{count} {state}" for state, count in states.items() if state != "done")
        table.add_row(kind, f"{states['done']}/{states.total()}", others)
    console().print(table)
    for stage in [stage for stage in stages if stage.state not in ("done", "waiting")][:MOST_ROWS]:
        detail = stage.error or f"step {stage.step} of {stage.steps}"
        console().print(
            Text.assemble((stage.state, STYLES.get(stage.state, "")), f" {stage.kind} {stage.name}: {detail}")
        )


def outputs(shown: Outputs) -> None:
    _warnings(shown.caveats)
    if len(quality := shown.quality[shown.quality["metric"].isin(HEADLINES)]):
        table = _table("quality (real images')", *(metrics := quality["metric"].unique()))
        for name, own in quality.set_index("metric").groupby("set", sort=False):
            figures = own[["value", "real"]].reindex(metrics).to_numpy(float)
            table.add_row(Text(str(name)), *("" if pd.isna(v) else f"{v:.3g} ({real:.3g})" for v, real in figures))
        console().print("", table, soft_wrap=False)
    if len(main := shown.main_results):
        means = main.pivot_table("value", ["setting", "arm"], "test_set", sort=False)
        table = _table(f"mean {metric_names(main)}", *means.columns)
        for names, values in zip(means.index, means.to_numpy(), strict=True):
            table.add_row(Text(" ".join(names).strip()), *(f"{value:.3f}" for value in values))
        console().print("", table, "", soft_wrap=False)
    for row in shown.comparisons.to_dict("records"):
        console().print(Text.assemble((f"{row['verdict']:<10}", STYLES[row["verdict"]]), sentence(row)))
    for stage, reason in shown.failures.items():
        console().print(Text.assemble(("failed    ", "red"), f"{stage.kind} {stage.name}: {reason}"))
    if shown.unfinished:
        console().print(f"{shown.unfinished} stage(s) are not finished. `polyplab run` goes on from here.")
    if shown.note:
        console().print(f"\n{shown.note}")
    console().print(f"\nReport: {shown.folder}/report.html")


def inspection(found: dict[str, Any]) -> None:
    def show(value: Any) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{name} {show(each)}" for name, each in value.items()) or "none"
        return (
            {tuple: "×", list: ", "}[type(value)].join(map(str, value))
            if isinstance(value, tuple | list)
            else str(value)
        )

    for name, value in found.items():
        if name not in ("warnings", "duplicate_ids"):
            console().print(f"{name.replace('_', ' '):<15}{show(value)}")
    copies = [f"these show one frame: {', '.join(ids)}" for ids in found["duplicate_ids"]]
    more = [f"--json lists {len(copies) - MOST_ROWS} more such sets."] if len(copies) > MOST_ROWS else []
    _warnings(found["warnings"] + copies[:MOST_ROWS] + more)


def metrics(values: dict[str, float]) -> None:
    table = _table("metric", "value")
    for name, value in values.items():
        table.add_row(Text(name), f"{value:.4f}".removesuffix(".0000" if value > 1 else ""))
    console().print(table)


def garbage(found: Garbage, delete: bool) -> None:
    table, by_kind = _table("stage", "count", "size", ""), defaultdict(list)
    for folder, described in found.stages.items():
        by_kind[folder.partition("/")[0]].append(described)
    for kind, own in by_kind.items():
        names = examples(dict.fromkeys(name for name, _ in own if name), MOST_ROWS)
        table.add_row(kind, str(len(own)), filesize.decimal(sum(size for _, size in own)), Text(names))
    console().print(*[table] * bool(by_kind), soft_wrap=False)
    total = filesize.decimal(sum(size for _, size in found.stages.values()))
    if found.running:
        console().print(f"Nothing is removed while a study is running: {', '.join(found.running)}.")
    elif not found.stages:
        console().print("There is nothing to remove.")
    else:
        console().print(f"Removed {total}." if delete else f"`polyplab gc --delete` would remove these {total}.")


def readers(scores: pd.DataFrame) -> None:
    table = _table("reader", "measure", "value", "95% interval", "images")
    for reader, measure, value, low, high, count in scores.itertuples(index=False):
        interval = "" if pd.isna(low) else f"{low:.3f} to {high:.3f}"
        table.add_row(Text(reader), measure, "undefined" if pd.isna(value) else f"{value:.3f}", interval, str(count))
    console().print(table)


def written(result: Written, folder: object, kind: str = "images") -> None:
    left_out = (
        f" {result.left_out} were left out as near copies of real images, or unusable." if result.left_out else ""
    )
    console().print(f"Wrote {result.images} {kind} to {folder}.{left_out}")
