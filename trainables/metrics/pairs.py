"""Similarity of pairs of uint8 images, pixel by pixel."""

import numpy as np

MOST_DECIBELS = 100


def ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """With Wang et al.'s Gaussian window."""
    from skimage.metrics import structural_similarity  # slow to load

    options = {"channel_axis": 2, "gaussian_weights": True, "use_sample_covariance": False}
    return np.array([structural_similarity(a, b, **options) for a, b in zip(first, second, strict=True)])


def psnr(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal images get MOST_DECIBELS, so that a mean stays finite."""
    errors = np.array([np.square(a / 255 - b / 255).mean() for a, b in zip(first, second, strict=True)])
    return -10 * np.log10(errors.clip(10 ** (-MOST_DECIBELS / 10)))
