"""YOLO's settings. The defaults are paper 002's detector."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import safetensors.numpy
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat

from trainables.examples import Examples
from trainables.settings import AnyCase, Schedule
from trainables.tasks.settings import Detection, Loan

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.metrics.boxes import Detections
    from trainables.run import Run


class Yolo(Detection):
    augmentations = (*Detection.augmentations, "mosaic", "mixup")
    output = (
        "As from Ultralytics, in pixels of the input. N x (4 + classes) x candidates: centre, size and each class's "
        "score, for NMS at an IoU of 0.7. A head that needs no NMS gives N x 300 x 6: corners, score and class."
    )
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "image_size": 64,
            "network": "yolov5n",
            "pretrained": False,
            "optimiser": "adamw",
            "learning_rate": 0.004,
            "steps": 800,
            "batch": 16,
        }
    }

    network: str = "yolov5m"
    """One of Ultralytics' detection models by name, or a `.pt` or `.yaml` file."""
    pretrained: bool = True
    """Start a named model from Ultralytics' COCO weights."""
    batch: Annotated[int, Field(ge=2)] = 64
    optimiser: Annotated[Literal["sgd", "adamw"], AnyCase] = "sgd"
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 5e-4
    warmup_steps: NonNegativeInt = 100
    schedule: Schedule = "linear"

    @property
    def loan(self) -> Loan | None:
        is_file = self.network.lower().endswith((".pt", ".yaml", ".yml"))
        return Loan(self.network, is_file) if is_file or self.pretrained else None

    def identity(self) -> dict[str, Any]:
        """A file counts by its content, as an input of the trial, and not by its folder."""
        return super().identity() | {"network": Path(self.network).name}

    def threshold(self, weights: bytes) -> float:
        return float(safetensors.numpy.load(weights)["threshold"])

    def preflight(self) -> None:
        from trainables.tasks.detection import networks

        if not (self.loan and self.loan.is_file):
            networks.starting_network(self, None)

    def borrow(self, file: Path | None) -> bytes:
        from trainables.tasks.detection import networks

        return networks.converted(file or networks.downloaded(self.network))

    def learner(
        self, train: Sequence[Examples], validation: Examples, seed: int, run: Run, borrowed: bytes | None
    ) -> Learner:
        from trainables.tasks.detection.training import YoloLearner

        return YoloLearner(self, train, validation, seed, run, borrowed)

    def deployed(self, weights: bytes) -> dict[str, bytes]:
        import torch

        from trainables.tasks.deploying import as_onnx
        from trainables.tasks.detection.networks import Detector

        detector = Detector.load(self, weights, torch.device("cpu"))
        return {"model.pt": detector.for_ultralytics(self.image_size), "model.onnx": as_onnx(detector, self.image_size)}

    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Detections]:
        from trainables.tasks.detection.networks import Detector

        return Detector.load(self, weights, device).detect(examples)
