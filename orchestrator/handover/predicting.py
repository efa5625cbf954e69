"""An arm's model on new images, without Ray."""

import json
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd

from orchestrator.datasets import pictures, preparation
from orchestrator.datasets.sheets import BOX, OUTLINE
from orchestrator.datasets.tables import to_csv
from orchestrator.destinations import appearing_whole, write_file
from orchestrator.handover.frames import Frame, frames_at
from orchestrator.handover.models import BestModel
from orchestrator.watching import Watcher
from trainables.errors import UserError
from trainables.examples import Examples
from trainables.metrics.masks import at_size
from trainables.tasks.settings import Classification, Detection

CHUNK = 128

Window = tuple[int, int, int, int]
"""Left, top, width and height of what the model saw."""


def predict(model: BestModel, source: Path, folder: Path, watcher: Watcher) -> int:
    """Returns the number of frames."""
    task, done = model.task, 0
    kind = _Boxes if isinstance(task, Detection) else _Classes if isinstance(task, Classification) else _Masks
    with appearing_whole(folder) as draft, closing(frames_at(source)) as frames:
        writer = kind(model, draft)
        for (name, rgb), window, prediction in _predictions(model, iter(frames)):
            frames.overlay(draft, name, writer.add(name, rgb.copy(), window, prediction))
            watcher.progress("predicting", done := done + 1, frames.count)
        if not done:
            raise UserError(f"{source} has no frame that can be read. Convert it to MP4.")
        writer.finish()
    if frames.left_out:
        watcher.note(f"{frames.left_out} masks and previews in {source} were left out.")
    if done < frames.count:
        watcher.note(f"{source} announces {frames.count} frames, but ends after {done}. It may be damaged.")
    return done


def _predictions(model: BestModel, frames: Iterator[Frame]) -> Iterator[tuple[Frame, Window, Any]]:
    from trainables.devices import best_device

    while chunk := list(islice(frames, CHUNK)):
        images, windows = zip(*(_prepared(model, rgb) for _, rgb in chunk), strict=True)
        found = model.task.predict(model.weights, Examples(np.stack(images)), best_device())
        yield from zip(chunk, windows, found, strict=True)
        del chunk  # or two chunks of whole frames would be in memory


def _prepared(model: BestModel, rgb: np.ndarray) -> tuple[np.ndarray, Window]:
    window = 0, 0, rgb.shape[1], rgb.shape[0]
    if model.crops:
        with suppress(pictures.BadFile):  # a video's dark frames have no field of view, and are taken whole
            rgb, _, window = preparation.cropped(rgb)
    if model.histogram is not None:
        rgb = preparation.match_histogram(rgb, model.histogram)
    return pictures.resize_image(rgb, model.task.image_size), window


def _stroke(rgb: np.ndarray) -> int:
    return max(1, round(rgb.shape[0] / 300))


def _caption(rgb: np.ndarray, text: str, left: float, top: float) -> None:
    scale = rgb.shape[0] / 700
    corner = round(left + 8 * scale), round(top + 30 * scale)
    cv2.putText(rgb, text, corner, cv2.FONT_HERSHEY_SIMPLEX, scale, BOX, _stroke(rgb), cv2.LINE_AA)


class _Writer:
    """`add` notes one prediction, and returns the frame with it drawn on."""

    columns: list[str] | None = None
    """For a table that may have no rows."""

    def __init__(self, model: BestModel, folder: Path) -> None:
        self.task: Any = model.task
        self.folder, self.rows = folder, list[dict[str, Any]]()

    def finish(self) -> None:
        (self.folder / "predictions.csv").write_bytes(to_csv(pd.DataFrame(self.rows, columns=self.columns)))


class _Masks(_Writer):
    def add(self, name: str, rgb: np.ndarray, window: Window, prediction: Any) -> np.ndarray:
        (left, top, width, height), mask = window, np.zeros(rgb.shape[:2], np.uint8)
        mask[top : top + height, left : left + width] = at_size(prediction, (width, height))
        write_file(self.folder / "masks" / f"{name}.png", pictures.encode_mask(mask, depth=8))
        self.rows.append({"id": name, "polyp_share": mask.mean()})
        contours = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        return cv2.drawContours(rgb, contours, -1, OUTLINE, _stroke(rgb))


class _Classes(_Writer):
    def add(self, name: str, rgb: np.ndarray, window: Window, prediction: Any) -> np.ndarray:
        label = self.task.class_names[prediction.argmax()]
        each = {f"probability[{own}]": share for own, share in zip(self.task.class_names, prediction, strict=True)}
        self.rows.append({"id": name, "label": label} | each)
        _caption(rgb, f"{label} {prediction.max():.2f}", 0, 0)
        return rgb


class _Boxes(_Writer):
    """The table and the overlays have the boxes above the validation threshold. AP needs the rest too."""

    columns = ["id", "label", "score", "x0", "y0", "x1", "y1"]

    def __init__(self, model: BestModel, folder: Path) -> None:
        super().__init__(model, folder)
        self._confidence = self.task.threshold(model.weights)
        self._coco: dict[str, list[dict[str, Any]]] = {"images": [], "annotations": []}

    def add(self, name: str, rgb: np.ndarray, window: Window, prediction: Any) -> np.ndarray:
        images, annotations = self._coco.values()
        images.append(
            {"id": len(images) + 1, "file_name": f"{name}.png", "width": rgb.shape[1], "height": rgb.shape[0]}
        )
        corners = (prediction.corners * (window[2:] * 2) + window[:2] * 2).round(2).tolist()
        for (x0, y0, x1, y1), label, score in zip(corners, prediction.classes, prediction.scores, strict=True):
            about = {"image_id": len(images), "category_id": self.task.class_names.index(label) + 1, "score": score}
            annotations.append({"id": len(annotations) + 1, "bbox": [x0, y0, x1 - x0, y1 - y0]} | about)
            if score >= self._confidence:
                self.rows.append({"id": name, "label": label, "score": score, "x0": x0, "y0": y0, "x1": x1, "y1": y1})
                cv2.rectangle(rgb, (round(x0), round(y0)), (round(x1), round(y1)), BOX, _stroke(rgb))
                _caption(rgb, f"{label} {score:.2f}", x0, y0)
        return rgb

    def finish(self) -> None:
        super().finish()
        categories = [{"id": number, "name": name} for number, name in enumerate(self.task.class_names, 1)]
        (self.folder / "boxes.json").write_text(json.dumps(self._coco | {"categories": categories}))
