"""Finding copies of a frame, also when resized or re-encoded.

A fingerprint holds the low spatial frequencies of the frame's middle, since borders and insets are the same
in all frames of an endoscope. docs/data.md gives the measurements behind the threshold.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import cv2
import numpy as np

THUMBNAIL, MARGIN, FREQUENCIES = 64, 1 / 6, 11
LENGTH = FREQUENCIES**2
SAME_FRAME = 0.92
"""The cosine from which two fingerprints count as one frame."""
TILE, WORTH_NUDGING = 1024, 0.6
SHIFTS, DEGREES, ZOOMS = (-2, 0, 2), (-6, 0, 6), (0.92, 1, 1.08)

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


def _close(left: np.ndarray, right: np.ndarray, least: float, is_symmetric: bool = False) -> Iterator[np.ndarray]:
    """The rows whose cosine is at least this, as 2 × pairs, tile by tile."""
    for top in range(0, len(left), TILE):
        for start in range(top * is_symmetric, len(right), TILE):
            if (cosines := left[top : top + TILE] @ right[start : start + TILE].T).max() >= least:
                yield np.add(np.nonzero(cosines >= least), [[top], [start]])


def matches(fingerprints: Sequence[bytes], others: Sequence[bytes] | None = None) -> np.ndarray:
    """All pairs (i, j) that show one frame: between two lists, or with i < j within one."""
    left, left_owners = _vectors(fingerprints)
    right, right_owners = (left, left_owners) if others is None else _vectors(others)
    found = (np.c_[left_owners[i], right_owners[j]] for i, j in _close(left, right, SAME_FRAME, others is None))
    pairs = np.unique(np.concatenate([np.empty((0, 2), np.int64), *found]), axis=0)
    return pairs[pairs[:, 0] < pairs[:, 1]] if others is None else pairs


@cache
def _nudges() -> np.ndarray:
    """As matrices, what small shifts, zooms and turns of a frame do to its fingerprint."""
    line = np.arange(THUMBNAIL)
    waves = cv2.dct(np.eye(THUMBNAIL, dtype=np.float32), flags=cv2.DCT_ROWS).T[:FREQUENCIES]
    pixels = np.stack([*np.meshgrid(line, line), np.ones((THUMBNAIL, THUMBNAIL))], axis=2)

    def matrix(across: float, down: float, degrees: float, zoom: float) -> np.ndarray:
        move = cv2.getRotationMatrix2D(((THUMBNAIL - 1) / 2,) * 2, degrees, zoom)
        move[:, 2] = move[:, 2] + [across, down]
        # Each of the fingerprint's waves is one down the frame times one across, and stays so when it is moved.
        sources = np.moveaxis(pixels @ cv2.invertAffineTransform(move).T, 2, 0)
        by_x, by_y = (np.array([np.interp(at, line, wave) for wave in waves], np.float32) for at in sources)
        spectra = waves @ (by_y[:, None] * by_x) @ waves.T * _WHITENING
        return spectra.reshape(LENGTH, LENGTH) / _WHITENING.clip(1).reshape(LENGTH, 1)

    return np.array([matrix(*each) for each in product(SHIFTS, SHIFTS, DEGREES, ZOOMS)], np.float32)


def reproduce(samples: Sequence[bytes], real: Sequence[bytes]) -> np.ndarray:
    """Which samples show a real frame: also mirrored, turned or a little displaced, as a generator's copies may be."""
    (vectors, owners), known = _vectors(samples), _vectors(real)[0]
    odd = np.where(np.arange(FREQUENCIES) % 2, -1, 1).astype(np.float32)  # mirroring negates the odd frequencies
    spectra, is_copy = vectors.reshape(-1, FREQUENCIES, FREQUENCIES), np.zeros(len(samples), bool)
    for view, signs in product((spectra, spectra.mT), (1, odd, odd[:, None], np.outer(odd, odd))):
        turned = (view * signs).reshape(-1, LENGTH)
        for i, j in _close(turned, known, WORTH_NUDGING):
            for row in np.unique(i[~is_copy[owners[i]]]):
                nudged = turned[row] @ _nudges()
                cosines = nudged @ known[j[i == row]].T / np.linalg.norm(nudged, axis=1, keepdims=True)
                is_copy[owners[row]] |= cosines.max() >= SAME_FRAME
    return is_copy
