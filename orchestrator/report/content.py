"""The tables and figures of `report.html`."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from orchestrator.analysis import verdicts
from orchestrator.analysis.results import on_main_metric
from orchestrator.analysis.slices import SIZE
from orchestrator.plan import Plan
from orchestrator.report.samples import prepared_pictures
from trainables.metrics.sizes import SIZES

DETAILS = {
    "iou": "IoU",
    "map50_95": "mAP50-95",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "false_positive_rate": "Clear frames flagged",
}
PARTS = {"train": "Training", "val": "Validation", "test": "Test", "dropped": "Dropped"}


def report_content(
    plan: Plan, results: pd.DataFrame, comparisons: pd.DataFrame, details: dict[str, pd.DataFrame]
) -> dict[str, Any]:
    from orchestrator.report import figures  # matplotlib is slow to load

    main, tables = on_main_metric(plan, results), next(iter(plan.catalogues.values())).tables
    counts = pd.DataFrame({name: table["split"].value_counts() for name, table in tables.items()})
    return {
        "metric": verdicts.metric_names(main),
        "comparisons": [row | {"sentence": verdicts.sentence(row)} for row in comparisons.to_dict("records")],
        "differences": figures.differences(comparisons) if len(comparisons) else None,
        "seeds": figures.seeds(main) if len(main) else None,
        "curves": figures.precision_and_recall(details["curves"]) if len(details["curves"]) else None,
        "arms": _by_arm(main, main["test_set"], _with_spread) if len(main) else None,
        "details": {
            test: list(
                _details(own, *(details[name][details[name]["test_set"] == test] for name in ("slices", "confusion")))
            )
            for test, own in results.groupby("test_set", sort=False)
        },
        "kept": _kept(plan),
        "pictures": _pictures(plan),
        "data": counts.reindex(PARTS).fillna(0).astype(int).T.rename(columns=PARTS).rename_axis("Images"),
    }


def _with_spread(values: pd.Series) -> str:
    return f"{values.mean():.3f}" + (f" ± {values.std():.3f}" if len(values) > 1 else "") + f" ({len(values)})"


def _mean(values: pd.Series) -> str:
    return f"{values.mean():.3f}"


def _by_arm(rows: pd.DataFrame, columns: pd.Series, shown: Any, title: str = "Arm") -> pd.DataFrame:
    arms = (rows["setting"] + " " + rows["arm"]).str.strip()
    table = rows["value"].groupby([arms, columns], sort=False).agg(shown).unstack()
    return table.reindex(index=arms.unique(), columns=columns.unique()).rename_axis(title)


def _details(results: pd.DataFrame, slices: pd.DataFrame, confusion: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Of the user's columns only the label is shown, since others may name patients."""
    if len(known := results[results["metric"].isin(DETAILS)]):
        yield _by_arm(known, known["metric"].map(DETAILS), _mean)
    for (metric, column), own in slices[slices["column"].isin([SIZE, "label"])].groupby(
        ["metric", "column"], sort=False
    ):
        own = (
            own.sort_values("slice", key=lambda names: names.map(SIZES.index), kind="stable") if column == SIZE else own
        )
        counts = own.groupby("slice")["count"].transform("mean").round().astype(int).astype(str)
        yield _by_arm(own, own["slice"] + " (" + counts + ")", _mean, f"{str(metric).capitalize()} by {column}")
    if len(confusion):
        pairs = confusion["true"] + " → " + confusion["predicted"]
        yield _by_arm(confusion, pairs, lambda counts: f"{counts.mean():.1f}", "Images, true → predicted")


def _kept(plan: Plan) -> pd.DataFrame:
    rows = [
        (each.name, name, each.teacher.description, n["drawn"], f"{n['kept'] / n['drawn']:.0%}", n["used"])
        for each in plan.selections
        if each.teacher and (record := plan.records.find(each.folder))
        for name, n in record.facts["classes"].items()
    ]
    return pd.DataFrame(rows, columns=["Set", "Class", "Annotator", "Looked at", "Kept", "Used"]).set_index("Set")


def _pictures(plan: Plan) -> dict[str, bytes]:
    """Generators that share a picture show it once."""
    owners = {
        (r.folder, name): (g.name, r) for g in reversed(plan.generators) for r, name in prepared_pictures(plan, g)
    }
    return {owner: record.read(name) for (_, name), (owner, record) in owners.items()}
