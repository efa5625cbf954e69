"""The images that a benchmark runs on: a folder given as its argument, or else drawn ones."""

import sys
from pathlib import Path

import numpy as np

from orchestrator.datasets import masks, pictures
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
    return Examples(
        np.stack([pictures.resize_image(image, side) for image, _ in frames]),
        np.stack([pictures.resize_mask(mask, side) for _, mask in frames]),
    )
