"""The report's tables and figures on the arms."""

from collections.abc import Callable, Iterator
from typing import get_args

import pandas as pd

from orchestrator.analysis import trends
from orchestrator.analysis.verdicts import METRIC_NAMES, metric_names
from orchestrator.evaluators.slices import SIZE
from orchestrator.plan import Plan
from orchestrator.report import figures
from orchestrator.report.exhibits import Exhibit, Table, number, p_value, table
from trainables.metrics.sizes import SIZES
from trainables.tasks.settings import Degradation

OTHER_METRICS = ("iou", "map50_95", "average_precision", "accuracy", "precision", "recall", "f1", "false_positive_rate")
SHAREABLE_COLUMNS = (SIZE, "label", "centre", "center", "site", "hospital")
"""The user's other columns may name patients."""
SPREAD = "Mean ± standard deviation over seeds"


def _points(values: pd.Series) -> pd.Series:
    return values.map(lambda value: number(100 * value, 1, "+"))


def _interval(low: pd.Series, high: pd.Series) -> pd.Series:
    return ("[" + _points(low) + ", " + _points(high) + "]").where(low.notna())


def _with_spread(values: pd.Series) -> str:
    return number(values.mean()) + (f" ± {number(values.std())}" if len(values) > 1 else "") + f" ({len(values)})"


def _mean(values: pd.Series) -> str:
    return number(values.mean())


def _by_arm(name: str, caption: str, rows: pd.DataFrame, columns: pd.Series, shown: Callable = _mean) -> Table:
    arms = [rows["setting"], rows["arm"]]
    cells = rows["value"].groupby([*arms, columns.rename("column")], sort=False).agg(shown).unstack()
    cells = cells.reindex(index=pd.MultiIndex.from_arrays(arms).unique(), columns=columns.unique())
    labels = {level.capitalize(): cells.index.get_level_values(level) for level in ("setting", "arm")}
    return table(name, caption, labels, {str(column): cells[column].to_numpy() for column in cells})


def _pairs(comparisons: pd.DataFrame) -> dict[str, pd.Series]:
    heads = {"setting": "Setting", "arm": "Arm", "reference": "Against", "test_set": "Test set"}
    return {head: comparisons[column] for column, head in heads.items() if column in comparisons}


def verdicts(rows: pd.DataFrame) -> Iterator[Exhibit]:
    if rows.empty:
        return
    caption = (
        f"Differences in {metric_names(rows)} points, paired by seed. The intervals cover the choice of seeds and of "
        "test groups, and hold together with 95% confidence (Bonferroni). A verdict needs its interval to exclude zero."
    )
    yield figures.forest(rows, caption)
    shown = {"Difference": _points(rows["difference"]), "Interval": _interval(rows["low"], rows["high"])}
    shown |= {"Gain, %": _points(rows["relative"]), "Adjusted p": rows["p_adjusted"].map(p_value)}
    caption = f"Paired differences in {metric_names(rows)} points, with 95% intervals that hold together (Bonferroni)."
    yield table("comparisons", caption, _pairs(rows), shown | {"Verdict": rows["verdict"]})


def overview(plan: Plan, main: pd.DataFrame, comparisons: pd.DataFrame) -> Iterator[Exhibit]:
    if main.empty:
        return
    metric = metric_names(main)
    yield _by_arm("scores", f"{metric}. {SPREAD} (their number).", main, main["test_set"], _with_spread)
    yield figures.seeds(main)
    if len(points := trends.over_ratio(plan, main)):
        yield figures.curves(points, "ratio", f"{SPREAD}.", xlabel="added ÷ real images", ylabel=metric)
    if len(points := trends.over_fraction(plan, main)):
        yield figures.curves(points, "train-fraction", f"{SPREAD}.", xlabel="real training images", ylabel=metric)
    if len(gains := trends.mean_gains(comparisons)):
        shown = {"Mean": _points(gains["mean"]), "Least": _points(gains["min"]), "Most": _points(gains["max"])}
        caption = f"Relative gain in {metric}, in percent, over settings and test sets. It has no interval."
        yield table("gains", caption, _pairs(gains), shown | {"Of": gains["count"]})
    if len(gaps := trends.gaps(plan, main)):
        shown = {name.capitalize(): gaps[name].map(number) for name in ("internal", "external")}
        shown |= {
            "Gap, points": _points(gaps["gap"]),
            "Gap, %": _points(gaps["gap"] / gaps["internal"].where(lambda x: x > 0)),
        }
        caption = f"Mean {metric} on the arm's own data, and on test sets that no model has learnt from."
        yield table("gap", caption, _pairs(gaps), shown)


