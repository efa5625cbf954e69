"""The images that a benchmark runs on: a folder given as its argument, or else drawn ones."""

import json
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from orchestrator.datasets import masks, pictures
from orchestrator.datasets.classes import boxes_of
from orchestrator.datasets.drawn import draw_dataset, draw_frame
from trainables.examples import Examples

if TYPE_CHECKING:
    from orchestrator.plan import Plan


def given_pairs() -> list[tuple[Path, Path]]:
    if len(sys.argv) < 2 or not sys.argv[1]:
        return []
    mask_files = {path.stem: path for path in Path(sys.argv[1], "masks").iterdir()}
    return [(path, mask_files[path.stem]) for path in sorted(Path(sys.argv[1], "images").iterdir())]


def source(folder: Path, count: int, first: int = 0) -> Path:
    """A folder of some of the images, in two classes by the size of their polyp."""
    if not (pairs := given_pairs()[first : first + count]):
        draw_dataset(folder, count, side=512, seed=first)
    for kind, files in zip(("images", "masks"), zip(*pairs, strict=True), strict=False):
        (folder / kind).mkdir(parents=True)
        for file in files:
            shutil.copy(file, folder / kind)
    shares = pd.Series(
        {m.stem: masks.binarise(pictures.Picture(m.read_bytes())).mean() for m in folder.glob("masks/*")}
    )
    labels = (shares > shares.median()).map({True: "large", False: "small"}).sort_index()
    labels.rename("label").to_csv(folder / "metadata.csv", index_label="file_name")
    return folder


def study_on(folder: Path, dataset: dict[str, Any] | None = None, **sections: Any) -> "Plan":
    """Of the source `real` in this folder, with a store beside it."""
    from orchestrator import api

    (folder / "study.yaml").write_text(
        json.dumps({"datasets": {"real": {"source": "real"} | (dataset or {})}} | sections)
    )
    return api.plan(folder / "study.yaml", folder / "store")


def examples(count: int, side: int) -> Examples:
    frames = [
        (pictures.Picture(image.read_bytes()).rgb(), masks.binarise(pictures.Picture(mask.read_bytes())))
        for image, mask in given_pairs()[:count]
    ] or [draw_frame(np.random.default_rng(number), side) for number in range(count)]
    return annotated(
        np.stack([pictures.resize_image(image, side) for image, _ in frames]),
        np.stack([pictures.resize_mask(mask, side) for _, mask in frames]),
    )


def annotated(images: np.ndarray, outlines: np.ndarray) -> Examples:
    """With the masks' boxes, and two classes in turn."""
    side, labels = images.shape[1], np.resize(["flat", "round"], len(images))
    rows = ({"boxes": masks.clean(mask)[1], "label": label} for mask, label in zip(outlines, labels, strict=True))
    boxes = np.fromiter((boxes_of(row | {"width": side, "height": side}) for row in rows), object)
    return Examples(images, outlines, boxes, labels)
