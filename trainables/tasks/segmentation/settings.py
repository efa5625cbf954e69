"""The segmenters. Each is a network; training and prediction are shared."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from trainables.examples import Examples
from trainables.settings import AnyCase, Schedule
from trainables.tasks.settings import Task

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run
    from trainables.tasks.findings import Finding

TINY = {"image_size": 64, "learning_rate": 3e-3, "schedule": "cosine", "steps": 400}


class Segmenter(Task):
    main_metric, needs, confident = "dice", "mask", 0.8

    learning_rate: PositiveFloat = 1e-4
    schedule: Schedule = "plateau"

    @abstractmethod
    def network(self, download: bool) -> torch.nn.Module:
        """From normalised images to one map of logits. `download` is false when trained weights follow."""

    def learner(
        self, train: Sequence[Examples], validation: Examples, seed: int, run: Run, borrowed: bytes | None
    ) -> Learner:
        from trainables.tasks.segmentation.training import SegmentationLearner

        return SegmentationLearner(self, train, validation, seed, run)

    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[np.ndarray]:
        from trainables.tasks.segmentation.training import probabilities

        return probabilities(self, weights, examples, device)

    def findings(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[Finding]:
        from trainables.tasks.findings import in_both_views, of_masks

        return map(of_masks, *in_both_views(self, weights, examples, device))


class UnetPlusPlus(Segmenter):
    """UNet++ as in the FCVGAN paper: five levels, no pretraining, no deep supervision."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": TINY | {"width": 8}}

    width: PositiveInt = 32
    """Channels at full resolution. They double at each level."""

    def network(self, download: bool) -> torch.nn.Module:
        from trainables.tasks.segmentation.unetpp import NestedUnet

        return NestedUnet(self.width)


class Smp(Segmenter):
    """Any architecture and encoder of segmentation-models-pytorch."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": TINY | {"encoder": "tu-mobilenetv3_small_050", "pretrained": False}
    }

    architecture: Annotated[str, AnyCase] = "unet"
    encoder: str = "resnet34"
    """One of smp's encoders, or `tu-` and a timm name."""
    pretrained: bool = True
    """Start the encoder from ImageNet weights."""

    def network(self, download: bool) -> torch.nn.Module:
        from trainables.tasks.segmentation.smp import smp_network

        return smp_network(self.architecture, self.encoder, self.pretrained and download)

    def preflight(self) -> None:
        from trainables.tasks.segmentation.smp import check_accepts

        check_accepts(self.network(download=True), self.image_size)
