"""Many images on one sheet."""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from infra.shards import Row
from orchestrator.datasets import pictures

TILE, GAP, ACROSS = 128, 4, 8
OUTLINE, BOX = (0, 255, 255), (255, 255, 0)


def _sheet(tiles: Sequence[np.ndarray]) -> bytes:
    across = min(ACROSS, len(tiles))
    padded = [np.pad(tile, ((GAP, 0), (GAP, 0), (0, 0)), constant_values=255) for tile in tiles]
    padded += [np.full_like(padded[0], 255)] * (-len(tiles) % across)
    rows = [np.hstack(padded[start : start + across]) for start in range(0, len(padded), across)]
    return pictures.encode_image(np.vstack(rows)[GAP:, GAP:])


def _plain(row: Row) -> np.ndarray:
    return pictures.resize_image(pictures.stored_image(row["image"]), TILE)


def _annotated(row: Row, boxes: bool) -> np.ndarray:
    tile = _plain(row)
    if row["mask"]:
        mask = pictures.resize_mask(pictures.stored_mask(row["mask"]), TILE)
        cv2.drawContours(tile, cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, OUTLINE)
    across, down = TILE / row["width"], TILE / row["height"]
    for box in (row["boxes"] or ()) if boxes else ():
        corner, opposite = (
            (int(box["x0"] * across), int(box["y0"] * down)),
            (int(box["x1"] * across), int(box["y1"] * down)),
        )
        cv2.rectangle(tile, corner, opposite, BOX)
    return tile


def contact_sheet(rows: Iterable[Row]) -> bytes:
    """A PNG with masks and boxes drawn on."""
    return _sheet([_annotated(row, boxes=True) for row in rows])


def sample_sheet(groups: Iterable[Iterable[Row]]) -> bytes:
    """A PNG on which each group starts a row. An annotated image is there twice, since an outline suggests a polyp."""
    tiles: list[np.ndarray] = []
    for rows in groups:
        tiles += [np.full((TILE, TILE, 3), 255, np.uint8)] * (-len(tiles) % ACROSS)
        for row in rows:
            tiles += [_plain(row)] if row["boxes"] is None else [_plain(row), _annotated(row, boxes=not row["mask"])]
    return _sheet(tiles)
