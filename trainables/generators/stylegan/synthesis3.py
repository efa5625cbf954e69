"""StyleGAN3-T's synthesis network: waves, refined by layers that treat each feature map as a continuous signal."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.signal import firwin
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.generators.stylegan.filters import resample, resampler
from trainables.generators.stylegan.layers import (
    GAIN,
    Dense,
    Style,
    ToRgb,
    activate,
    demodulation,
    in_precision,
    per_channel,
    unit_mean_square,
)
from trainables.generators.stylegan.settings import Stylegan

LAYERS, CRITICALLY_SAMPLED, MARGIN, TAPS, OUTPUT_SCALE = 14, 2, 10, 6, 0.25


class Signal(NamedTuple):
    """A layer's output. Frequencies are in cycles per image."""

    cutoff: float
    half_width: float
    rate: int
    size: int
    width: int

    def low_pass(self, factor: int, rate: int) -> np.ndarray:
        return firwin(TAPS * factor, self.cutoff, width=2 * self.half_width, fs=rate)


def signals(settings: Stylegan) -> list[Signal]:
    side, plan = settings.image_size, []
    for layer in range(LAYERS):
        progress = min(layer / (LAYERS - CRITICALLY_SAMPLED), 1)
        cutoff = 2 * (side / 4) ** progress
        stopband = 2**2.1 * (2**0.3 * side / 2 / 2**2.1) ** progress
        rate = 2 ** math.ceil(math.log2(min(2 * stopband, side)))
        size = side if layer == LAYERS - 1 else rate + 2 * MARGIN
        plan.append(Signal(cutoff, max(stopband, rate / 2) - cutoff, rate, size, settings.width_at(2 * cutoff)))
    return plan


class Waves(nn.Module):
    frequencies: Tensor
    phases: Tensor
    axis: Tensor

    def __init__(self, latent: int, signal: Signal) -> None:
        super().__init__()
        radius, angle = signal.cutoff * torch.rand(signal.width).sqrt(), math.tau * torch.rand(signal.width)
        self.register_buffer("frequencies", radius * torch.stack([angle.cos(), angle.sin()]))
        self.register_buffer("phases", torch.rand(signal.width) - 0.5)
        self.register_buffer("axis", (torch.arange(signal.size) - (signal.size - 1) / 2) / signal.rate, False)
        self.pose = Dense(latent, 4)
        nn.init.zeros_(self.pose.weight)
        nn.init.ones_(self.pose.bias[:1])
        self.weight = nn.Parameter(torch.randn(signal.width, signal.width))

    def forward(self, w: Tensor) -> Tensor:
        pose = self.pose(w)
        cos, sin, right, down = (pose / pose[:, :2].norm(dim=1, keepdim=True)).T[..., None, None, None]
        x, y = self.axis[:, None] - right, self.axis[:, None, None] - down
        along_x, along_y = self.frequencies
        cycles = x * (cos * along_x + sin * along_y) + (y * (cos * along_y - sin * along_x) + self.phases)
        return ((math.tau * cycles).sin() @ (self.weight.T / math.sqrt(len(self.weight)))).permute(0, 3, 1, 2)


class Layer(nn.Module):
    raising: Tensor
    lowering: Tensor

    def __init__(self, settings: Stylegan, before: Signal, after: Signal) -> None:
        super().__init__()
        self.rate, self.style = after.rate, Style(settings.latent_size, before.width, settings.style_split)
        self.weight = nn.Parameter(torch.randn(after.width, before.width, 3, 3))
        self.bias = nn.Parameter(torch.zeros(after.width))

        raised = 2 * max(before.rate, after.rate)
        up, down = raised // before.rate, raised // after.rate
        total = (after.size - 1) * down + 1 - (before.size + 2) * up + TAPS * (up + down) - 2
        leading = (total + up) // 2
        raising = resampler(before.size + 2, before.low_pass(up, raised), up=up, padding=(leading, total - leading))
        self.register_buffer("raising", raising, persistent=False)
        self.register_buffer("lowering", resampler(len(raising), after.low_pass(down, raised), down=down), False)

    def forward(self, x: Tensor, w: Tensor, input_gain: Tensor) -> Tensor:
        styles = unit_mean_square(self.style(w))
        x = F.conv2d(x * per_channel(styles, x), self.weight.to(x.dtype), padding=2)
        scale = demodulation(self.weight, styles) * (GAIN * input_gain)
        x = (x * per_channel(scale, x)).add_(per_channel(GAIN * self.bias, x))
        return resample(activate(resample(x.contiguous(), self.raising)), self.lowering)


class Synthesis3(nn.Module):
    mean_squares: Tensor
    """A running mean for each layer's input, which training keeps up to date from `measured`."""

    def __init__(self, settings: Stylegan) -> None:
        super().__init__()
        plan = signals(settings)
        self.image_size, self.slots, self.noise_sizes = settings.image_size, LAYERS + 2, list[int]()
        self.waves = Waves(settings.latent_size, plan[0])
        self.layers = nn.ModuleList(Layer(settings, *pair) for pair in zip([plan[0], *plan], plan, strict=False))
        self.rgb = ToRgb(settings.latent_size, plan[-1].width, settings.style_split)
        self.register_buffer("mean_squares", torch.ones(LAYERS + 1))

    def forward(self, ws: Tensor, noise: Tensor, measured: list[Tensor] | None = None) -> Tensor:
        first, *slots, last = ws.unbind(1)
        x, gains = self.waves(first), self.mean_squares.rsqrt()
        for layer, w, gain in zip([*self.layers, None], [*slots, last], gains, strict=True):
            if measured is not None:
                measured.append(x.square().mean(dtype=gains.dtype))
            if isinstance(layer, Layer):
                x = layer(in_precision(x, layer.rate, self.image_size), w, gain)
        return OUTPUT_SCALE * self.rgb(x * gains[-1], last)
