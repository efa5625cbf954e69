"""Import against a plain Pillow loop that does the same work, and at ten times the images."""

import hashlib
import io
import re
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image, ImageOps
from scipy import fft, ndimage

from benchmarks.data import given_pairs
from benchmarks.timing import race
from infra.records import Records
from infra.store import open_store
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.datasets.importing import Importer
from orchestrator.watching import Watcher
from search_spaces.datasets import Source

Pairs = list[tuple[Path, Path]]


def plain_row(image_file: Path, mask_file: Path) -> dict[str, object]:
    content = image_file.read_bytes()
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    middle = image.crop((image.width // 6, image.height // 6, image.width * 5 // 6, image.height * 5 // 6))
    grey = np.asarray(middle.convert("L").resize((64, 64), Image.Resampling.BOX), np.float32)
    red, green, blue = (np.asarray(band) for band in Image.open(mask_file).convert("RGB").split())
    pieces, _ = ndimage.label(np.maximum(np.maximum(red, green), blue) > 127, np.ones((3, 3)))
    boxes = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
        piece = pieces[rows, columns] == number
        if np.count_nonzero(piece) < 32:
            pieces[rows, columns][piece] = 0
        else:
            boxes.append([columns.start, rows.start, columns.stop, rows.stop])
    mask = io.BytesIO()
    Image.fromarray(pieces > 0).save(mask, "PNG", compress_level=1)
    return {
        "id": image_file.stem,
        "image": content,
        "mask": mask.getvalue(),
        "boxes": boxes,
        "digest": hashlib.sha256(content + mask.getvalue()).hexdigest(),
        "fingerprint": fft.dctn(grey)[:11, :11].tobytes(),
    }


def plain_import(pairs: Pairs) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for start in range(0, len(pairs), 128):
            table = pa.Table.from_pylist([plain_row(*pair) for pair in pairs[start : start + 128]])
            pq.write_table(table, f"{folder}/{start}.parquet", compression="none")


def polyplab_import(source: Path) -> None:
    with tempfile.TemporaryDirectory() as store:
        Importer(Records(open_store(store)), "bench", source, Watcher()).dataset(Source(source="."))


def repeated(pairs: Pairs, folder: Path, times: int) -> Path:
    for kind, files in zip(("images", "masks"), zip(*pairs, strict=True), strict=True):
        (folder / kind).mkdir(parents=True)
        for copy in range(times):
            for file in files:
                shutil.copy(file, folder / kind / f"{copy}-{file.name}")
    return folder


def measure_alone(source: str) -> None:
    """In a process of its own, so that the peak is this import's."""
    started = time.perf_counter()
    polyplab_import(Path(source))
    peak = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0]
    count = len(list(Path(source, "images").iterdir()))
    print(f"  {count:>6} images  {time.perf_counter() - started:6.1f} s  {int(peak) / 1000:5.0f} MB")


def main(scratch: Path) -> None:
    if not (pairs := given_pairs()):
        draw_dataset(scratch, 300, side=512)
        pairs = [(path, scratch / "masks" / path.name) for path in sorted((scratch / "images").iterdir())]
    sources = [repeated(pairs, scratch / f"x{times}", times) for times in (1, 10)]
    entrants = {"polyplab": partial(polyplab_import, sources[0]), "Pillow loop": partial(plain_import, pairs)}
    race(f"Import of {len(pairs)} images", entrants, rounds=5, in_a_worker=False)
    for source in sources:
        program = "import sys, benchmarks.importing as b; b.measure_alone(sys.argv[1])"
        subprocess.run([sys.executable, "-c", program, source], check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
