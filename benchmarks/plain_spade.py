"""FCVGAN's generator as the paper describes it, on the weights of polyplab's. Tests compare the two as well."""

from typing import Any

from torch import Tensor
from torch.nn import functional as F

from trainables.devices import without_casts


def plain_spade(layer: Any, x: Tensor, masks: Tensor) -> Tensor:
    hidden = F.relu(layer.hidden(F.interpolate(masks, x.shape[2:])))
    return F.batch_norm(x, None, None, training=True) * (1 + layer.gamma(hidden)) + layer.beta(hidden)


def plain_generator(generator: Any, z: Tensor, masks: Tensor) -> Tensor:
    x = generator.project(z).view(len(z), generator.side, generator.side, -1).permute(0, 3, 1, 2)
    for level, block in enumerate(generator.blocks):
        with without_casts(x.device):
            x = F.interpolate(x, scale_factor=2) if level else x
        residual = block.conv1(F.leaky_relu(plain_spade(block.spade1, x, masks), 0.2))
        residual = block.conv2(F.leaky_relu(plain_spade(block.spade2, residual, masks), 0.2))
        x = residual + (block.shortcut(plain_spade(block.shortcut_spade, x, masks)) if block.projects else x)
    return generator.to_image(F.leaky_relu(x, 0.2)).tanh()
