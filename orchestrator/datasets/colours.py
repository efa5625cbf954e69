"""Histogram matching as a stored stage. The reference comes from training images alone."""

from functools import partial

import numpy as np
import pandas as pd

from infra import shards
from infra.records import Record, Records, digest
from infra.shards import Row
from orchestrator.datasets import pictures, preparation
from orchestrator.datasets.importing import store_rows
from orchestrator.datasets.rows import with_digest
from orchestrator.datasets.threads import in_threads
from orchestrator.watching import Watcher

VERSION = 1


def pooled_histogram(records: Records, reference: pd.DataFrame) -> np.ndarray:
    encoded = (row["image"] for row in shards.read_rows(records.store, reference, ["image"]))
    counts = in_threads(lambda image: preparation.histogram(pictures.stored_image(image)).astype(np.int64), encoded)
    return np.asarray(sum(counts))


def colour_matched(records: Records, name: str, dataset: Record, reference: pd.DataFrame, watcher: Watcher) -> Record:
    """The data set, row for row, with each image's colours matched to the pooled histogram of `reference`."""
    reference_key = digest(sorted(reference["digest"]))
    folder = "dataset/" + digest(["matched", VERSION, dataset.folder, reference_key])
    if record := records.find(folder):
        return record
    pooled, listing = pooled_histogram(records, reference), shards.read_listing(dataset)

    def matched(row: Row) -> Row:
        rgb = preparation.match_histogram(pictures.stored_image(row["image"]), pooled)
        return with_digest(row | {"image": pictures.encode_image(rgb)})

    rows = in_threads(matched, shards.read_rows(records.store, listing))
    progress = partial(watcher.progress, f"match colours of {name}", total=len(listing))
    settings = {"match_histogram": reference_key}
    return store_rows(records, folder, rows, progress, [], settings=settings, inputs={"dataset": dataset.folder})
