"""Ultralytics' detection networks: by name, from a file, or from polyplab's own weights."""

import io
import math
import re
import urllib.request
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.batches import in_order
from trainables.devices import place
from trainables.errors import UserError
from trainables.examples import Examples
from trainables.metrics.boxes import MOST_BOXES, USUAL_CONFIDENCE, Detections
from trainables.tasks.detection import library
from trainables.tasks.detection.settings import Yolo
from trainables.weights import as_json, from_json, serialise

RELEASE = "https://github.com/ultralytics/assets/releases/download/v8.4.0"
LOWEST_CONFIDENCE, NMS_IOU, BATCH, SECONDS_TO_ANSWER = 0.001, 0.7, 32, 20

Architecture = dict[str, Any]


def named_architecture(name: str) -> Architecture:
    try:
        return library.tasks.yaml_model_load(re.sub(r"(?<=[nsmlx6])u$", "", name.lower()) + ".yaml")
    except FileNotFoundError as error:
        raise UserError(
            f"Ultralytics has no model called '{name}'. Give `network` a name such as yolov5m or yolo11n, "
            "or a .pt or .yaml file."
        ) from error


def detector(architecture: Architecture, classes: int) -> Any:
    if (head := architecture["head"][-1][2]) not in ("Detect", "v10Detect"):
        raise UserError(f"`network` ends in the head {head}, which is no YOLO detector. Name a detection model.")
    return library.tasks.DetectionModel(architecture, nc=classes, verbose=False)


def downloaded(name: str) -> Path:
    """The COCO weights of a named model, fetched once into the user's cache. Its YOLOv5 files end in a `u`."""
    otherwise = "Give `network` a .pt file, or set `pretrained: false`."
    file = next((f for f in (f"{name.lower()}u.pt", f"{name.lower()}.pt") if f in library.GITHUB_ASSETS_NAMES), None)
    if not file:
        raise UserError(f"Ultralytics publishes no weights for '{name}'. {otherwise}")
    if not (path := library.CACHE / file).exists():
        try:
            with urllib.request.urlopen(f"{RELEASE}/{file}", timeout=SECONDS_TO_ANSWER) as answer:
                path.with_suffix(".draft").write_bytes(answer.read())
        except OSError as error:
            raise UserError(f"Cannot download {RELEASE}/{file}: {error}\n{otherwise}") from error
        path.with_suffix(".draft").replace(path)
    return path


def converted(file: Path) -> bytes:
    """The architecture, and the weights if the file has any. A .pt file may hold Ultralytics' own classes only."""
    try:
        if file.suffix.lower() == ".pt":
            saved = library.tasks.torch_safe_load(str(file), safe_only=True)[0]
            network = (saved.get("ema") or saved["model"]).float()
            architecture, weights = network.yaml, network.state_dict()
        else:
            architecture, weights = library.tasks.yaml_model_load(file), {}
        built = detector(architecture, architecture["nc"])
        if weights:
            built.load_state_dict(weights)
    except UserError:
        raise
    except Exception as error:  # a loader raises all sorts on a file that is not its own
        raise UserError(
            f"{file} is no Ultralytics detection model that can be trained ({str(error).splitlines()[0]}). "
            "Name a file that the `ultralytics` package wrote, and that is not fused or exported."
        ) from error
    return serialise(weights | {"architecture": from_json(architecture | {"yaml_file": file.name})})


def starting_network(settings: Yolo, borrowed: bytes | None) -> tuple[Any, Architecture]:
    """With borrowed weights, only the layers that depend on the number of classes are new."""
    weights = safetensors.torch.load(borrowed) if borrowed else {}
    architecture = as_json(weights["architecture"]) if borrowed else named_architecture(settings.network)
    network = detector(architecture, len(settings.class_names))
    if settings.image_size % (stride := int(network.stride.max())):
        raise UserError(f"{settings.network} needs an `image_size` that is a multiple of {stride}. Change it.")
    own = network.state_dict()
    network.load_state_dict(own | {k: v for k, v in weights.items() if k in own and v.shape == own[k].shape})
    return network, architecture


class Detector(nn.Module):
    """A network with all that its use needs."""

    threshold: Tensor

    def __init__(self, settings: Yolo, network: nn.Module, architecture: Architecture) -> None:
        super().__init__()
        self.network, self.class_names = network, np.array(settings.class_names)
        self.register_buffer("architecture", from_json(architecture))
        self.register_buffer("threshold", torch.tensor(USUAL_CONFIDENCE, dtype=torch.float64))

    @classmethod
    def load(cls, settings: Yolo, weights: bytes, device: torch.device) -> Self:
        tensors = safetensors.torch.load(weights)
        architecture = as_json(tensors["architecture"])
        loaded = cls(settings, detector(architecture, len(settings.class_names)), architecture)
        loaded.load_state_dict(tensors)
        return place(loaded, device)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images)[0]

    def for_ultralytics(self, side: int) -> bytes:
        network: Any = deepcopy(self.network)
        network.names = dict(enumerate(self.class_names.tolist()))
        network.yaml = network.yaml | {"yaml_file": Path(network.yaml.get("yaml_file", "")).name}
        torch.save({"model": network, "train_args": {"task": "detect", "imgsz": side}}, file := io.BytesIO())
        return file.getvalue()

    def detect(self, examples: Examples) -> Iterator[Detections]:
        """In float32, since bfloat16 would round a box's edges to several pixels."""
        self.network.eval()
        for batch in in_order(Examples(examples.images), BATCH, self.threshold.device):
            with torch.no_grad():
                # With a time limit, NMS would return no boxes for the rest of a batch on a busy machine.
                kept = library.non_max_suppression(
                    self.network(batch.images),
                    LOWEST_CONFIDENCE,
                    NMS_IOU,
                    multi_label=True,
                    max_det=MOST_BOXES,
                    max_time_img=math.inf,
                    end2end=bool(self.network.end2end),
                )
            for found in (each.cpu().double().numpy() for each in kept):
                corners = (found[:, :4] / batch.images.shape[2]).clip(0, 1)
                yield Detections(corners, self.class_names[found[:, 5].astype(int)], found[:, 4])
