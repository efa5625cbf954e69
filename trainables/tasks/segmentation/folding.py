"""U-Net's decoder, with each doubling folded into the convolution that follows it.

After repeating each pixel, the nine taps of a 3×3 filter fall on only four pixels. Summing the taps that share one
gives a transposed convolution of the small map. That is exact, saves 56% of its arithmetic, and needs no large copies.
"""

import torch
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoderBlock
from torch import Tensor, nn
from torch.nn import functional as F

FEWEST_PIXELS = 64
"""On smaller maps, folding the weights costs more than it saves."""


def of_doubled(x: Tensor, weight: Tensor) -> Tensor:
    """As `F.conv2d(F.interpolate(x, scale_factor=2), weight, padding=1)`."""
    taps = weight.permute(1, 2, 3, 0)  # the layout of a transposed convolution's weights, channels last
    for axis in (1, 2):
        first, middle, last = taps.unbind(axis)
        taps = torch.stack([last, middle + last, first + middle, first], axis)
    return F.conv_transpose2d(x, taps.permute(0, 3, 1, 2), stride=2, padding=1)


class FoldedBlock(UnetDecoderBlock):
    """smp's block with its default options, on the same weights."""

    def forward(self, x: Tensor, height: int, width: int, skip_connection: Tensor | None = None) -> Tensor:
        if (height, width) != (2 * x.shape[2], 2 * x.shape[3]) or height * width < 4 * FEWEST_PIXELS:
            return super().forward(x, height, width, skip_connection)
        convolution, norm, activation = self.conv1
        for_x, for_skip = convolution.weight.tensor_split([x.shape[1]], dim=1)
        x = of_doubled(x, for_x)
        if for_skip.shape[1]:
            x = x + F.conv2d(skip_connection, for_skip, padding=1)  # type: ignore[arg-type]
        return self.conv2(activation(norm(x)))


def folded(network: nn.Module) -> nn.Module:
    for block in (each for each in network.modules() if type(each) is UnetDecoderBlock):
        block.__class__ = FoldedBlock
    return network
