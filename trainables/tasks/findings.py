"""What a trained model finds in an image, and how far that can be trusted. It looks twice: as it is, and mirrored."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from trainables.examples import Boxes, Examples
from trainables.metrics.boxes import Detections, agreement, overlaps
from trainables.metrics.masks import THRESHOLD

if TYPE_CHECKING:
    import torch

    from trainables.tasks.settings import Task

SAME_LESION = 0.3
"""Two boxes with a higher IoU are two guesses at one lesion."""


class Finding(NamedTuple):
    answer: np.ndarray | Boxes | str
    """A map of probabilities, boxes, or a class."""
    confidence: float
    consistency: float
    """The IoU between the two looks, or whether they name one class."""
    is_clear: bool
    """Whether both looks found nothing."""


def in_both_views(
    task: Task, weights: bytes, examples: Examples, device: torch.device
) -> tuple[Iterator[Any], Iterator[Any]]:
    plain, mirrored = Examples(examples.images), Examples(examples.images[:, :, ::-1])
    return task.predict(weights, plain, device), task.predict(weights, mirrored, device)


def of_masks(plain: np.ndarray, mirrored: np.ndarray) -> Finding:
    """Confidence is the mean probability inside the mask."""
    looks = np.stack([plain, mirrored[:, ::-1]])
    mean, either, both = looks.mean(0), (looks > THRESHOLD).any(0).sum(), (looks > THRESHOLD).all(0).sum()
    confidence = float(mean[mean > THRESHOLD].mean()) if both else 0.0
    return Finding(mean, confidence, float(both / (either or 1)), not either)


def of_boxes(plain: Detections, mirrored: Detections, threshold: float) -> Finding:
    """Both are judged by the weakest box, so that no doubtful lesion is left in or out."""
    first, second = plain.above(threshold), mirrored.above(threshold)
    boxes = Boxes(first.corners, first.classes)
    is_doubled = (np.triu(overlaps(first.corners, first.corners), 1) > SAME_LESION).any()
    if is_doubled or not len(first.scores) or not len(second.scores):
        return Finding(boxes, 0.0, 0.0, not len(first.scores) + len(second.scores))
    consistency = agreement(first.corners, second.corners[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0])
    return Finding(boxes, float(min(*first.scores, *second.scores)), consistency, False)


def of_classes(plain: np.ndarray, mirrored: np.ndarray, names: Sequence[str]) -> Finding:
    mean = (plain + mirrored) / 2
    return Finding(names[mean.argmax()], float(mean.max()), float(plain.argmax() == mirrored.argmax()), False)
