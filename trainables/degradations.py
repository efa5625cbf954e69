"""Paper 000's four degradations, for scoring a model on worse images than it has seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from trainables.tasks.settings import Degradation

BLUR_PIXELS, NOISE, BRIGHTNESS, CONTRAST = 1.5, 0.03, 0.75, 0.7


def degrade(image: np.ndarray, kind: Degradation, number: int) -> np.ndarray:
    """`number` seeds the noise, so that all arms and seeds get the same."""
    x = image.astype(np.float32) / 255
    if kind == "blur":
        worse = cv2.GaussianBlur(x, (0, 0), BLUR_PIXELS)
    elif kind == "noise":
        worse = x + np.random.default_rng(number).normal(0, NOISE, x.shape)
    elif kind == "brightness":
        worse = BRIGHTNESS * x
    else:
        worse = CONTRAST * x + (1 - CONTRAST) * cv2.cvtColor(x, cv2.COLOR_RGB2GRAY).mean()
    return (255 * worse.clip(0, 1)).round().astype(np.uint8)


@dataclass(frozen=True)
class Degraded:
    """Stands for an array of images, and degrades those that are read."""

    images: np.ndarray
    kind: Degradation

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.stack([degrade(self.images[number], self.kind, number) for number in range(len(self))[rows]])
