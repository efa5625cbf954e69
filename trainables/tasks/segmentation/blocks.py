"""What PraNet, Polyp-PVT and CASCADE share."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.errors import UserError
from trainables.pretrained import loading

STRIDES = [4, 8, 16, 32]
WIDTH = 32
"""That of the maps which `Fusion` takes."""


def backbone(name: str, pretrained: bool, **options: Any) -> tuple[nn.Module, list[int]]:
    """A timm network that gives four maps, from a quarter of the image's size down, and their channels."""
    with loading(f"the backbone '{name}'", otherwise="set `pretrained: false`"):
        network: Any = timm.create_model(name, pretrained, features_only=True, out_indices=(-4, -3, -2, -1), **options)
    if network.feature_info.reduction() != STRIDES:
        raise UserError(f"The backbone '{name}' has no maps at strides {STRIDES}. Name one that has, such as resnet50.")
    return network, network.feature_info.channels()


def conv_norm(inputs: int, outputs: int, kernel: int | tuple[int, int] = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding="same", dilation=dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def resized(x: Tensor, like: Tensor, aligned: bool = False) -> Tensor:
    return F.interpolate(x, like.shape[2:], mode="bilinear", align_corners=aligned)


def at_full_size(maps: Sequence[Tensor], images: Tensor) -> Tensor:
    """The supervised maps, as the channels of one tensor."""
    return torch.cat([resized(each, images) for each in maps], dim=1)


class ChannelAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(1, channels // 16)
        self.mix = nn.Sequential(nn.Linear(channels, hidden, False), nn.ReLU(), nn.Linear(hidden, channels, False))

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.mix(x.mean((2, 3))) + self.mix(x.amax((2, 3)))).sigmoid()[..., None, None]


class SpatialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.mix = nn.Conv2d(2, 1, 7, padding="same", bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mix(torch.stack([x.mean(1), x.amax(1)], dim=1)).sigmoid()


class Fusion(nn.Module):
    """The cascade fusion of three maps, from fine to coarse. It gives 3·WIDTH channels at the finest size."""

    def __init__(self) -> None:
        super().__init__()
        self.high_to_middle, self.high_to_low, self.middle_to_low, self.high = (
            conv_norm(WIDTH, WIDTH) for _ in range(4)
        )
        self.middle, self.lifted = (conv_norm(2 * WIDTH, 2 * WIDTH) for _ in range(2))
        self.low = conv_norm(3 * WIDTH, 3 * WIDTH)

    def forward(self, low: Tensor, middle: Tensor, high: Tensor) -> Tensor:
        def up(x: Tensor) -> Tensor:
            return F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True)

        high = up(high)
        gated = self.high_to_low(up(high)) * self.middle_to_low(up(middle)) * low
        middle = self.middle(torch.cat([self.high_to_middle(high) * middle, self.high(high)], dim=1))
        return self.low(torch.cat([gated, self.lifted(up(middle))], dim=1))
