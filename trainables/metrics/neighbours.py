"""Measures that rest on each image's nearest real ones."""

from collections.abc import Callable, Iterator

import numpy as np

TILE, NEIGHBOURS = 1024, 3

Prepare = Callable[[np.ndarray], np.ndarray]


def _as_is(vectors: np.ndarray) -> np.ndarray:
    return vectors.astype(float)


def _standardised(images: np.ndarray) -> np.ndarray:
    centred = images.reshape(len(images), -1).astype(np.float32)
    centred -= centred.mean(1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-6)


def _tiles(queries: np.ndarray, known: np.ndarray, prepare: Prepare = _as_is) -> Iterator[np.ndarray]:
    """Distances from all queries to one stretch of the known after another, so that memory stays flat."""
    ours = prepare(queries)
    lengths = np.square(ours).sum(1, keepdims=True)
    for start in range(0, len(known), TILE):
        theirs = prepare(known[start : start + TILE])
        yield np.sqrt((lengths + np.square(theirs).sum(1) - 2 * ours @ theirs.T).clip(0))


def distances(queries: np.ndarray, known: np.ndarray) -> np.ndarray:
    return np.hstack(list(_tiles(queries, known)))


def nearest(queries: np.ndarray, known: np.ndarray, prepare: Prepare = _as_is) -> tuple[np.ndarray, np.ndarray]:
    """The distance to each query's nearest, and its position."""
    least, places = map(np.array, zip(*((t.min(1), t.argmin(1)) for t in _tiles(queries, known, prepare)), strict=True))
    return least.min(0), TILE * least.argmin(0) + places[least.argmin(0), np.arange(len(queries))]


def highest_correlation(images: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Paper 000's measure: Pearson's r over all pixels and channels, and with which real image."""
    distance, position = nearest(images, real, _standardised)
    return 1 - distance**2 / 2, position


def radii(features: np.ndarray) -> np.ndarray:
    """To each one's third neighbour. These balls stand for the set's manifold (Kynkäänniemi et al. 2019)."""
    k = min(NEIGHBOURS, len(features) - 1)
    stretches = (features[start : start + TILE] for start in range(0, len(features), TILE))
    return np.concatenate([np.partition(distances(each, features), k, axis=1)[:, k].copy() for each in stretches])


def precision_and_recall(real: np.ndarray, fake: np.ndarray) -> tuple[float, float]:
    """The share of fakes inside the real manifold, and of real images inside theirs."""
    between = distances(fake, real)
    return float((between <= radii(real)).any(1).mean()), float((radii(fake) >= between.T).any(1).mean())


def realism(fake: np.ndarray, real: np.ndarray, real_radii: np.ndarray) -> np.ndarray:
    """1 or more inside the real manifold. As in the paper, the larger half of the balls is left out."""
    tight = real_radii <= np.median(real_radii)
    return (real_radii[tight] / distances(fake, real[tight]).clip(1e-6)).max(1)
