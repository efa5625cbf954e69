"""The one evaluator of boxes. Matching and AP follow COCO's rules: ten IoU thresholds, 101 recalls, 100 boxes.

A record says for one image which detections hit, and at what confidence each lesion was found.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from trainables.examples import Boxes
from trainables.metrics.jackknife import pseudo_values
from trainables.metrics.sizes import SIZES, size_names

IOUS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
MOST_BOXES = 100
USUAL_CONFIDENCE = 0.25
MISSED = -np.inf


class Detections(NamedTuple):
    corners: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    def above(self, confidence: float) -> "Detections":
        return Detections(*(column[self.scores >= confidence] for column in self))


def _areas(corners: np.ndarray) -> np.ndarray:
    return (corners[:, 2:] - corners[:, :2]).prod(1)


def overlaps(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each pair of boxes."""
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    shared = sides.clip(0).prod(2)
    return shared / np.maximum(_areas(first)[:, None] + _areas(second) - shared, np.finfo(float).tiny)


def agreement(first: np.ndarray, second: np.ndarray) -> float:
    """The lowest IoU of any box with its best partner in the other set."""
    pairs = overlaps(first, second)
    return float(min(pairs.max(0).min(), pairs.max(1).min())) if pairs.size else 0.0


def match(found: Detections, truth: Boxes, frame_area: float = 1.0) -> dict[str, np.ndarray]:
    """From the surest down, a detection takes the free lesion of its class that it covers best."""
    order = np.argsort(-found.scores, kind="stable")
    for name in np.unique(found.classes):
        order = np.delete(order, np.flatnonzero(found.classes[order] == name)[MOST_BOXES:])
    corners, classes, scores = (column[order] for column in found)
    covered = overlaps(corners.astype(float), truth.corners.astype(float)) * (classes[:, None] == truth.classes)
    hits, found_at = np.zeros(len(order), np.int32), np.full(len(truth.classes), MISSED)
    free = covered * (covered >= IOUS[:, None, None])
    while len(levels := np.flatnonzero(free.any((1, 2)))):  # a turn for each lesion, since they are the fewer
        surest = free[levels].any(2).argmax(1)
        best = len(found_at) - 1 - free[levels, surest, ::-1].argmax(1)  # COCO gives a tie to the later lesion
        free[levels, surest] = free[levels, :, best] = 0
        np.add.at(hits, surest, 1 << levels)
        if levels[0] == 0:
            found_at[best[0]] = scores[surest[0]]
    lesions = {"true_classes": truth.classes, "found_at": found_at, "shares": _areas(truth.corners) / frame_area}
    return {"scores": scores.astype(float), "classes": classes, "hits": hits} | lesions


class Matches:
    """The records of a whole set, pooled, with the detections ranked by confidence."""

    def __init__(self, records: Iterable[Mapping[Any, Any]]) -> None:
        records = list(records)

        def pooled(name: str, kind: type) -> np.ndarray:
            return np.concatenate([np.asarray(record[name], kind) for record in records])

        def owners(name: str) -> np.ndarray:
            return np.arange(len(records)).repeat([len(record[name]) for record in records])

        order = np.argsort(-pooled("scores", float), kind="stable")
        self.scores, self.classes = pooled("scores", float)[order], pooled("classes", str)[order]
        self.hits, self.images = pooled("hits", int)[order], owners("scores")[order]
        self.true_classes, self.true_images = pooled("true_classes", str), owners("found_at")
        self.found_at, self.shares = pooled("found_at", float), pooled("shares", float)
        self.frames = len(records)

    def precisions(self, level: int = 0) -> np.ndarray:
        """The best precision at each of RECALLS or beyond, as a mean over the classes that occur."""
        curves = []
        for name in np.unique(self.true_classes):
            best = _best_precisions(self.hits[self.classes == name] >> level & 1)
            reached = np.searchsorted(np.arange(1, len(best) + 1) / np.sum(self.true_classes == name), RECALLS)
            curves.append(np.append(best, 0)[reached])
        return np.mean(curves, axis=0)

    def curve(self) -> dict[str, np.ndarray]:
        """At IoU 0.5, for each confidence at which something changes, from the highest down."""
        last = np.flatnonzero(np.diff(self.scores, append=-np.inf))
        return {"confidence": self.scores[last]} | _rates(np.cumsum(self.hits & 1)[last], last + 1, len(self.found_at))

    def best_confidence(self) -> float:
        """That of the best F1, moved halfway to the next detection so that rounding cannot undo it."""
        curve = self.curve()
        if not curve["f1"].any():
            return USUAL_CONFIDENCE
        return float(curve["confidence"][curve["f1"].argmax() :][:2].mean())

    def summary(self, confidence: float) -> dict[str, float]:
        """Only the metrics that apply: AP needs lesions, and false alarms need frames without one."""
        counted, metrics = self.scores >= confidence, {}
        if len(self.found_at):
            ap = [self.precisions(level).mean() for level in range(len(IOUS))]
            metrics = {"map50": ap[0], "map50_95": np.mean(ap)}
            metrics |= _rates(np.sum(self.hits[counted] & 1), counted.sum(), len(self.found_at))
            sizes, recalled = size_names(self.shares), self.found_at >= confidence
            metrics |= {f"recall_{size}": recalled[sizes == size].mean() for size in SIZES if size in sizes}
        alarms = np.delete(np.bincount(self.images[counted], minlength=self.frames), self.true_images)
        if len(alarms):
            metrics |= {"false_positive_rate": np.mean(alarms > 0), "false_alarms": alarms.mean()}
            metrics |= {"negative_frames": len(alarms)}
        return {name: float(value) for name, value in metrics.items()} | {"confidence": confidence}

    def jackknife(self, groups: np.ndarray) -> np.ndarray:
        """Pseudo-values of mAP50 for the images' groups, numbered from 0.

        They use the exact area under the curve: the grid of recalls would add jumps that are no sampling noise.
        """
        count = groups.max() + 1
        areas = np.full((count, len(names := np.unique(self.true_classes))), np.nan)
        for column, name in enumerate(names):
            hits, owners = self.hits[self.classes == name] & 1, groups[self.images[self.classes == name]]
            lesions = np.bincount(groups[self.true_images[self.true_classes == name]], minlength=count)
            for group in np.flatnonzero(lesions < lesions.sum()):
                areas[group, column] = _best_precisions(hits[owners != group]).sum() / (lesions.sum() - lesions[group])
        return pseudo_values(self.precisions().mean(), np.ma.masked_invalid(areas).mean(1).filled(np.nan))


def _best_precisions(hits: np.ndarray) -> np.ndarray:
    """For each hit among ranked detections, the best precision from there on."""
    ranks = np.flatnonzero(hits) + 1
    return np.maximum.accumulate((np.arange(1, len(ranks) + 1) / ranks)[::-1])[::-1]


def _rates(hits: Any, detections: Any, lesions: int) -> dict[str, Any]:
    return {
        "precision": hits / np.maximum(detections, 1),
        "recall": hits / max(lesions, 1),
        "f1": 2 * hits / np.maximum(detections + lesions, 1),
    }
