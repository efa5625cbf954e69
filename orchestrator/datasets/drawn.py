"""Endoscopy-like pictures drawn by a program, for the demo and for tests. They depict nobody."""

from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from orchestrator.datasets import pictures
from orchestrator.datasets.tables import to_csv

FRAMES_PER_PATIENT = 2


def draw_frame(random: np.random.Generator, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A folded, mottled wall around a dark lumen, with one shaded bump. Returns the image and the bump's mask."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]

    def clouds(cells: int) -> np.ndarray:
        return cv2.resize(random.standard_normal((cells, cells)), (side, side), interpolation=cv2.INTER_CUBIC)

    lumen_x, lumen_y, polyp_x, polyp_y = random.uniform(-0.5, 0.5, 4)
    depth = np.hypot(x - lumen_x, y - lumen_y) + 0.06 * clouds(5)
    folds = 0.1 * np.sin(depth * random.uniform(8, 16))
    wall = (0.25 + 0.65 * np.tanh(2 * depth.clip(0))) * (1 + folds + 0.07 * clouds(16))

    radius, stretch = random.uniform(0.2, 0.5), random.uniform(0.75, 1.3)
    reach = np.hypot((x - polyp_x) * stretch, (y - polyp_y) / stretch) / radius * (1 + 0.08 * clouds(6))
    in_view = (np.abs(x) + np.abs(y) < 1.55) & (np.maximum(np.abs(x), np.abs(y)) < 0.97)
    mask = (reach < 1) & in_view
    dome = (0.6 + 0.35 * np.sqrt((1 - reach**2).clip(0))) * (1 + 0.06 * clouds(16))
    shadow = 1 - 0.35 * np.exp(-(((reach - 1) / 0.15) ** 2))

    tissue = np.array([0.9, 0.52, 0.42]) + random.normal(0, 0.04, 3)
    lesion = tissue + np.array([0.04, -0.07, -0.03]) + random.normal(0, 0.03, 3)
    rgb = np.where(mask[..., None], dome[..., None] * lesion, wall[..., None] * tissue) * shadow[..., None]
    glints = (clouds(side // 3) > 2.8)[..., None]
    return (255 * np.where(glints, 1, rgb).clip(0, 1) * in_view[..., None]).astype(np.uint8), mask.astype(np.uint8)


def draw_dataset(folder: Path, count: int, side: int = 96, seed: int = 0) -> None:
    """Write `images/`, `masks/` and `metadata.csv`."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    names = [f"drawn-{number:04}.png" for number in range(count)]
    for number, name in enumerate(names):
        rgb, mask = draw_frame(np.random.default_rng([seed, number]), side)
        (folder / "images" / name).write_bytes(pictures.encode_image(rgb))
        (folder / "masks" / name).write_bytes(pictures.encode_mask(mask))
    groups = [f"drawing-{seed}-{number // FRAMES_PER_PATIENT}" for number in range(count)]
    (folder / "metadata.csv").write_bytes(to_csv(pd.DataFrame({"file_name": names, "group": groups})))
