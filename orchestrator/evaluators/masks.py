"""Scoring a segmenter."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from orchestrator.datasets.outlines import around_mask
from orchestrator.evaluators import slices
from orchestrator.evaluators.evaluator import Details, Evaluator, Scored
from trainables.examples import Examples
from trainables.metrics.masks import THRESHOLD, count_pixels, per_image, summarise


class MaskEvaluator(Evaluator):
    per_image_name, agreement = "Dice", "dice"
    rule = "Dice is the mean over images, each scored at its own size and at a threshold of 0.5."

    def score(
        self, predictions: Iterable[np.ndarray], truth: Examples, masks: Iterable[np.ndarray], weights: bytes
    ) -> Scored:
        records = pd.DataFrame(
            count_pixels(found, mask) | {"outlines": around_mask(found > THRESHOLD)}
            for found, mask in zip(predictions, masks, strict=True)
        )
        return Scored(records, summarise(records))

    def applies(self, listing: pd.DataFrame) -> bool:
        return True

    def per_image(self, scored: Scored) -> np.ndarray:
        return per_image(scored.records)["dice"]

    def contributions(self, scored: Scored, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.per_image(scored), groups

    def details(self, scored: Scored, columns: pd.DataFrame) -> Details:
        return {"slices": slices.of_masks(scored.records, columns)}
