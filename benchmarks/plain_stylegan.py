"""StyleGAN2 as its paper puts it, on polyplab's weights: a filter bank for each image, run as a grouped convolution."""

import math
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.generators.stylegan.layers import in_precision


def act(x: Tensor, bias: Tensor) -> Tensor:
    return math.sqrt(2) * F.leaky_relu(x + bias.to(x.dtype)[:, None, None], 0.2)


@cache
def _kernel(channels: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    taps = torch.tensor([1, 3, 3, 1], dtype=dtype, device=device) / 8
    return taps.outer(taps).repeat(channels, 1, 1, 1)


def smooth(x: Tensor, padding: tuple[int, int], stride: int = 1) -> Tensor:
    return F.conv2d(F.pad(x, padding * 2), _kernel(x.shape[1], x.dtype, x.device), stride=stride, groups=x.shape[1])


def modulated(x: Tensor, weight: Tensor, styles: Tensor, demodulate: bool, doubles: bool) -> Tensor:
    images, weights = len(x), weight * styles[:, None, :, None, None]
    if demodulate:
        weights = weights * (weights.square().sum((2, 3, 4), keepdim=True) + 1e-8).rsqrt()
    x, weights = x.reshape(1, -1, *x.shape[2:]), weights.to(x.dtype)
    if doubles:
        x = 4 * smooth(F.conv_transpose2d(x, weights.transpose(1, 2).flatten(0, 1), stride=2, groups=images), (1, 1))
    else:
        x = F.conv2d(x, weights.flatten(0, 1), padding=weight.shape[-1] // 2, groups=images)
    return x.reshape(images, -1, *x.shape[2:])


def plain_synthesis(network: Any, ws: Tensor, noise: Tensor) -> Tensor:
    x, noises, slot = network.constant.repeat(len(ws), 1, 1, 1), noise.split(network.noise_sizes, dim=1), 0
    image = x.new_zeros(len(ws), 3, 2, 2)
    for block in network.blocks:
        x = in_precision(x, block.resolution, network.image_size)
        for layer in block.layers:
            x = modulated(x, layer.weight, layer.style(ws[:, slot]), True, layer.doubles)
            scatter = (layer.noise_strength * noises[slot]).to(x.dtype).reshape(-1, 1, *x.shape[2:])
            x, slot = act(x + scatter, layer.bias), slot + 1
        spread = F.pad(image[:, :, :, None, :, None], (0, 1, 0, 0, 0, 1)).reshape(-1, 3, *x.shape[2:])
        styles = block.rgb.style(ws[:, slot]) / math.sqrt(x.shape[1])
        rgb = modulated(x, block.rgb.weight[..., None, None], styles, False, False) + block.rgb.bias[:, None, None]
        image = 4 * smooth(spread, (2, 1)) + rgb
    return image


def plain_block(block: Any, x: Tensor) -> Tensor:
    """One of the discriminator's."""

    def convolve(layer: Any, x: Tensor, **options: Any) -> Tensor:
        return F.conv2d(x, (layer.weight / math.sqrt(layer.weight[0].numel())).to(x.dtype), **options)

    main = act(convolve(block.first, x, padding=1), block.first.bias)
    main = act(convolve(block.second, smooth(main, (2, 2)), stride=2), block.second.bias)
    return (main + convolve(block.skip, smooth(x, (1, 1), stride=2))) / math.sqrt(2)
