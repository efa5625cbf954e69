"""The classifier's settings. The defaults are paper 003's."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from trainables.examples import Examples
from trainables.settings import ImageSize
from trainables.tasks.settings import Classification

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run


class Classifier(Classification):
    output = "N x classes: their probabilities."
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "image_size": 64,
            "network": "resnet10t",
            "pretrained": False,
            "schedule": "cosine",
            "steps": 300,
            "batch": 16,
        }
    }

    network: str = "resnet50.a1_in1k"
    """By timm name."""
    pretrained: bool = True
    image_size: ImageSize = 224
    steps: PositiveInt = 1000
    batch: Annotated[int, Field(ge=2)] = 32
    learning_rate: PositiveFloat = 1e-3

    def preflight(self) -> None:
        from trainables.pretrained import check_accepts
        from trainables.tasks.classification.training import network

        check_accepts(self.network, network(self, download=True), self.image_size)

    def learner(
        self, train: Sequence[Examples], validation: Examples, seed: int, run: Run, borrowed: bytes | None
    ) -> Learner:
        from trainables.tasks.classification.training import ClassificationLearner

        return ClassificationLearner(self, train, validation, seed, run)

    def deployed(self, weights: bytes) -> dict[str, bytes]:
        from torch import nn

        from trainables.tasks.classification.training import loaded
        from trainables.tasks.deploying import as_onnx

        return {"model.onnx": as_onnx(nn.Sequential(loaded(self, weights), nn.Softmax(1)), self.image_size)}

    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[np.ndarray]:
        from trainables.tasks.classification.training import predict

        return predict(self, weights, examples, device)
