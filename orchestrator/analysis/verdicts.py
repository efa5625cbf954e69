"""A comparison in plain words."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

METRIC_NAMES = {
    "dice": "Dice",
    "iou": "IoU",
    "map50": "mAP50",
    "map50_95": "mAP50-95",
    "auc": "AUC",
    "f1": "F1",
    "average_precision": "Average precision",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "false_positive_rate": "Clear frames flagged",
    "fid": "FID",
    "inception_score": "IS",
}


def metric_names(table: pd.DataFrame) -> str:
    """Usually one. A grid on the task's model can bring two."""
    return " or ".join(METRIC_NAMES.get(metric, metric) for metric in table["metric"].unique())


def points(value: float) -> str:
    return f"{100 * value:+.1f}".replace("-", "−")


def sentence(comparison: Mapping[Any, Any]) -> str:
    arm, reference, test = comparison["arm"], comparison["reference"], comparison["test_set"]
    where = f"On {test}" + (f" with {comparison['setting']}" if comparison["setting"] else "")
    change = f"{points(comparison['difference'])} {METRIC_NAMES.get(comparison['metric'], comparison['metric'])} points"
    if math.isnan(comparison["low"]):
        needs = "two seeds, and two test groups for each class of image or lesion"
        return f"{where}, {arm} against {reference}: {change}. An interval needs {needs}."
    if comparison["low"] == comparison["high"] == 0:
        return f"{where}, {arm} and {reference} score exactly the same. Check that they differ, and that both learn."
    interval = f"{change} ({points(comparison['low'])} to {points(comparison['high'])})"
    if comparison["verdict"] == "undecided":
        return (
            f"{where}, {arm} cannot be told from {reference}: {interval}. "
            f"This study could have found a difference of {100 * comparison['detectable']:.1f} points or more."
        )
    return (
        f"{where}, {arm} is {'better' if comparison['verdict'] == 'helps' else 'worse'} than {reference}: {interval}."
    )


def ranking(quality: pd.DataFrame) -> str:
    """For a study that has only synthetic sets to compare. Equal floors mean equal real images and an equal n."""
    if not len(rows := quality[quality["metric"] == "fid"].sort_values("value")):
        return ""
    if rows["real"].nunique() > 1:
        return "The sets' FIDs are at different n, or against different real images, so they cannot be ranked."
    sets, first = ", ".join(f"{name} {value:.1f}" for name, value in rows[["set", "value"]].values), rows.iloc[0]
    return (
        f"By FID (n = {first['images']}, features: {first['features']}), the sets rank: {sets}. Real images get "
        f"{first['real']:.1f}. That has no interval, and does not say whether a set would help a model."
    )
