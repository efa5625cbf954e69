"""Each set is decoded once on a node, into memory-mapped arrays that all its workers share."""

import shutil
from pathlib import Path

import numpy as np
from filelock import FileLock

from infra import shards
from infra.errors import SetupError
from infra.records import Record
from orchestrator.datasets import pictures
from trainables.examples import Examples


def decoded(record: Record, side: int, scratch: Path) -> Examples:
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = scratch / f"{record.path(str(side)).replace('/', '-')}.npy"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _decode(record, side, path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)
    rows = np.load(path, mmap_mode="r")
    return Examples(rows["image"], rows["mask"])


def _decode(record: Record, side: int, path: Path) -> None:
    listing = shards.read_listing(record)
    layout = np.dtype([("image", np.uint8, (side, side, 3)), ("mask", np.uint8, (side, side))])
    # Writing to a mapped file on a full disk would end the process with no message.
    if (size := len(listing) * layout.itemsize) > shutil.disk_usage(path.parent).free:
        raise SetupError(
            f"{len(listing):,} images at {side} px need {size / 1e9:.1f} GB in {path.parent}, which has less. "
            "Set RAY_TMPDIR to a folder on a larger disk."
        )
    rows = np.lib.format.open_memmap(path, "w+", layout, (len(listing),))
    for position, row in enumerate(shards.read_rows(record.store, listing)):
        rows["image"][position] = pictures.resize_image(pictures.stored_image(row["image"]), side)
        rows["mask"][position] = pictures.resize_mask(pictures.stored_mask(row["mask"]), side)
