"""The residual discriminator, with a projection for the condition."""

import math

import torch
from torch import Tensor, nn

from trainables.generators.stylegan.convolution import convolve
from trainables.generators.stylegan.filters import blur, halve
from trainables.generators.stylegan.layers import EPSILON, GAIN, Dense, Mapping, activate, in_precision
from trainables.generators.stylegan.settings import Stylegan

MAPPING_DEPTH = 8


class Convolution(nn.Module):
    def __init__(self, inputs: int, outputs: int, size: int, gain: float, stride: int = 1, bias: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs, size, size))
        self.bias = nn.Parameter(torch.zeros(outputs)) if bias else None
        self.gain, self.stride, self.padding = gain, stride, size // 2 if stride == 1 else 0

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight * (self.gain / math.sqrt(self.weight[0].numel()))
        bias = None if self.bias is None else (self.gain * self.bias).to(x.dtype)
        return convolve(x, weight.to(x.dtype), bias, self.stride, self.padding)


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first = Convolution(inputs, inputs, 3, GAIN)
        # Both gains include the 1/√2 of the sum.
        self.second = Convolution(inputs, outputs, 3, GAIN / math.sqrt(2), stride=2)
        self.skip = Convolution(inputs, outputs, 1, 1 / math.sqrt(2), bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.skip(halve(x)).add_(activate(self.second(blur(activate(self.first(x)), padding=2))))


def with_deviation(x: Tensor, group: int) -> Tensor:
    """Append a channel: how much the neighbours in each group differ."""
    groups = x.unflatten(0, (-1, group))
    variance = (groups - groups.mean(1, keepdim=True)).square().mean(1)  # `var` is slow over a short axis
    deviation = (variance + EPSILON).sqrt().mean((1, 2, 3))
    return torch.cat([x, deviation.repeat_interleave(group).view(-1, 1, 1, 1).expand(-1, 1, *x.shape[2:])], dim=1)


class Discriminator(nn.Module):
    def __init__(self, settings: Stylegan, condition: int) -> None:
        super().__init__()
        self.image_size, last = settings.image_size, settings.width_at(4)
        self.group = settings.deviation_group
        widths = [settings.width_at(self.image_size >> octave) for octave in range(int(math.log2(self.image_size)) - 1)]
        self.from_rgb = Convolution(3, widths[0], 1, GAIN)
        self.blocks = nn.ModuleList(map(Block, widths, widths[1:]))
        self.last = Convolution(last + 1, last, 3, GAIN)
        self.dense = Dense(16 * last, last, activated=True)
        self.head = Dense(last, last if condition else 1)
        self.projection = Mapping(0, condition, last, MAPPING_DEPTH) if condition else None

    def forward(self, images: Tensor, condition: Tensor) -> Tensor:
        x = in_precision(images, self.image_size, self.image_size).contiguous(memory_format=torch.channels_last)
        x = activate(self.from_rgb(x))
        for block in self.blocks:
            x = block(x)
            x = in_precision(x, x.shape[2], self.image_size)
        x = self.head(self.dense(activate(self.last(with_deviation(x, self.group))).flatten(1)))
        if self.projection:
            x = x * self.projection(None, condition) / math.sqrt(x.shape[1])
        return x.sum(1)
