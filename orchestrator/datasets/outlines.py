"""Lesions as polygons for pages to draw. Each is x, y, x, y, … in shares of the frame."""

import cv2
import numpy as np

from infra.shards import Row
from orchestrator.datasets.classes import boxes_of
from orchestrator.datasets.pictures import stored_mask

MOST_OUTLINES, TOLERANCE = 10, 0.004

Outlines = list[list[float]]


def around_mask(mask: np.ndarray) -> Outlines:
    contours = cv2.findContours(mask.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    largest = sorted(contours, key=cv2.contourArea, reverse=True)[:MOST_OUTLINES]
    corners = (cv2.approxPolyDP(each, TOLERANCE * max(mask.shape), closed=True) for each in largest)
    return [((each + 0.5) / mask.shape[::-1]).round(3).ravel().tolist() for each in corners]


def around_boxes(corners: np.ndarray) -> Outlines:
    return corners[:MOST_OUTLINES, [0, 1, 2, 1, 2, 3, 0, 3]].round(3).tolist()


def of_row(row: Row) -> Outlines:
    if row["mask"]:
        return around_mask(stored_mask(row["mask"]))
    return around_boxes(boxes_of(row).corners) if row["boxes"] else []
