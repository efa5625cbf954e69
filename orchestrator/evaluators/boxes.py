"""Scoring a detector."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from orchestrator.datasets.outlines import around_boxes
from orchestrator.evaluators import slices
from orchestrator.evaluators.evaluator import Details, Evaluator, Scored, jackknife_blocks
from trainables.examples import Examples
from trainables.metrics.boxes import RECALLS, Detections, Matches, match
from trainables.metrics.masks import dice
from trainables.tasks.settings import Detection


def _matches(scored: Scored) -> Matches:
    return Matches(scored.records.to_dict("records"))


class BoxEvaluator(Evaluator[Detection]):
    per_image_name, agreement = "F1", "f1"
    rule = (
        "AP follows COCO's rules. Precision, recall, F1 and false alarms are at an IoU of 0.5, and at the confidence "
        "that was best on validation data."
    )

    def score(
        self, predictions: Iterable[Detections], truth: Examples, masks: Iterable[np.ndarray], weights: bytes
    ) -> Scored:
        confidence = self.task.threshold(weights)
        records = [
            match(found, true) | {"outlines": around_boxes(found.above(confidence).corners)}
            for found, true in zip(predictions, self.task.truths(truth), strict=True)
        ]
        return Scored(pd.DataFrame(records), Matches(records).summary(confidence))

    def applies(self, listing: pd.DataFrame) -> bool:
        return any(map(len, listing["boxes"]))

    def per_image(self, scored: Scored) -> np.ndarray:
        matches = _matches(scored)
        counted = matches.scores >= scored.metrics["confidence"]
        owners = matches.images[counted & (matches.hits & 1 > 0)], matches.images[counted], matches.true_images
        return dice(*(np.bincount(each, minlength=matches.frames) for each in owners))

    def contributions(self, scored: Scored, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = _matches(scored).jackknife(jackknife_blocks(groups))
        return values, np.arange(len(values))

    def details(self, scored: Scored, columns: pd.DataFrame) -> Details:
        matches = _matches(scored)
        return {
            "slices": slices.of_boxes(matches, scored.metrics["confidence"], columns),
            "curves": zip(RECALLS.round(2), matches.precisions(), strict=True) if len(matches.found_at) else (),
        }
