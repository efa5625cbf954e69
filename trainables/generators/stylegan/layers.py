"""What the generators and the discriminator share. Weights are stored as N(0, 1) and scaled when used."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.devices import has_fast_bfloat16

SLOPE = 0.2
GAIN = math.sqrt(2)
"""The activation's gain. It commutes with the leaky ReLU, so layers fold it into a factor that they apply anyway."""
EPSILON = 1e-8
MAPPING_RATE = 0.01
LOW_PRECISION_OCTAVES = 4


def activate(x: Tensor) -> Tensor:
    return F.leaky_relu_(x, SLOPE)


def unit_mean_square(x: Tensor) -> Tensor:
    return x * (x.square().mean(1, keepdim=True) + EPSILON).rsqrt()


def in_precision(x: Tensor, resolution: int, image_size: int) -> Tensor:
    """bfloat16 in the highest resolutions of a GPU. It has float32's range, so nothing needs clamping."""
    is_high = resolution > max(4, image_size >> LOW_PRECISION_OCTAVES)
    return x.to(torch.bfloat16 if is_high and has_fast_bfloat16(x.device) else torch.get_default_dtype())


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, bias: float = 0, activated: bool = False, rate: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full([outputs], float(bias)))
        self.activated, self.gain = activated, rate * (GAIN if activated else 1)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.addmm(self.bias, x, self.weight.T, beta=self.gain, alpha=self.gain / math.sqrt(x.shape[1]))
        return activate(x) if self.activated else x


class Mapping(nn.Module):
    """From a latent, a condition, or both, to w."""

    def __init__(self, latent: int, condition: int, width: int, depth: int) -> None:
        super().__init__()
        self.embedding = Dense(condition, width) if condition else None
        self.entry = Dense(latent + (width if condition else 0), width, activated=True, rate=MAPPING_RATE)
        self.rest = nn.Sequential(*(Dense(width, width, activated=True, rate=MAPPING_RATE) for _ in range(depth - 1)))

    def forward(self, z: Tensor | None, condition: Tensor) -> Tensor:
        parts = ([] if z is None else [z]) + ([self.embedding(condition)] if self.embedding else [])
        return self.rest(self.entry(torch.cat([unit_mean_square(part) for part in parts], dim=1)))


class Style(nn.Module):
    """One factor for each input channel. StyleSplit makes it s1·s2 + s3."""

    def __init__(self, latent: int, channels: int, split: bool) -> None:
        super().__init__()
        self.affine, self.split = Dense(latent, channels * (3 if split else 1), bias=1), split

    def forward(self, w: Tensor) -> Tensor:
        if not self.split:
            return self.affine(w)
        first, second, third = self.affine(w).chunk(3, dim=1)
        return torch.addcmul(third, first, second)


def demodulation(weight: Tensor, styles: Tensor) -> Tensor:
    """1/‖W·s‖ for each image and output channel, without forming W·s."""
    return (styles.square() @ weight.square().sum((2, 3)).T + EPSILON).rsqrt()


def per_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.to(like.dtype)[..., None, None]


class ToRgb(nn.Module):
    """A modulated 1×1 convolution with no demodulation. Its weights are so few that each image gets its own."""

    def __init__(self, latent: int, channels: int, split: bool) -> None:
        super().__init__()
        self.style = Style(latent, channels, split)
        self.weight = nn.Parameter(torch.randn(3, channels))
        self.bias = nn.Parameter(torch.zeros(3))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        weights = self.weight * self.style(w)[:, None] / math.sqrt(x.shape[1])
        rgb = x.permute(0, 2, 3, 1).flatten(1, 2) @ weights.to(x.dtype).mT
        return (rgb.mT + self.bias[:, None]).unflatten(2, x.shape[2:])
