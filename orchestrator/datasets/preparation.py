"""Optional preparation of real images: cropping to the field of view, and matching colours."""

from functools import reduce

import cv2
import numpy as np

from orchestrator.datasets.pictures import BadFile

WORKING_SIDE = 256
LIT = 24
"""The brightness from which a pixel is tissue and not border."""
INSET_GREENNESS = 50
TEXT_STROKE = 7


def field_of_view(rgb: np.ndarray) -> np.ndarray:
    """A mask of the endoscope's picture: the convex hull of the largest lit area, less any green inset.

    It is found from the image alone, so it says nothing of where the polyp is.
    """
    height, width = rgb.shape[:2]
    small = cv2.resize(rgb, (WORKING_SIDE, WORKING_SIDE), interpolation=cv2.INTER_AREA).astype(np.int16)
    is_inset = small[..., 1] - small[..., 0] > INSET_GREENNESS  # the scope-position display
    lit = ((small.max(2) > LIT) & ~is_inset).astype(np.uint8)
    solid = cv2.morphologyEx(lit, cv2.MORPH_OPEN, np.ones((TEXT_STROKE, TEXT_STROKE), np.uint8))
    outlines, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(max(outlines, key=cv2.contourArea)) if outlines else np.zeros((1, 1, 2), np.int32)
    if cv2.contourArea(hull) < 0.05 * WORKING_SIDE**2:
        raise BadFile("is too dark to find a field of view in; remove it, or set `crop: false`")
    inside = cv2.fillConvexPoly(np.zeros_like(lit), hull, 1)
    for outline in cv2.findContours(is_inset.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(outline)
        if cv2.contourArea(outline) > max(0.8 * w * h, 0.01 * WORKING_SIDE**2):  # a rectangle, and so not dye
            inside[max(0, y - 2) : y + h + 2, max(0, x - 2) : x + w + 2] = 0
    return cv2.resize(inside, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)


def cropped(rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray, tuple[int, int, int, int]]:
    """The field of view alone; its mask in the whole frame; and its left, top, width and height."""
    left, top, width, height = cv2.boundingRect(inside := field_of_view(rgb))
    picture = (rgb * inside[..., None])[top : top + height, left : left + width]
    return np.ascontiguousarray(picture), inside, (left, top, width, height)


def histogram(rgb: np.ndarray) -> np.ndarray:
    """3 × 256 counts of the lit pixels. A black border would otherwise decide the match."""
    lit = _lit(rgb).view(np.uint8)
    return np.stack([cv2.calcHist([rgb], [channel], lit, [256], [0, 256]).ravel() for channel in range(3)])


def match_histogram(rgb: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Give each channel's value the value of the same rank in the reference."""
    own = histogram(rgb).astype(np.float64)
    ranks = (own.cumsum(1) - own / 2) / own.sum(1, keepdims=True).clip(1)
    wanted = reference.cumsum(1) / reference.sum(1, keepdims=True).clip(1)
    table = np.stack([np.searchsorted(wanted[channel], ranks[channel]) for channel in range(3)], axis=1)
    return np.where(_lit(rgb)[..., None], cv2.LUT(rgb, table.clip(0, 255).astype(np.uint8)[None]), rgb)


def _lit(rgb: np.ndarray) -> np.ndarray:
    return reduce(np.maximum, cv2.split(rgb)) > LIT
