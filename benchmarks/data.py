"""The images that a benchmark runs on: a folder given as its argument, or else drawn ones."""

import sys
from pathlib import Path

import numpy as np

from orchestrator.datasets import masks, pictures
from orchestrator.datasets.classes import boxes_of
from orchestrator.datasets.drawn import draw_frame
from trainables.examples import Examples


def given_pairs() -> list[tuple[Path, Path]]:
    if len(sys.argv) < 2:
        return []
    mask_files = {path.stem: path for path in Path(sys.argv[1], "masks").iterdir()}
    return [(path, mask_files[path.stem]) for path in sorted(Path(sys.argv[1], "images").iterdir())]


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
