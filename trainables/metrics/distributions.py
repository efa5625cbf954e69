"""Measures of whole sets of feature vectors, one in each row."""

import math
from itertools import cycle

import numpy as np

KID_SUBSET = 1000


def fid(first: np.ndarray, second: np.ndarray) -> float:
    """The Fréchet distance between their Gaussians, exact also with fewer images than features.

    With each covariance as RᵀR, tr √(Σ₁Σ₂) is the sum of the singular values of R₁R₂ᵀ.
    """
    first, second = first.astype(float), second.astype(float)
    one, other = (np.asarray(np.linalg.qr(x - x.mean(0), mode="r")) / np.sqrt(len(x) - 1) for x in (first, second))
    spread = np.square(one).sum() + np.square(other).sum() - 2 * np.linalg.norm(one @ other.T, "nuc")
    return max(0.0, float(np.square(first.mean(0) - second.mean(0)).sum() + spread))


def kid(first: np.ndarray, second: np.ndarray) -> float:
    """The unbiased squared MMD under a cubic kernel, over subsets of up to a thousand. The smaller set's recur."""
    subsets = [np.array_split(each, math.ceil(len(each) / KID_SUBSET)) for each in (first, second)]
    fewer, more = sorted(subsets, key=len)
    return float(np.mean([_mmd(x.astype(float), y.astype(float)) for x, y in zip(cycle(fewer), more)]))


def inception_score(probabilities: np.ndarray) -> float:
    """Over the whole set, with no splits."""
    p = probabilities.astype(float).clip(1e-30)
    return float(np.exp((p * np.log(p / p.mean(0))).sum(1).mean()))


def spread(features: np.ndarray) -> float:
    """The root mean square distance between two of them."""
    return float(np.sqrt(2 * features.astype(float).var(0, ddof=1).sum()))


def _mmd(x: np.ndarray, y: np.ndarray) -> float:
    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a @ b.T / a.shape[1] + 1) ** 3

    within = [(k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (kernel(x, x), kernel(y, y))]
    return sum(within) - 2 * kernel(x, y).mean()
