"""StyleGAN2's synthesis network: a constant, grown by modulated convolutions, with an RGB term at each resolution."""

import math

import torch
from torch import Tensor, nn

from trainables.generators.stylegan.convolution import convolve
from trainables.generators.stylegan.filters import BLUR, blur, resample, resampler
from trainables.generators.stylegan.layers import GAIN, Style, ToRgb, activate, demodulation, in_precision, per_channel
from trainables.generators.stylegan.settings import Stylegan


class Layer(nn.Module):
    def __init__(self, settings: Stylegan, inputs: int, outputs: int, doubles: bool) -> None:
        super().__init__()
        self.style, self.doubles = Style(settings.latent_size, inputs, settings.style_split), doubles
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor, w: Tensor, noise: Tensor) -> Tensor:
        """Scaling input and output equals modulating the weights, and lets all images share one convolution."""
        styles, weight = self.style(w), self.weight.to(x.dtype)
        x = x * per_channel(styles, x)
        if self.doubles:
            x = blur(convolve(x, weight.transpose(0, 1), stride=2, transposed=True), padding=1)
        else:
            x = convolve(x, weight, padding=1)
        scale = demodulation(self.weight, styles) * (GAIN * (4 if self.doubles else 1))
        x = (x * per_channel(scale, x)).add_(per_channel(GAIN * self.bias, x))
        return activate(x.add_((noise * (GAIN * self.noise_strength)).to(x.dtype).view(-1, 1, *x.shape[2:])))


class Block(nn.Module):
    doubling: Tensor

    def __init__(self, settings: Stylegan, resolution: int) -> None:
        super().__init__()
        self.resolution, width = resolution, settings.width_at(resolution)
        first = [Layer(settings, settings.width_at(resolution // 2), width, doubles=True)] if resolution > 4 else []
        self.layers = nn.ModuleList([*first, Layer(settings, width, width, doubles=False)])
        self.rgb = ToRgb(settings.latent_size, width, settings.style_split)
        self.register_buffer("doubling", resampler(resolution // 2, BLUR, up=2, padding=(2, 1)), persistent=False)


class Synthesis2(nn.Module):
    def __init__(self, settings: Stylegan) -> None:
        super().__init__()
        self.image_size = settings.image_size
        self.constant = nn.Parameter(torch.randn(1, settings.width_at(4), 4, 4))
        blocks = [Block(settings, 2**octave) for octave in range(2, int(math.log2(self.image_size)) + 1)]
        self.blocks = nn.ModuleList(blocks)
        self.noise_sizes = [block.resolution**2 for block in blocks for _ in block.layers]
        self.slots = len(self.noise_sizes) + 1

    def forward(self, ws: Tensor, noise: Tensor) -> Tensor:
        """From N × slots × latent, and each image's noise as one row."""
        slots, noises, used = ws.unbind(1), noise.split(self.noise_sizes, dim=1), 0
        x, image = self.constant.expand(len(ws), -1, -1, -1), None
        for block in self.blocks:
            assert isinstance(block, Block)
            x = in_precision(x, block.resolution, self.image_size)
            for layer in block.layers:
                x, used = layer(x, slots[used], noises[used]), used + 1
            rgb = block.rgb(x, slots[used])
            image = rgb if image is None else rgb + resample(image, block.doubling)
        assert image is not None
        return image
