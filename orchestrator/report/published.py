"""A paper's figures beside the study's own."""

from collections.abc import Iterator

import pandas as pd

from orchestrator.analysis.outcome import Outputs
from orchestrator.analysis.verdicts import METRIC_NAMES
from orchestrator.plan import Plan
from orchestrator.report.exhibits import Table, number, table
from orchestrator.stages.likeness import THUMBNAIL
from search_spaces.schema import Published
from trainables.quality.settings import ORIGINAL

GAIN = "relative_gain"
"""In percent, over the arm's first reference."""
NEED_THE_ORIGINAL = ("fid", "kid", "inception_score")
CAPTION = (
    "Published figures, as the study file quotes them, beside this study's means. Data, splits and models differ, "
    "so they are context and no target."
)


def _where(rows: pd.DataFrame, wanted: dict[str, str | None]) -> pd.DataFrame:
    return rows[(rows[list(wanted)] == pd.Series(wanted)).all(axis=1)]


def _own(plan: Plan, outputs: Outputs, quoted: Published, name: str) -> str:
    place = {"setting": quoted.setting, "arm": name, "test_set": quoted.test_set}
    if quoted.metric == GAIN:
        return number(100 * _where(outputs.comparisons, place)["relative"][:1].mean(), 2)
    if quoted.test_set:
        return number(_where(outputs.results, place | {"metric": quoted.metric})["value"].mean())
    sets = [each.name for each in plan.assessments.values() if (quoted.setting, name) in each.serves]
    rows = outputs.quality[outputs.quality["set"].isin(sets) & (outputs.quality["metric"] == quoted.metric)]
    if rows.empty:
        return ""
    features, size = rows["features"].iloc[0], f"at {THUMBNAIL} px" if "correlation" in quoted.metric else ""
    if quoted.metric in NEED_THE_ORIGINAL and features.lower() != ORIGINAL:
        return f"{number(rows['value'].mean())} (features: {features}), not comparable"
    return f"{number(rows['value'].mean())} ({size or 'n = ' + str(rows['images'].iloc[0])})"


def published(plan: Plan, outputs: Outputs) -> Iterator[Table]:
    rows = [
        (
            q.note,
            q.setting,
            name,
            q.test_set,
            METRIC_NAMES.get(q.metric, q.metric),
            f"{value:g}".replace("-", "−"),
            _own(plan, outputs, q, name) or "none",
        )
        for q in plan.study.published
        for name, value in q.values.items()
    ]
    if rows:
        cells = pd.DataFrame(rows, columns=["From", "Setting", "Arm or set", "Test set", "Metric", "Published", "Here"])
        yield table("published", CAPTION, dict(cells.iloc[:, :5].items()), dict(cells.iloc[:, 5:].items()))
