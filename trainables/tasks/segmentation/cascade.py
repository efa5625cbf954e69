"""CASCADE: a decoder of attention gates and attention blocks, with a map from each of its four stages."""

import torch
from torch import Tensor, nn

from trainables.tasks.segmentation.blocks import ChannelAttention, SpatialAttention, at_full_size


def convolution(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding="same"), nn.BatchNorm2d(outputs))


def two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, 3), nn.ReLU(), convolution(outputs, outputs, 3), nn.ReLU())


class Step(nn.Module):
    """Doubles the size, and joins the gated features of that size."""

    def __init__(self, inputs: int, outputs: int, gate: int) -> None:
        super().__init__()
        self.up = nn.Sequential(nn.Upsample(scale_factor=2), convolution(inputs, outputs, 3), nn.ReLU())
        self.of_deep, self.of_skip = convolution(outputs, gate, 1), convolution(outputs, gate, 1)
        self.gate = nn.Sequential(nn.ReLU(), convolution(gate, 1, 1), nn.Sigmoid())

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        deep = self.up(deep)
        return torch.cat([skip * self.gate(self.of_deep(deep) + self.of_skip(skip)), deep], dim=1)


class CascadeNetwork(nn.Module):
    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        widths = channels[::-1]
        joined, gates = [widths[0], *(2 * each for each in widths[1:])], [*widths[2:], widths[-1] // 2]
        self.backbone, self.entry = backbone, nn.Conv2d(widths[0], widths[0], 1)
        self.steps = nn.ModuleList(map(Step, widths, widths[1:], gates))
        self.channel_attentions, self.spatial_attention = (
            nn.ModuleList(map(ChannelAttention, joined)),
            SpatialAttention(),
        )
        self.blocks = nn.ModuleList(map(two_convolutions, joined, widths))
        self.heads = nn.ModuleList(nn.Conv2d(each, 1, 1) for each in widths)

    def forward(self, images: Tensor) -> Tensor:
        x, *skips = self.backbone(images)[::-1]
        maps = []
        for stage, (attend, block, head) in enumerate(
            zip(self.channel_attentions, self.blocks, self.heads, strict=True)
        ):
            x = self.steps[stage - 1](x, skips[stage - 1]) if stage else self.entry(x)
            x = block(self.spatial_attention(attend(x)))
            maps.append(head(x))
        return at_full_size(maps, images)
