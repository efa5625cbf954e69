"""One vector for each image, from a frozen network. Real and synthetic images take the same path."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batches import in_order
from trainables.devices import place
from trainables.examples import Examples
from trainables.pretrained import ImageNetInput, loading
from trainables.quality.settings import ORIGINAL, UNTRAINED

BATCH = 32
UNTRAINED_SIDE, UNTRAINED_WIDTHS = 64, (3, 32, 64, 128)


def _untrained() -> nn.Module:
    """Fixed random filters, which tell colours and textures apart and need no download."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layers = [nn.Conv2d(*pair, 3, 2, bias=False) for pair in pairwise(UNTRAINED_WIDTHS)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(
        *(each for layer in layers for each in (layer, nn.ReLU())), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )


class _OriginalInception(nn.Module):
    """TensorFlow's weights of 2015, with its way of resizing."""

    def __init__(self) -> None:
        from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3

        super().__init__()
        self.network = FeatureExtractorInceptionV3(ORIGINAL, ["2048"], verbose=False)
        self.network.fc.bias = None  # as in the first code for the Inception score

    def forward(self, images: Tensor) -> Tensor:
        return self.network((255 * images).round().byte())[0]


class Features(nn.Module):
    """`name` is a timm name, UNTRAINED or ORIGINAL. `key` is the setting that names it."""

    def __init__(self, name: str, key: str, device: torch.device, with_classes: bool = False) -> None:
        super().__init__()
        with loading(f"the network '{name}'", otherwise=f"set `{key}: none`"):
            self.side, network, head = _parts(name, with_classes)
        self.network, self.device = place(network, device).eval().requires_grad_(False), device
        self.head = head.to(device).requires_grad_(False) if with_classes and isinstance(head, nn.Linear) else None

    def forward(self, images: Tensor) -> Tensor:
        """For images in [0, 1]."""
        if self.side:
            images = F.interpolate(images, self.side, mode="bilinear", antialias=images.shape[2] > self.side)
        return self.network(images)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        assert self.head
        return self.head(torch.from_numpy(features).to(self.device)).softmax(1).cpu().numpy()

    @torch.no_grad()
    def of(self, examples: Examples) -> Tensor:
        return torch.cat([self(batch.images) for batch in in_order(examples, BATCH, self.device)])


def _parts(name: str, with_classes: bool) -> tuple[int | None, nn.Module, nn.Module | None]:
    """The side that images are resized to, the network, and its last layer."""
    if name.lower() == UNTRAINED:
        return UNTRAINED_SIDE, nn.Sequential(ImageNetInput(), _untrained()), None
    if name.lower() == ORIGINAL:
        original = _OriginalInception()
        return None, original, original.network.fc
    import timm  # slow to load

    network: Any = timm.create_model(name, pretrained=True, num_classes=None if with_classes else 0)
    inputs, head = timm.data.resolve_model_data_config(network), network.get_classifier()
    network.reset_classifier(0)
    return inputs["input_size"][-1], nn.Sequential(ImageNetInput(inputs["mean"], inputs["std"]), network), head
