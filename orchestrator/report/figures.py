"""The report's plots, as SVG."""

import io
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.analysis.verdicts import metric_names

COLOURS = {"helps": "#1a7f4b", "hurts": "#b3261e", "undecided": "#5f6b7a"}
STYLE: Any = {
    "text.parse_math": False,  # names are the user's text
    "svg.fonttype": "none",
    "svg.hashsalt": "polyplab",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "ytick.left": False,
}
MOST_ROWS, MOST_CURVES, PANELS_ACROSS = 150, 10, 3


def _panels(table: pd.DataFrame, rows: pd.Series) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each test set, with a line for each distinct label in `rows`, numbered in the column `line`."""
    labels = (table["setting"] + " " + rows).str.strip()
    groups = list(table.assign(label=labels).groupby("test_set", sort=False))
    heights = [min(MOST_ROWS, group["label"].nunique()) + 1 for _, group in groups]
    figure = Figure(figsize=(7.5, 0.5 + 0.3 * sum(heights) + 0.25 * len(groups)), layout="constrained")
    column = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    panels = []
    for axes, (test, group) in zip(column, groups, strict=True):
        lines, names = pd.factorize(group["label"])
        names = names[:MOST_ROWS]
        axes.set(title=test, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
        axes.grid(axis="x", color="#e4e7eb")
        axes.set_axisbelow(True)
        panels.append((axes, group.assign(line=lines)))
    return figure, panels


def _svg(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return buffer.getvalue()


def differences(comparisons: pd.DataFrame) -> bytes:
    with matplotlib.rc_context(STYLE):
        figure, panels = _panels(comparisons, comparisons["arm"] + " − " + comparisons["reference"])
        for axes, rows in panels:
            colours = list(rows["verdict"].map(COLOURS))
            axes.axvline(0, color="black", linewidth=0.8)
            axes.hlines(rows["line"], 100 * rows["low"], 100 * rows["high"], colours, linewidth=2)
            axes.scatter(100 * rows["difference"], rows["line"], color=colours, zorder=3)
        axes.set_xlabel(f"difference in {metric_names(comparisons)} points")
        return _svg(figure)


def seeds(results: pd.DataFrame) -> bytes:
    """For the results on the main metric."""
    with matplotlib.rc_context(STYLE):
        figure, panels = _panels(results, results["arm"])
        for axes, rows in panels:
            means = rows.groupby("line")["value"].mean()
            axes.scatter(rows["value"], rows["line"], color="#2563a8", alpha=0.55, linewidth=0)
            axes.scatter(means, means.index, marker="|", s=220, color="black")
        axes.set_xlabel(metric_names(results))
        return _svg(figure)


def precision_and_recall(curves: pd.DataFrame) -> bytes:
    """A panel for each test set, with each arm's mean over its seeds."""
    lines, names = pd.factorize((curves["setting"] + " " + curves["arm"]).str.strip())
    tests = list(curves.assign(line=lines)[lines < MOST_CURVES].groupby("test_set", sort=False))
    rows, columns = -(-len(tests) // PANELS_ACROSS), min(len(tests), PANELS_ACROSS)
    with matplotlib.rc_context(STYLE | {"axes.spines.left": True, "ytick.left": True}):
        figure, drawn = Figure(figsize=(7.5, 2.8 * rows + 0.6), layout="constrained"), {}
        for position, (test, own) in enumerate(tests, 1):
            axes = figure.add_subplot(rows, columns, position, title=test, xlabel="recall", ylabel="precision")
            axes.set(xlim=(0, 1), ylim=(0, 1.02))
            for line, points in own.groupby("line"):
                drawn[names[line]] = axes.plot(points.groupby("recall")["precision"].mean(), color=f"C{line}")[0]
        figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=min(4, len(drawn)), frameon=False)
        return _svg(figure)
