"""The report's plots."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from orchestrator.analysis.verdicts import metric_names
from orchestrator.report.exhibits import Figure

COLOURS = {"helps": "#1a7f4b", "hurts": "#b3261e", "undecided": "#5f6b7a"}
STYLE: Any = {
    "text.parse_math": False,  # names are the user's text
    "svg.fonttype": "none",
    "svg.hashsalt": "polyplab",
    "pdf.fonttype": 42,  # journals refuse the default
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
}
WIDTH, MOST_ROWS, MOST_CURVES, PANELS_ACROSS = 7.5, 150, 10, 3


@contextmanager
def _canvas(height: float) -> Iterator[Canvas]:
    with matplotlib.rc_context(STYLE):
        yield Canvas(figsize=(WIDTH, height), layout="constrained")


def _saved(canvas: Canvas, name: str, caption: str) -> Figure:
    svg, pdf = io.BytesIO(), io.BytesIO()
    canvas.savefig(svg, format="svg", metadata={"Date": None})
    canvas.set_layout_engine("none")  # once is enough
    canvas.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    return Figure(name, caption, svg.getvalue(), pdf.getvalue())


@contextmanager
def _panels(table: pd.DataFrame, rows: pd.Series) -> Iterator[tuple[Canvas, list[tuple[Axes, pd.DataFrame]]]]:
    """A panel for each test set, with a line for each distinct label in `rows`, numbered in the column `line`."""
    labels = (table["setting"] + " " + rows).str.strip()
    groups = list(table.assign(label=labels).groupby("test_set", sort=False))
    heights = [min(MOST_ROWS, group["label"].nunique()) + 1 for _, group in groups]
    with _canvas(0.5 + 0.3 * sum(heights) + 0.25 * len(groups)) as canvas:
        column, panels = canvas.subplots(len(groups), sharex=True, squeeze=False, height_ratios=heights)[:, 0], []
        for axes, (test, group) in zip(column, groups, strict=True):
            lines, names = pd.factorize(group["label"])
            names = names[:MOST_ROWS]
            axes.set(title=test, yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.4, -0.6))
            axes.grid(axis="x", color="#e4e7eb")
            axes.set_axisbelow(True)
            axes.spines["left"].set_visible(False)
            axes.tick_params(left=False)
            panels.append((axes, group.assign(line=lines)))
        yield canvas, panels


def forest(comparisons: pd.DataFrame, caption: str) -> Figure:
    with _panels(comparisons, comparisons["arm"] + " − " + comparisons["reference"]) as (canvas, panels):
        for axes, rows in panels:
            colours = list(rows["verdict"].map(COLOURS))
            axes.axvline(0, color="black", linewidth=0.8)
            axes.hlines(rows["line"], 100 * rows["low"], 100 * rows["high"], colours, linewidth=2)
            axes.scatter(100 * rows["difference"], rows["line"], color=colours, zorder=3)
        axes.set_xlabel(f"difference in {metric_names(comparisons)} points")
        return _saved(canvas, "forest", caption)


def seeds(main: pd.DataFrame) -> Figure:
    with _panels(main, main["arm"]) as (canvas, panels):
        for axes, rows in panels:
            means = rows.groupby("line")["value"].mean()
            axes.scatter(rows["value"], rows["line"], color="#2563a8", alpha=0.55, linewidth=0)
            axes.scatter(means, means.index, marker="|", s=220, color="black")
        axes.set_xlabel(metric_names(main))
        return _saved(canvas, "seeds", "A dot for each seed, and a bar at their mean.")


def curves(points: pd.DataFrame, name: str, caption: str, spread: bool = True, **labels: Any) -> Figure:
    """A panel for each test set, in which each `line` is the mean `value` at each `x`."""
    lines, names = pd.factorize(points["line"])
    tests = list(points.assign(line=lines)[lines < MOST_CURVES].groupby("test_set", sort=False))
    rows, columns = -(-len(tests) // PANELS_ACROSS), min(len(tests), PANELS_ACROSS)
    with _canvas(2.8 * rows + 0.6) as canvas:
        drawn: dict[str, Any] = {}
        for position, (test, own) in enumerate(tests, 1):
            axes = canvas.add_subplot(rows, columns, position, title=test, **labels)
            for line, members in own.groupby("line"):
                at = members.groupby("x")["value"].agg(["mean", "std"])
                style: Any = {"yerr": at["std"], "marker": "o", "markersize": 4, "capsize": 3} if spread else {}
                drawn[names[line]] = axes.errorbar(at.index, at["mean"], color=f"C{line}", **style)[0]
        canvas.legend(drawn.values(), drawn, loc="outside lower center", ncols=min(3, len(drawn)), frameon=False)
        return _saved(canvas, name, caption + (f" The first {MOST_CURVES} are shown." * (len(names) > MOST_CURVES)))