def classical(rows: pd.DataFrame) -> Iterator[Table]:
    if not len(rows := rows[rows["seeds"] > 1]):
        return
    shown = {"W": rows["wilcoxon_w"].map("{:g}".format), "p": rows["wilcoxon_p"].map(p_value)}
    shown |= {"Adjusted p": rows["wilcoxon_p_adjusted"].map(p_value)}
    shown |= {"r": rows["rank_biserial"].map(lambda r: number(r, 2, "+"))}
    shown |= {"Bootstrap": _interval(rows["bootstrap_low"], rows["bootstrap_high"])}
    caption = (
        "Exact two-sided Wilcoxon signed-rank test over seeds, with Bonferroni's correction; rank-biserial r; and an "
        "uncorrected 95% percentile bootstrap interval in points, which is too narrow with few seeds."
    )
    yield table("wilcoxon", caption, _pairs(rows), shown)
    shown = {"ANOVA F": rows["anova_f"].map(lambda f: number(f, 2)), "ANOVA p": rows["anova_p"].map(p_value)}
    caption = "One-way ANOVA over all arms, and Tukey's test for the pair. Both ignore the pairing by seed."
    yield table("anova", caption, _pairs(rows), shown | {"Tukey p": rows["tukey_p"].map(p_value)})


def searches(rows: pd.DataFrame) -> Iterator[Table]:
    if len(rows):
        labels = _pairs(rows) | ({"Fold": rows["fold"]} if rows["fold"].any() else {}) | {"Values": rows["values"]}
        shown = {"Round": rows["round"], "Score": rows["score"].map(number), "Outcome": rows["outcome"]}
        caption = (
            "Candidates, on validation images and a seed that is none of the study's. A winner's score flatters it."
        )
        yield table("search", caption, labels, shown)


def in_detail(results: pd.DataFrame, details: dict[str, pd.DataFrame]) -> Iterator[Exhibit]:
    slices, confusion, curves = (details[name] for name in ("slices", "confusion", "curves"))
    for place, (test, own) in enumerate(results.groupby("test_set", sort=False), 1):
        if len(known := own[own["metric"].isin(OTHER_METRICS)]):
            yield _by_arm(
                f"test-{place}-metrics", f"Other metrics on {test}.", known, known["metric"].map(METRIC_NAMES)
            )
        parts = own["metric"].str.rpartition("_")
        if (is_degraded := parts[2].isin(get_args(Degradation))).any():
            rows = own[is_degraded | own["metric"].isin(parts[0][is_degraded])]
            caption = f"{metric_names(rows[~is_degraded[rows.index]])} on {test}, and on degraded copies of its images."
            yield _by_arm(f"test-{place}-degraded", caption, rows, parts[2].where(is_degraded, "clean")[rows.index])
        yield from sliced(
            slices[(slices["test_set"] == test) & slices["column"].isin(SHAREABLE_COLUMNS)], f"test-{place}"
        )
        if len(counts := confusion[confusion["test_set"] == test]):
            pairs, caption = counts["true"] + " → " + counts["predicted"], f"Images of {test}, true → predicted."
            yield _by_arm(f"test-{place}-confusion", caption, counts, pairs, lambda each: number(each.mean(), 1))
    if len(curves):
        points = curves.assign(line=(curves["setting"] + " " + curves["arm"]).str.strip())
        points = points.rename(columns={"recall": "x", "precision": "value"})
        axes = {"xlabel": "recall", "ylabel": "precision", "xlim": (0, 1), "ylim": (0, 1.02)}
        yield figures.curves(points, "precision-recall", "At an IoU of 0.5, as a mean over seeds.", False, **axes)


def sliced(slices: pd.DataFrame, prefix: str) -> Iterator[Table]:
    for (test, metric, column), own in slices.groupby(["test_set", "metric", "column"], sort=False):
        if column == SIZE:
            own = own.sort_values("slice", key=lambda names: names.map(SIZES.index), kind="stable")
        counts = own.groupby("slice")["count"].transform("mean").round().astype(int).astype(str)
        caption = f"{METRIC_NAMES[str(metric)]} on {test} by {column}, with the number of images or lesions."
        name = f"{prefix}-{metric}-by-{str(column).replace(' ', '-')}"
        yield _by_arm(name, caption, own, own["slice"] + " (" + counts + ")")
