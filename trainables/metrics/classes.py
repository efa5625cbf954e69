"""The one evaluator of classes. Every mean is over the classes that occur, so that a rare one counts in full."""

from collections.abc import Sequence

import numpy as np

from trainables.metrics.jackknife import pseudo_values


def confusion(probabilities: np.ndarray, truths: np.ndarray) -> np.ndarray:
    """Counts by true class, then by the likeliest."""
    classes = probabilities.shape[1]
    return np.bincount(truths * classes + probabilities.argmax(1), minlength=classes**2).reshape(classes, classes)


def auc(probabilities: np.ndarray, truths: np.ndarray) -> float:
    """How often an image of a class outranks one of another for that class. NaN if only one occurs."""
    areas = []
    for own in np.unique(truths) if truths.min() < truths.max() else ():
        scores, others = probabilities[truths == own, own], np.sort(probabilities[truths != own, own])
        below, up_to = (np.searchsorted(others, scores, side) for side in ("left", "right"))
        areas.append((below + up_to).mean() / (2 * len(others)))
    return float(np.mean(areas or [np.nan]))


def _average_precision(scores: np.ndarray, is_own: np.ndarray) -> float:
    """The mean precision among the images that score at least as high as one of the class."""
    hits, all_ = (len(each) - np.searchsorted(np.sort(each), scores[is_own]) for each in (scores[is_own], scores))
    return float(np.mean(hits / all_))


def summarise(probabilities: np.ndarray, truths: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    """From N × classes, and each image's class as a position in `names`."""
    counts, present = confusion(probabilities, truths), np.unique(truths)
    hits, true, predicted = counts.diagonal()[present], counts.sum(1)[present], counts.sum(0)[present]
    metrics = {
        "accuracy": hits.sum() / len(truths),
        "precision": np.mean(hits / np.maximum(predicted, 1)),
        "recall": np.mean(hits / true),
        "f1": np.mean(2 * hits / (true + predicted)),
    } | {f"sensitivity[{names[own]}]": share for own, share in zip(present, hits / true, strict=True)}
    if len(present) > 1:
        ranked = np.mean([_average_precision(probabilities[:, own], truths == own) for own in present])
        metrics = {"auc": auc(probabilities, truths), "average_precision": ranked} | metrics
    return {name: float(value) for name, value in metrics.items()}


def jackknife(probabilities: np.ndarray, truths: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pseudo-values of the AUC for the images' groups, numbered from 0."""
    rests = (groups != group for group in range(groups.max() + 1))
    without = [auc(probabilities[rest], truths[rest]) if rest.any() else np.nan for rest in rests]
    return pseudo_values(auc(probabilities, truths), np.array(without))
