"""Export, and reading shards into arrays for training, against plain Pillow loops over the same shards."""

import io
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from benchmarks.data import source, study_on
from benchmarks.timing import race
from infra.records import Record
from orchestrator import api
from orchestrator.stages.decoded import decoded

SIDE = 256


def pictures(dataset: Record) -> Iterator[tuple[str, Image.Image, Image.Image]]:
    for shard in sorted((dataset.store.local_folder / dataset.path("shards")).iterdir()):
        for row in pq.read_table(shard, columns=["id", "image", "mask"]).to_pylist():
            image, mask = (Image.open(io.BytesIO(row[name]["bytes"])) for name in ("image", "mask"))
            yield row["id"], image, mask.convert("L")


def compare(folder: Path, count: int) -> None:
    source(folder / "real", count)
    plan = study_on(folder, task={"model": "unetpp"})
    dataset = plan.cells[0].catalogue.imports["real"]

    def export() -> None:
        with tempfile.TemporaryDirectory() as out:
            api.export_set(plan, "real", Path(out, "new"))

    def plain_export() -> None:
        with tempfile.TemporaryDirectory() as out:
            for id, image, mask in pictures(dataset):  # as quick a compression as polyplab's
                image.save(f"{out}/{id}.png", compress_level=1)
                mask.save(f"{out}/{id}-mask.png", compress_level=1)

    def read() -> None:
        with tempfile.TemporaryDirectory() as scratch:
            decoded(dataset, SIDE, Path(scratch))

    def plain_read() -> None:
        filters = Image.Resampling.BOX, Image.Resampling.NEAREST
        pairs = (
            [np.asarray(p.resize((SIDE, SIDE), f)) for p, f in zip(own, filters, strict=True)]
            for _, *own in pictures(dataset)
        )
        list(map(np.stack, zip(*pairs, strict=True)))

    race(f"Export of {count} images", {"polyplab": export, "Pillow loop": plain_export}, 3, 0, in_a_worker=False)
    race(f"Reading {count} images from shards, at {SIDE} px", {"polyplab": read, "Pillow loop": plain_read}, 5)


def main() -> None:
    for count in (60, 600):
        with tempfile.TemporaryDirectory() as folder:
            compare(Path(folder), count)


if __name__ == "__main__":
    main()
