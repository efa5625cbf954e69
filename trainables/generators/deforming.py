"""New masks from real ones, so that a generator paints polyps of sizes and in places that the data lacks."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from trainables.examples import Examples
from trainables.generators.settings import Deformation

KNOTS, FEWEST_PIXELS = 4, 9
CENTRE = (0.2, 0.8)
"""A polyp's middle stays within these shares of the side, clear of a frame's black corners."""


def deformed(sources: Examples, how: Deformation, randoms: Sequence[np.random.Generator]) -> Examples:
    """Each image moves with its mask, for generators that encode it."""
    assert sources.masks is not None
    pairs = [_moved(*each, how) for each in zip(sources.images, sources.masks, randoms, strict=True)]
    return Examples(np.stack([image for image, _ in pairs]), np.stack([mask for _, mask in pairs]))


def _moved(
    image: np.ndarray, mask: np.ndarray, random: np.random.Generator, how: Deformation
) -> tuple[np.ndarray, np.ndarray]:
    if not mask.any():
        return image, mask
    side, middle = len(mask), np.argwhere(mask).mean(0)
    scale = math.exp(random.uniform(math.log(how.smallest), math.log(how.largest)))
    angle = math.radians(random.uniform(-how.turn, how.turn))
    bounds = np.minimum(middle, CENTRE[0] * side), np.maximum(middle, CENTRE[1] * side)
    target = random.uniform(*np.clip([middle - how.shift * side, middle + how.shift * side], *bounds))
    ripple = cv2.resize(random.normal(0, how.warp * side, (KNOTS, KNOTS, 2)), mask.shape, interpolation=cv2.INTER_CUBIC)

    # For each new pixel, the row and column that it comes from.
    turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    origins = (np.moveaxis(np.indices(mask.shape), 0, -1) - target) @ turn / scale + middle + ripple
    rows, columns = np.moveaxis(origins.astype(np.float32), -1, 0)
    moved = cv2.remap(mask.astype(np.float32), columns, rows, cv2.INTER_LINEAR) > 0.5
    if moved.sum() < FEWEST_PIXELS:
        return image, mask
    return cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), moved.view(np.uint8)
