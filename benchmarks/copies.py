"""The search for copies among 150,000 fingerprints."""

import time

import numpy as np

from orchestrator.datasets.fingerprints import LENGTH, matches

COUNT, PLANTED = 150_000, 1000

if __name__ == "__main__":
    # Every pair is compared, so the time does not depend on what the fingerprints look like.
    random = np.random.default_rng(0)
    vectors = random.normal(0, 25, (COUNT, LENGTH))
    vectors[-PLANTED:] = vectors[:PLANTED] + random.normal(0, 5, (PLANTED, LENGTH))
    fingerprints = [vector.tobytes() for vector in vectors.clip(-127, 127).astype(np.int8)]
    started = time.perf_counter()
    found = matches(fingerprints)
    print(f"Copies among {COUNT:,}: {time.perf_counter() - started:.1f} s, {len(found)} found of {PLANTED} planted")
