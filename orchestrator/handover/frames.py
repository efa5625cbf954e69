"""New images for a model, from files or from a video, and the overlays that go back in the same form."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from orchestrator.datasets import pictures
from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from orchestrator.datasets.layouts.pairing import separate
from orchestrator.datasets.sources import files_in
from orchestrator.datasets.threads import in_threads
from trainables.errors import UserError

USUAL_FRAME_RATE = 25

Frame = tuple[str, np.ndarray]
"""A path for its results, with no extension, and its pixels."""


class ImageFiles:
    def __init__(self, path: Path) -> None:
        names = [path.name] if path.is_file() else [n for n in files_in(path) if n.lower().endswith(IMAGE_SUFFIXES)]
        self._root, self._names = path.parent if path.is_file() else path, separate(names)[0] or names
        if not self._names:
            raise UserError(f"There is no image at {path}. Name a folder of images, one image, or a video.")
        if len({Path(name).with_suffix("") for name in self._names}) < len(self._names):
            raise UserError(
                f"Two images in {path} differ only in their extension, so their results would clash. Rename one."
            )
        self.count = len(self._names)

    def __iter__(self) -> Iterator[Frame]:
        def read(name: str) -> Frame:
            try:
                return name.rpartition(".")[0], pictures.Picture((self._root / name).read_bytes()).rgb()
            except pictures.BadFile as problem:
                raise UserError(f"{self._root / name} {problem}. Mend or remove it.") from problem

        return in_threads(read, self._names)

    def overlay(self, folder: Path, name: str, rgb: np.ndarray) -> None:
        (path := folder / "overlays" / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())

    def close(self) -> None:
        pass


class Video:
    def __init__(self, path: Path) -> None:
        self._reader = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self._writer: Any = None
        if not self._reader.isOpened():
            raise UserError(f"{path} is neither an image nor a video that OpenCV reads. Convert it to MP4.")
        self.count = int(self._reader.get(cv2.CAP_PROP_FRAME_COUNT))

    def __iter__(self) -> Iterator[Frame]:
        number = 0
        while (bgr := self._reader.read()[1]) is not None:
            yield f"frame-{(number := number + 1):06}", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def overlay(self, folder: Path, name: str, rgb: np.ndarray) -> None:
        if not self._writer:
            rate, codec = self._reader.get(cv2.CAP_PROP_FPS) or USUAL_FRAME_RATE, cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(str(folder / "overlay.mp4"), codec, rate, rgb.shape[1::-1])
        self._writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()


def frames_at(path: Path) -> ImageFiles | Video:
    if not path.exists():
        raise UserError(f"{path} does not exist. Correct the path.")
    return Video(path) if path.is_file() and not path.name.lower().endswith(IMAGE_SUFFIXES) else ImageFiles(path)
