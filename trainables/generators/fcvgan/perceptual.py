"""The perceptual loss, on a frozen timm network."""

from itertools import pairwise

import timm
import torch
from timm.models.vgg import VGG
from torch import Tensor, nn

from trainables.generators.fcvgan.losses import l1
from trainables.pretrained import ImageNetInput, loading

WEIGHTS = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1)


class VggFeatures(nn.Module):
    """relu1_1 to relu5_1, the first activation at each scale. timm's own taps are the last."""

    def __init__(self, vgg: VGG) -> None:
        super().__init__()
        pools = [position for position, layer in enumerate(vgg.features) if isinstance(layer, nn.MaxPool2d)]
        relus = [position for position, layer in enumerate(vgg.features) if isinstance(layer, nn.ReLU)]
        ends = [min(relu for relu in relus if relu > pool) + 1 for pool in [-1, *pools[:-1]]]
        self.stages = nn.ModuleList(vgg.features[start:end] for start, end in pairwise([0, *ends]))

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self.stages]


class PerceptualLoss(nn.Module):
    def __init__(self, features: nn.Module) -> None:
        super().__init__()
        self.features = nn.Sequential(ImageNetInput(), features).eval().requires_grad_(False)

    def forward(self, fake: Tensor, real: Tensor) -> Tensor:
        """For images in [-1, 1]. The deepest map weighs 1, however many the network has."""
        fakes, reals = (self.features((images + 1) / 2)[::-1] for images in (fake, real))
        return torch.stack([w * l1(f, r) for w, f, r in zip(WEIGHTS[::-1], fakes, reals, strict=False)]).sum()


def feature_network(name: str, pretrained: bool) -> nn.Module:
    if name.startswith("vgg"):
        vgg = timm.create_model(name, pretrained=pretrained)
        assert isinstance(vgg, VGG)
        return VggFeatures(vgg)
    return timm.create_model(name, pretrained=pretrained, features_only=True)


def pretrained_perceptual_loss(name: str) -> PerceptualLoss:
    with loading(f"the perceptual network '{name}'", otherwise="set `perceptual: none`"):
        return PerceptualLoss(feature_network(name, pretrained=True))
