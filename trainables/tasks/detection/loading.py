"""Training batches through Ultralytics' augmentations. A batch follows from seed and step, whoever builds it."""

import random
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from trainables.examples import Examples, Union
from trainables.randomness import IMAGE, batch_rows, derived_seed
from trainables.tasks.detection import library
from trainables.tasks.detection.settings import Yolo

DEGREES, SHIFT, ZOOM, HSV, MIXUP = 30, 0.1, 0.5, (0.015, 0.7, 0.4), 0.1
SHARE_WITH_MIXING = 0.9
"""The last steps see whole frames, as the model will when it is used."""


class Frames:
    """What Ultralytics' transforms ask of a data set."""

    cache = "ram"  # or mosaics would draw from the images that were loaded last

    def __init__(self, settings: Yolo, sets: Sequence[Examples]) -> None:
        self._settings, self._union = settings, Union(sets)

    def __len__(self) -> int:
        return len(self._union)

    def get_image_and_label(self, row: int) -> dict[str, Any]:
        example = self._union[row]
        image, (corners, classes) = example.images[0, ..., ::-1].copy(), self._settings.truths(example)[0]
        return {
            "img": image,
            "im_file": "",
            "ori_shape": image.shape[:2],
            "resized_shape": image.shape[:2],
            "cls": np.array([self._settings.class_names.index(name) for name in classes], np.float32).reshape(-1, 1),
            "instances": library.Instances(corners.astype(np.float32), np.zeros((0, 1000, 2)), bbox_format="xyxy"),
        }


def transforms(frames: Frames, parts: Sequence[str], side: int) -> Any:
    """Only what `parts` names. Ultralytics' own chain would add blurs if albumentations happened to be installed."""
    augment, framing, rest = library.augment, list[Any](), list[Any]()
    if "mosaic" in parts:
        framing.append(augment.Mosaic(frames, side))
    if {"mosaic", "rotation", "scale"} & set(parts):
        shift, zoom = (SHIFT, ZOOM) if "scale" in parts else (0, 0)
        framing.append(augment.RandomPerspective(DEGREES * ("rotation" in parts), shift, zoom, size=(side, side)))
    if "mixup" in parts:
        rest.append(augment.MixUp(frames, augment.Compose(framing), MIXUP))
    if "colour" in parts:
        rest.append(augment.RandomHSV(*HSV))
    if "flips" in parts:
        rest += [augment.RandomFlip(direction=direction) for direction in ("vertical", "horizontal")]
    return augment.Compose([*framing, *rest, augment.Format()])


class YoloBatches(Dataset[dict[str, Any]]):
    def __init__(self, settings: Yolo, sets: Sequence[Examples], seed: int) -> None:
        self._settings, self._frames, self._seed = settings, Frames(settings, sets), seed
        whole_frames = [part for part in settings.augment if part not in ("mosaic", "mixup")]
        self._early, self._late = (
            transforms(self._frames, p, settings.image_size) for p in (settings.augment, whole_frames)
        )

    def __getitem__(self, step: int) -> dict[str, Any]:
        seed = derived_seed(self._seed, IMAGE, step)
        random.seed(seed)  # the transforms draw from these two
        np.random.seed(seed)
        transform = self._early if step < SHARE_WITH_MIXING * self._settings.steps else self._late
        rows = batch_rows(step, self._settings.batch, len(self._frames), self._seed)
        samples = [transform(self._frames.get_image_and_label(row)) for row in rows]
        wanted = ("img", "cls", "bboxes", "batch_idx")
        return library.YOLODataset.collate_fn([{key: sample[key] for key in wanted} for sample in samples])

    def starting_at(self, step: int, device: torch.device) -> Iterator[dict[str, Any]]:
        """On a GPU, the trial's spare cores build batches ahead. On a CPU they are busy with the network."""
        on_gpu = device.type == "cuda"
        workers, steps = (torch.get_num_threads() - 1) * on_gpu, range(step, self._settings.steps)
        loader = DataLoader(
            self, None, sampler=steps, num_workers=workers, pin_memory=on_gpu, generator=torch.Generator()
        )
        if workers and sys.platform == "linux":
            loader.multiprocessing_context = "fork"  # Python's default would copy every image into each worker
        return iter(loader)
