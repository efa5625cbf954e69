"""New images for a model, from files or from a video, and the overlays that go back in the same form."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from orchestrator.datasets import pictures
from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES, folder_of, is_preview
from orchestrator.datasets.layouts.pairing import Owners, separate
from orchestrator.datasets.sources import pictures_in
from orchestrator.datasets.threads import in_threads
from orchestrator.destinations import write_file
from trainables.errors import UserError

USUAL_FRAME_RATE = 25

Frame = tuple[str, np.ndarray]
"""A path for its results, with no extension, and its pixels."""


class ImageFiles:
    def __init__(self, path: Path) -> None:
        self._root, found = pictures_in(path)
        names = [name for name in found if not is_preview(folder_of(name))]
        images, masks = separate(names)
        paired = set(filter(Owners([*map(Item, images)]).of, masks))  # a name alone, such as Ann's, makes no mask
        self._names = [name for name in names if name not in paired]
        if not self._names:
            raise UserError(f"There is no image at {path}. Name a folder of images, one image, or a video.")
        if len({Path(name).with_suffix("") for name in self._names}) < len(self._names):
            raise UserError(
                f"Two images in {path} differ only in their extension, so their results would clash. Rename one."
            )
        self.count, self.left_out = len(self._names), len(found) - len(self._names)

    def __iter__(self) -> Iterator[Frame]:
        def read(name: str) -> Frame:
            try:
                return name.rpartition(".")[0], pictures.Picture((self._root / name).read_bytes()).rgb()
            except pictures.BadFile as problem:
                raise UserError(f"{self._root / name} {problem}. Mend or remove it.") from problem
            except OSError as error:
                raise UserError(f"Cannot read {self._root / name}: {error.strerror}. Mend or remove it.") from error

        return in_threads(read, self._names)

    def overlay(self, folder: Path, name: str, rgb: np.ndarray) -> None:
        write_file(folder / "overlays" / f"{name}.jpg", cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes())

    def close(self) -> None:
        pass


class Video:
    def __init__(self, path: Path) -> None:
        self._reader = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self._writer: Any = None
        if not self._reader.isOpened():
            raise UserError(f"{path} is neither an image nor a video that OpenCV reads. Convert it to MP4.")
        self.count, self.left_out = int(self._reader.get(cv2.CAP_PROP_FRAME_COUNT)), 0

    def __iter__(self) -> Iterator[Frame]:
        number = 0
        while (bgr := self._reader.read()[1]) is not None:
            yield f"frame-{(number := number + 1):06}", cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)

    def overlay(self, folder: Path, name: str, rgb: np.ndarray) -> None:
        if not self._writer:
            rate, codec = self._reader.get(cv2.CAP_PROP_FPS) or USUAL_FRAME_RATE, cv2.VideoWriter.fourcc(*"mp4v")
            self._writer = cv2.VideoWriter(str(folder / "overlay.mp4"), codec, round(rate, 2), rgb.shape[1::-1])
            if not self._writer.isOpened():  # MPEG-4 cannot express every rate
                raise UserError("OpenCV cannot write an overlay for this video. Convert it to 25 frames a second.")
        self._writer.write(cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        if self._writer:
            self._writer.release()


def frames_at(path: Path) -> ImageFiles | Video:
    if not path.exists():
        raise UserError(f"{path} does not exist. Correct the path.")
    return Video(path) if path.is_file() and not path.name.lower().endswith(IMAGE_SUFFIXES) else ImageFiles(path)
