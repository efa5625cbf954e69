"""Each set is decoded once on a node, into memory-mapped arrays that all its workers share."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from filelock import FileLock

from infra import shards
from infra.errors import SetupError
from infra.records import Record
from infra.store import Store
from orchestrator.datasets import pictures
from orchestrator.datasets.classes import boxes_of, classes_of
from orchestrator.datasets.columns import user_columns
from orchestrator.datasets.threads import in_threads
from trainables.examples import Examples


def decoded(record: Record, side: int, scratch: Path, columns: Sequence[str] = ()) -> Examples:
    scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
    listing, path = shards.read_listing(record), scratch / f"{record.path(str(side)).replace('/', '-')}.npy"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _decode(record, listing, side, path.with_suffix(".draft"))
            path.with_suffix(".draft").replace(path)
    rows, is_masked = np.load(path, mmap_mode="r"), listing["polyp_share"].notna().to_numpy()
    lesions = listing[["boxes", "label", "width", "height"]].to_dict("records")
    notes = user_columns(listing).reindex(columns=columns).to_dict("index").values() if columns else ()
    return Examples(
        images=rows["image"],
        masks=rows["mask"] if is_masked.any() else None,
        boxes=np.fromiter((None if row["boxes"] is None else boxes_of(row) for row in lesions), object),
        labels=classes_of(listing).to_numpy(str),
        is_masked=None if is_masked.all() else is_masked,
        notes=np.array([{k: v for k, v in each.items() if isinstance(v, str)} for each in notes]) if columns else None,
    )


def _pixels(row: shards.Row, column: str, side: int) -> np.ndarray:
    if column == "mask":
        return pictures.resize_mask(pictures.stored_mask(row[column]), side)
    return pictures.resize_image(pictures.stored_image(row[column]), side)


def _by_shard(store: Store, listing: pd.DataFrame, columns: Sequence[str]) -> Iterator[tuple[int, shards.Row]]:
    """Rows with their positions. In its own order, a shuffled listing would load a shard for each row."""
    order = listing["shard"].to_numpy(str).argsort(kind="stable")
    return zip(order, shards.read_rows(store, listing.iloc[order], columns), strict=True)


def resized(store: Store, listing: pd.DataFrame, side: int, column: str = "image") -> np.ndarray:
    """For a few images, or their masks."""
    places = pd.MultiIndex.from_frame(listing[["shard", "row"]])
    distinct = _by_shard(store, listing[~places.duplicated()], [column])  # pairs name an image many times
    found = dict(in_threads(lambda placed: (placed[0], _pixels(placed[1], column, side)), distinct))
    return np.array([found[position] for position in places.factorize()[0]], np.uint8)


def _decode(record: Record, listing: pd.DataFrame, side: int, path: Path) -> None:
    shapes = {"image": (side, side, 3)} | ({"mask": (side, side)} if listing["polyp_share"].notna().any() else {})
    layout = np.dtype([(name, np.uint8, shape) for name, shape in shapes.items()])
    # Writing to a mapped file on a full disk would end the process with no message.
    if (size := len(listing) * layout.itemsize) > shutil.disk_usage(path.parent).free:
        raise SetupError(
            f"{len(listing):,} images at {side} px need {size / 1e9:.1f} GB in {path.parent}, which has less. "
            "Set RAY_TMPDIR to a folder on a larger disk."
        )
    rows = np.lib.format.open_memmap(path, "w+", layout, (len(listing),))
    columns = {name: np.asarray(rows[name]) for name in shapes}

    def fill(placed: tuple[int, shards.Row]) -> None:
        position, row = placed
        for name in filter(row.get, columns):
            columns[name][position] = _pixels(row, name, side)

    list(in_threads(fill, _by_shard(record.store, listing, list(shapes))))
