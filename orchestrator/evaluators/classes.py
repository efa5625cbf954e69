"""Scoring a classifier."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from orchestrator.datasets.classes import classes_of
from orchestrator.evaluators import slices
from orchestrator.evaluators.evaluator import Details, Evaluator, Scored, jackknife_blocks
from trainables.examples import Examples
from trainables.metrics import classes
from trainables.tasks.settings import Classification


def _arrays(scored: Scored) -> tuple[np.ndarray, np.ndarray]:
    return np.stack(list(scored.records["probabilities"])), scored.records["true"].to_numpy()


class ClassEvaluator(Evaluator[Classification]):
    per_image_name, agreement = "probability of the true class", "accuracy"
    rule = "AUC, precision, recall and F1 are means over the classes, each against all others."

    def score(
        self, predictions: Iterable[np.ndarray], truth: Examples, masks: Iterable[np.ndarray], weights: bytes
    ) -> Scored:
        found, true = list(predictions), self.task.truths(truth)
        records = pd.DataFrame({"probabilities": found, "true": true})
        return Scored(records, classes.summarise(np.stack(found), true, self.task.class_names))

    def applies(self, listing: pd.DataFrame) -> bool:
        return classes_of(listing).nunique() > 1

    def per_image(self, scored: Scored) -> np.ndarray:
        probabilities, truths = _arrays(scored)
        return probabilities[np.arange(len(truths)), truths]

    def contributions(self, scored: Scored, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = classes.jackknife(*_arrays(scored), jackknife_blocks(groups))
        return values, np.arange(len(values))

    def details(self, scored: Scored, columns: pd.DataFrame) -> Details:
        (probabilities, truths), names = _arrays(scored), self.task.class_names
        counts = np.ndenumerate(classes.confusion(probabilities, truths))
        return {
            "slices": slices.of_classes(probabilities.argmax(1) == truths, columns),
            "confusion": [(names[true], names[predicted], count) for (true, predicted), count in counts],
        }
