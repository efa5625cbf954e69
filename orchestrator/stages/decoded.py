"""Each set is decoded once on a node, into memory-mapped arrays that all its workers share."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from infra import shards
from infra.errors import SetupError
from infra.records import Record
from orchestrator.datasets import pictures
from orchestrator.datasets.classes import boxes_of, classes_of
from trainables.examples import Examples


def decoded(record: Record, side: int, scratch: Path) -> Examples:
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    listing, path = shards.read_listing(record), scratch / f"{record.path(str(side)).replace('/', '-')}.npy"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _decode(record, listing, side, path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)
    rows, boxes = np.load(path, mmap_mode="r"), None
    if listing["boxes"].notna().all():
        boxes = np.fromiter(map(boxes_of, listing[["boxes", "label", "width", "height"]].to_dict("records")), object)
    masks = rows["mask"] if "mask" in rows.dtype.names else None
    return Examples(rows["image"], masks, boxes, classes_of(listing).to_numpy(str))


def _decode(record: Record, listing: pd.DataFrame, side: int, path: Path) -> None:
    shapes = {"image": (side, side, 3)} | ({"mask": (side, side)} if listing["polyp_share"].notna().all() else {})
    layout = np.dtype([(name, np.uint8, shape) for name, shape in shapes.items()])
    # Writing to a mapped file on a full disk would end the process with no message.
    if (size := len(listing) * layout.itemsize) > shutil.disk_usage(path.parent).free:
        raise SetupError(
            f"{len(listing):,} images at {side} px need {size / 1e9:.1f} GB in {path.parent}, which has less. "
            "Set RAY_TMPDIR to a folder on a larger disk."
        )
    rows = np.lib.format.open_memmap(path, "w+", layout, (len(listing),))
    for position, row in enumerate(shards.read_rows(record.store, listing, list(shapes))):
        rows["image"][position] = pictures.resize_image(pictures.stored_image(row["image"]), side)
        if "mask" in shapes:
            rows["mask"][position] = pictures.resize_mask(pictures.stored_mask(row["mask"]), side)
