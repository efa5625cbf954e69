"""The one evaluator of masks: per image, at the true mask's own size, at a threshold of 0.5.

A record holds pixel counts, from which every metric follows.
"""

from typing import Any

import cv2
import numpy as np

THRESHOLD = 0.5


def at_size(probabilities: np.ndarray, width_and_height: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(probabilities, width_and_height, interpolation=cv2.INTER_LINEAR) > THRESHOLD


def count_pixels(probabilities: np.ndarray, truth: np.ndarray) -> dict[str, int]:
    predicted = at_size(probabilities, truth.shape[::-1])
    masks = {"overlap": predicted & (truth > 0), "predicted": predicted, "true": truth}
    return {name: int(np.count_nonzero(mask)) for name, mask in masks.items()} | {"pixels": truth.size}


def _share(part: Any, whole: Any) -> Any:
    """part / whole, where nothing out of nothing is 1. For numbers, arrays and tensors alike."""
    return (part + (whole == 0)) / (whole + (whole == 0))


def dice(overlap: Any, predicted: Any, true: Any) -> Any:
    return _share(2 * overlap, predicted + true)


def per_image(records: Any) -> dict[str, np.ndarray]:
    """Each metric for each image of a table of records. NaN marks images to which it does not apply."""
    overlap, predicted, true = (np.asarray(records[name]) for name in ("overlap", "predicted", "true"))
    has_polyp = true > 0
    metrics = {
        "dice": dice(overlap, predicted, true),
        "iou": _share(overlap, predicted + true - overlap),
        "precision": np.where(has_polyp, overlap / np.maximum(predicted, 1), np.nan),
        "recall": np.where(has_polyp, _share(overlap, true), np.nan),
    }
    if not has_polyp.all():
        metrics["dice_polyp_frames"] = np.where(has_polyp, metrics["dice"], np.nan)
        metrics["false_positive_rate"] = np.where(has_polyp, np.nan, predicted > 0)
    return metrics


def summarise(records: Any) -> dict[str, float]:
    applicable = {name: values[~np.isnan(values)] for name, values in per_image(records).items()}
    means = {name: float(values.mean()) for name, values in applicable.items() if len(values)}
    if "false_positive_rate" in applicable:
        means["negative_frames"] = len(applicable["false_positive_rate"])
    return means
