"""`quality.csv`, and what it gives reason to say."""

from collections.abc import Iterator

import pandas as pd

from orchestrator.plan import Assessment, Plan

COLUMNS = ["set", "metric", "value", "real", "images", "features"]
CHECKS = {"agreement": "agreement", "class_probability": "class_agreement"}
COLLAPSED, DISAGREES, TOO_NEAR = 0.5, 0.75, 0.25


def quality(plan: Plan) -> pd.DataFrame:
    """`real` is the same measure on real images."""
    return pd.DataFrame([row for each in plan.assessments.values() for row in _rows(plan, each)], columns=COLUMNS)


def _rows(plan: Plan, assessment: Assessment) -> Iterator[tuple[object, ...]]:
    if not (record := plan.records.find(assessment.quality.folder)):
        return
    values, real = dict(record.facts["set"]), dict(record.facts["real"])
    for role, pair in assessment.checks.items():
        for figures, check in zip((values, real), pair, strict=True) if all(map(plan.is_done, pair)) else ():
            if (figure := plan.records[check.folder].facts["metrics"].get(check.evaluator.agreement)) is not None:
                figures[CHECKS[role]] = figure
    about = record.facts["images"], assessment.quality.sample.lens.features
    yield from ((assessment.name, metric, value, real.get(metric), *about) for metric, value in values.items())


def concerns(table: pd.DataFrame) -> Iterator[str]:
    for name, metric, value, real in table[COLUMNS[:4]].astype({"real": float}).itertuples(index=False):
        if metric.startswith("diversity") and value < COLLAPSED * real:
            whose = f"class {metric.removeprefix('diversity[')[:-1]} of {name}" if "[" in metric else name
            yield f"The samples of {whose} are much alike: they vary {value / real:.0%} as much as real images."
        elif metric == "near_copies" and value > 0:
            yield f"{value:.1%} of the samples of {name} are near copies of real images."
        elif metric == "high_correlation" and value > real + TOO_NEAR:
            yield f"{value:.0%} of {name} correlates above 0.9 with a real image, against {real:.0%} of unseen ones."
        elif metric == "unusually_near" and value > TOO_NEAR:
            yield f"{value:.0%} of the samples of {name} lie unusually near a training image. See cases.html."
        elif metric in CHECKS.values() and value < DISAGREES * real:
            doubt = "a polyp where their annotation says" if metric == "agreement" else "the class that was asked for"
            yield (
                f"The samples of {name} may not show {doubt}: a model that learnt from real images scores "
                f"{value:.2f} on them, and {real:.2f} on real ones."
            )
