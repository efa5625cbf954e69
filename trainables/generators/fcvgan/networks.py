"""FCVGAN's generator and discriminator. Images are in [-1, 1] and masks in {0, 1}."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.parametrizations import spectral_norm

from trainables.devices import without_casts
from trainables.distributed import SharedBatchNorm
from trainables.generators.fcvgan.settings import Fcvgan
from trainables.generators.fcvgan.spade import Patches, Spade, distinct_patches

SLOPE = 0.2


def widths(settings: Fcvgan, count: int, most: int) -> list[int]:
    return [min(most, settings.width * 2**level) for level in range(count)]


class ResidualBlock(nn.Module):
    def __init__(self, before: int, after: int, hidden: int) -> None:
        super().__init__()
        middle = min(before, after)
        self.norm1, self.norm2 = SharedBatchNorm(before, affine=False), SharedBatchNorm(middle, affine=False)
        self.spade1, self.spade2 = Spade(before, hidden), Spade(middle, hidden)
        self.conv1 = spectral_norm(nn.Conv2d(before, middle, 3, padding=1))
        self.conv2 = spectral_norm(nn.Conv2d(middle, after, 3, padding=1))
        self.projects = before != after
        if self.projects:
            self.shortcut_spade = Spade(before, hidden)
            self.shortcut = spectral_norm(nn.Conv2d(before, after, 1, bias=False))

    def forward(self, x: Tensor, patches: Patches) -> Tensor:
        """Upsample x to the size of the masks, then transform it."""
        # Repeating pixels changes no statistic, so normalise the small map, once for both paths.
        normalised = _upsampled(self.norm1(x), patches)
        residual = self.conv1(F.leaky_relu_(self.spade1(normalised, patches), SLOPE))
        residual = self.conv2(F.leaky_relu_(self.spade2(self.norm2(residual), patches), SLOPE))
        if self.projects:
            return residual + self.shortcut(self.shortcut_spade(normalised, patches))
        return residual + _upsampled(x, patches)


def _upsampled(x: Tensor, patches: Patches) -> Tensor:
    with without_casts(x.device):  # or autocast would promote this map, and all that follow, to float32
        return F.interpolate(x, size=patches.look_up.shape[1:])


class SpadeGenerator(nn.Module):
    def __init__(self, settings: Fcvgan) -> None:
        super().__init__()
        channels = widths(settings, settings.doublings + 2, settings.max_width)[::-1]
        self.side = settings.image_size >> settings.doublings
        self.project = nn.Linear(settings.latent_size, channels[0] * self.side**2)
        self.blocks = nn.ModuleList(ResidualBlock(*pair, settings.spade_width) for pair in pairwise(channels))
        self.to_image = nn.Conv2d(channels[-1], 3, 3, padding=1)

    def forward(self, z: Tensor, masks: Tensor) -> Tensor:
        # A table's size is known only on the device, so build all before any heavy work is queued.
        strides = [2**level for level in reversed(range(len(self.blocks)))]
        tables = [distinct_patches(masks[..., ::stride, ::stride]) for stride in strides]
        x = self.project(z).view(len(z), self.side, self.side, -1).permute(0, 3, 1, 2)
        for block, patches in zip(self.blocks, tables, strict=True):
            x = block(x, patches)
        return self.to_image(F.leaky_relu(x, SLOPE)).tanh()


class PatchGan(nn.Module):
    def __init__(self, settings: Fcvgan) -> None:
        super().__init__()
        # The half-scale input needs a side of 3 or more left for the last two convolutions.
        depth = min(settings.discriminator_depth, (settings.image_size // 6).bit_length() - 1)
        channels = [4, *widths(settings, depth + 1, settings.max_width // 2), 1]
        self.layers = nn.ModuleList(
            spectral_norm(nn.Conv2d(before, after, 4, stride=2 if level < depth else 1, padding=1))
            for level, (before, after) in enumerate(pairwise(channels))
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        """The hidden activations, then the map of scores."""
        *hidden, last = self.layers
        activations = []
        for layer in hidden:
            x = F.leaky_relu_(layer(x), SLOPE)
            activations.append(x)
        return [*activations, last(x)]


class Discriminator(nn.Module):
    def __init__(self, settings: Fcvgan) -> None:
        super().__init__()
        self.full_scale, self.half_scale = PatchGan(settings), PatchGan(settings)

    def forward(self, images: Tensor, masks: Tensor) -> list[list[Tensor]]:
        x = stacked(images, masks)
        return [self.full_scale(x), self.half_scale(F.avg_pool2d(x, 3, 2, 1, count_include_pad=False))]


def stacked(images: Tensor, masks: Tensor) -> Tensor:
    return torch.cat([images, masks], dim=1).contiguous(memory_format=torch.channels_last)
