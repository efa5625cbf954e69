"""Distances between two sets of feature vectors, one in each row."""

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
    """The unbiased squared MMD under a cubic kernel, over disjoint subsets of up to a thousand from each."""
    subsets = -(-min(len(first), len(second)) // KID_SUBSET)
    return float(
        np.mean([_mmd(first[n::subsets].astype(float), second[n::subsets].astype(float)) for n in range(subsets)])
    )


def _mmd(x: np.ndarray, y: np.ndarray) -> float:
    def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a @ b.T / a.shape[1] + 1) ** 3

    within = [(k.sum() - k.trace()) / (len(k) * (len(k) - 1)) for k in (kernel(x, x), kernel(y, y))]
    return sum(within) - 2 * kernel(x, y).mean()
