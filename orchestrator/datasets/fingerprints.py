"""Finding copies of a frame, also when resized or re-encoded.

A fingerprint holds the low spatial frequencies of the frame's middle, since borders and insets are the same
in all frames of an endoscope. docs/data.md gives the measurements behind the threshold.
"""

from collections.abc import Sequence

import cv2
import numpy as np

THUMBNAIL, MARGIN, FREQUENCIES = 64, 1 / 6, 11
LENGTH = FREQUENCIES**2
SAME_FRAME = 0.92
"""The cosine from which two fingerprints count as one frame."""
TILE = 1024

# Natural images fall off as 1/f, so this lets all frequencies count alike, and brightness not at all.
_WHITENING = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES])


def fingerprint(rgb: np.ndarray) -> bytes:
    top, left = (round(side * MARGIN) for side in rgb.shape[:2])
    grey = cv2.cvtColor(rgb[top:-top, left:-left], cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA).astype(np.float32)
    spectrum = cv2.dct(thumbnail)[:FREQUENCIES, :FREQUENCIES] * _WHITENING
    return np.round(127 * spectrum / max(np.abs(spectrum).max(), 1)).astype(np.int8).tobytes()


def _vectors(fingerprints: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors, and whose each is: a cropped image has its uncropped fingerprint too."""
    vectors = np.frombuffer(b"".join(fingerprints), np.int8).reshape(-1, LENGTH).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1)
    return vectors, np.repeat(np.arange(len(fingerprints)), [len(each) // LENGTH for each in fingerprints])


def matches(fingerprints: Sequence[bytes], others: Sequence[bytes] | None = None) -> np.ndarray:
    """All pairs (i, j) that show one frame: between two lists, or with i < j within one."""
    left, left_owners = _vectors(fingerprints)
    right, right_owners = (left, left_owners) if others is None else _vectors(others)
    found = [np.empty((0, 2), np.int64)]
    for top in range(0, len(left), TILE):
        for start in range(top if others is None else 0, len(right), TILE):
            cosines = left[top : top + TILE] @ right[start : start + TILE].T
            if cosines.max() >= SAME_FRAME:
                i, j = np.nonzero(cosines >= SAME_FRAME)
                found.append(np.stack([left_owners[top + i], right_owners[start + j]], axis=1))
    pairs = np.unique(np.concatenate(found), axis=0)
    return pairs[pairs[:, 0] < pairs[:, 1]] if others is None else pairs


def reproduce(samples: Sequence[bytes], real: Sequence[bytes]) -> np.ndarray:
    """Which samples show a real frame, also mirrored or turned, as a generator that trained on flips may."""
    odd = np.where(np.arange(FREQUENCIES) % 2, -1, 1).astype(np.int8)  # mirroring negates the odd frequencies
    spectra = np.frombuffer(b"".join(samples), np.int8).reshape(len(samples), FREQUENCIES, FREQUENCIES)
    views = [each * signs for each in (spectra, spectra.mT) for signs in (1, odd, odd[:, None], np.outer(odd, odd))]
    pairs = matches([each.tobytes() for each in np.stack(views, axis=1)], real)
    return np.isin(np.arange(len(samples)), pairs[:, 0])
