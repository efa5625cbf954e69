"""Similarity of pairs of uint8 images, pixel by pixel."""

import cv2
import numpy as np

SIGMA, REACH, C1, C2 = 1.5, 5, 0.01**2, 0.03**2
MOST_DECIBELS = 100


def ssim(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Wang et al.'s, over the pixels whose window lies in the image."""

    def local(values: np.ndarray) -> np.ndarray:
        return cv2.GaussianBlur(values, (2 * REACH + 1,) * 2, SIGMA)[REACH:-REACH, REACH:-REACH]

    def of_pair(x: np.ndarray, y: np.ndarray) -> float:
        mean_x, mean_y = local(x), local(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        structure = (2 * (local(x * y) - product) + C2) / (local(x * x + y * y) - squares + C2)
        return float(((2 * product + C1) / (squares + C1) * structure).mean())

    return np.array([of_pair(a / np.float32(255), b / np.float32(255)) for a, b in zip(first, second, strict=True)])


def psnr(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal images get MOST_DECIBELS, so that a mean stays finite."""
    errors = np.array([cv2.norm(a, b, cv2.NORM_L2SQR) / 255**2 / a.size for a, b in zip(first, second, strict=True)])
    return -10 * np.log10(errors.clip(10 ** (-MOST_DECIBELS / 10)))
