"""From a mask file to a clean binary mask, and from that to boxes."""

from collections.abc import Collection
from functools import reduce
from typing import Any

import cv2
import numpy as np

from orchestrator.datasets.pictures import BadFile, Picture
from trainables.examples import POLYP

HALF = 128
FILLED = 2
MOST_CLASS_VALUES = 16
SPECK_PIXELS, SPECK_SHARE = 32, 1e-4
COLOURS = {(1, 0, 0): "red", (0, 1, 0): "green", (0, 0, 1): "blue", (1, 1, 0): "yellow", (1, 0, 1): "magenta"}
COLOURS |= {(0, 1, 1): "cyan"}
VOC_VOID = np.array([224, 224, 192])
"""The outline that Pascal VOC draws around an object."""

Box = dict[str, Any]
"""x0, y0, x1, y1 in pixels, with the far edges exclusive, and a label."""


def box(x0: float, y0: float, x1: float, y1: float, label: str) -> Box:
    return {"x0": float(x0), "y0": float(y0), "x1": float(x1), "y1": float(y1), "label": label}


def speck_area(shape: tuple[int, ...]) -> float:
    """Anything smaller is a stray mark."""
    return min(SPECK_PIXELS, SPECK_SHARE * shape[0] * shape[1])


def binarise(picture: Picture) -> np.ndarray:
    """In a lossless file with few values, all but 0 is polyp. Otherwise it is from half brightness up.

    In a mask of dark colours, such as Pascal VOC's, that is half of theirs.
    Brightness is the strongest channel's, so that red and blue count as fully as white.
    """
    strength = _strength(picture.samples)
    if not picture.is_lossy and picture.samples.shape[2] == 3:
        strength[cv2.inRange(picture.samples, VOC_VOID, VOC_VOID) > 0] = 0
    counts = _histogram(strength[:: 4 if picture.is_lossy else 1])  # shares need no more; rare values do
    if not picture.is_lossy and np.count_nonzero(counts) <= MOST_CLASS_VALUES:
        if counts[0] == 0 and np.count_nonzero(counts) > 1:
            raise BadFile("has no black background; save it with 0 for the background")
        return (strength > 0).view(np.uint8)
    if np.sort(counts.reshape(32, 8).sum(1))[-4:].sum() < 0.75 * counts.sum():
        raise BadFile("looks like a photograph or a soft map, not a mask")
    if (top := strength.max()) < HALF and np.count_nonzero(strength) > speck_area(strength.shape):
        raise BadFile("has only faint marks, as when a 0/1 mask is saved as JPEG; save it as PNG")
    return (strength >= (HALF // 2 if HALF <= top < 1.5 * HALF else HALF)).view(np.uint8)


def probabilities(picture: Picture) -> np.ndarray:
    """A prediction as a share of its type's full brightness. It is never stretched to its own range."""
    samples = picture.samples
    if samples.dtype.kind in "fi" and not 0 <= samples.min() <= samples.max() <= 1:
        raise BadFile("has values outside 0 to 1; save probabilities, not logits, or use 8 bits")
    if samples.dtype.kind == "u" and samples.dtype != np.uint8:
        samples = samples / np.iinfo(samples.dtype).max
    return (_strength(samples) / 255 if samples.dtype == np.uint8 else samples[..., :3].max(2)).astype(np.float32)


def looks_like_mask(rgb: np.ndarray) -> bool:
    counts = _histogram(_strength(rgb))
    is_black_and_white = counts[:16].sum() + counts[-16:].sum() > 0.97 * counts.sum() and counts[-16:].any()
    return bool(counts[0] and (is_black_and_white or 1 < np.count_nonzero(counts) <= 4))


def without_colours(mask: np.ndarray, colours: np.ndarray, names: Collection[str]) -> np.ndarray:
    """By pixel and not by piece, since an instrument may touch a polyp."""
    bright = colours[..., :3] > colours[..., :3].max(2, keepdims=True) // 2
    for channels, name in COLOURS.items():
        mask = mask & (bright != channels).any(2) if name in names else mask
    return mask


def _histogram(strength: np.ndarray) -> np.ndarray:
    return cv2.calcHist([strength], [0], None, [256], [0, 256]).ravel()


def _strength(samples: np.ndarray) -> np.ndarray:
    if samples.dtype != np.uint8:
        top = samples.max()
        scale = 255 / top if top > 255 or top <= 1 else 1
        samples = (
            np.ceil(np.nan_to_num(samples.clip(0) * scale) - 1e-3).astype(np.uint8) if top else samples.astype(np.uint8)
        )
    channels = list(cv2.split(samples))
    alpha = channels.pop() if len(channels) in (2, 4) else None
    strength = reduce(np.maximum, channels)
    if alpha is not None and alpha.min() < alpha.max():
        return np.minimum(strength, alpha) if strength.any() else alpha
    return strength


def clean(mask: np.ndarray, colours: np.ndarray | None = None) -> tuple[np.ndarray, list[Box], int]:
    """The mask without specks, a box for each piece that is left, and the number of specks.

    A piece's class is its colour in `colours`, unless that is white or grey.
    """
    kept, boxes, specks = np.zeros_like(mask), [], 0
    remaining, (outlines, _) = mask.copy(), cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    # Filling from each outline touches only the pieces, and is three times as fast as labelling the frame.
    for row, column in sorted((int(outline[0, 0, 1]), int(outline[0, 0, 0])) for outline in outlines):
        if remaining[row, column]:
            area, _, _, (x, y, w, h) = cv2.floodFill(remaining, None, (column, row), (FILLED,), flags=8)
            window = np.s_[y : y + h, x : x + w]
            piece = remaining[window] == FILLED
            remaining[window] *= ~piece
            if area < speck_area(mask.shape):
                specks += 1
            else:
                kept[window] |= piece
                boxes.append(
                    box(x, y, x + w, y + h, POLYP if colours is None else _colour_name(colours[window], piece))
                )
    return kept, boxes, specks


def _colour_name(colours: np.ndarray, piece: np.ndarray) -> str:
    mean = np.array(cv2.mean(colours, piece.view(np.uint8))[:3])
    red, green, blue = (mean > mean.max() / 2).tolist()
    return COLOURS.get((red, green, blue), POLYP)
