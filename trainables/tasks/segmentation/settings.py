"""The segmenters. Each is a network; training and prediction are shared."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from trainables.examples import Examples
from trainables.settings import AnyCase, ImageSize, Schedule
from trainables.tasks.settings import Task

if TYPE_CHECKING:
    import torch

    from trainables.learner import Learner
    from trainables.run import Run
    from trainables.tasks.findings import Finding

Loss = Annotated[Literal["dice", "structure", "structure_plain_bce"], AnyCase]
TINY = {"image_size": 64, "learning_rate": 3e-3, "schedule": "cosine", "steps": 400}


class Segmenter(Task):
    main_metric, needs, confident = "dice", "mask", 0.8
    output = "N x size x size: the probability of polyp. Resize it bilinearly to the image, then apply the threshold."

    learning_rate: PositiveFloat = 1e-4
    schedule: Schedule = "plateau"
    loss: Loss = "dice"
    multi_scale: bool = False
    """Use each batch for three steps, at 0.75, 1 and 1.25 times the size."""
    clip: PositiveFloat | None = None
    """The largest value of any element of a gradient."""

    @property
    def steps_for_a_batch(self) -> int:
        return len(self.training_sizes)

    @property
    def training_sizes(self) -> tuple[int, ...]:
        side, quarter = self.image_size, 32 * max(1, round(self.image_size / 128))
        return (max(32, side - quarter), side, side + quarter) if self.multi_scale else (side,)

    @abstractmethod
    def network(self, download: bool) -> torch.nn.Module:
        """From normalised images to maps of logits, each supervised, whose sum is the prediction.

        `download` is false when trained weights follow.
        """

    def learner(
        self, train: Sequence[Examples], validation: Examples, seed: int, run: Run, borrowed: bytes | None
    ) -> Learner:
        from trainables.tasks.segmentation.training import SegmentationLearner

        return SegmentationLearner(self, train, validation, seed, run)

    def predict(self, weights: bytes, examples: Examples, device: torch.device) -> Iterator[np.ndarray]:
        from trainables.tasks.segmentation.training import probabilities

        return probabilities(self, weights, examples, device)

    def deployed(self, weights: bytes) -> dict[str, bytes]:
        from trainables.tasks.deploying import as_onnx
        from trainables.tasks.segmentation.training import Segmenting

        return {"model.onnx": as_onnx(Segmenting(self, weights), self.image_size)}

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
        from trainables.pretrained import check_accepts

        check_accepts(f"{self.architecture} on {self.encoder}", self.network(download=True), *self.training_sizes)


class OnBackbone(Segmenter):
    """The three segmenters of paper 003, under its recipe."""

    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": TINY | {"backbone": "pvt_v2_b0", "pretrained": False, "learning_rate": 1e-3}
    }

    backbone: str = "pvt_v2_b2.in1k"
    """By timm name."""
    pretrained: bool = True
    image_size: ImageSize = 352
    steps: PositiveInt = 27_300
    schedule: Schedule = "step"
    loss: Loss = "structure"
    multi_scale: bool = True
    clip: PositiveFloat | None = 0.5

    def features(self, download: bool) -> tuple[torch.nn.Module, list[int]]:
        from trainables.tasks.segmentation.blocks import backbone

        stochastic_depth = {"drop_path_rate": 0.1} if self.backbone.startswith("pvt") else {}
        return backbone(self.backbone, self.pretrained and download, **stochastic_depth)

    def preflight(self) -> None:
        from trainables.pretrained import check_accepts

        check_accepts(self.backbone, self.network(download=True), *self.training_sizes)


class Pranet(OnBackbone):
    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": OnBackbone.presets["tiny"] | {"backbone": "resnet10t"}}

    backbone: str = "res2net50d.in1k"

    def network(self, download: bool) -> torch.nn.Module:
        from trainables.tasks.segmentation.pranet import PranetNetwork

        return PranetNetwork(*self.features(download))


class PolypPvt(OnBackbone):
    def network(self, download: bool) -> torch.nn.Module:
        from trainables.tasks.segmentation.polyp_pvt import PolypPvtNetwork

        return PolypPvtNetwork(*self.features(download))


class Cascade(OnBackbone):
    def network(self, download: bool) -> torch.nn.Module:
        from trainables.tasks.segmentation.cascade import CascadeNetwork

        return CascadeNetwork(*self.features(download))
