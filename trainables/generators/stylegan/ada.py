"""Adaptive discriminator augmentation: the 13 "bgc" operations, and the control of their probability p."""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.generators.stylegan.filters import linear, resample, resampler

SYM6 = np.array([15404, 3491, -117990, -48312, 491056, 787641, 337929, -72638, -21060, 44725, 1768, -7801])
LOW_PASS = SYM6 / SYM6.sum()
REACH = len(SYM6) // 4
"""How many pixels the filter sees to each side."""
SKEW = ((len(SYM6) - 1) / 2 - LOW_PASS @ np.arange(len(SYM6))) / 2
"""The filter is not symmetric: upsampled values lie this many pixels beyond their samples."""
GREY = np.ones(3) / math.sqrt(3)


def _plane(a: np.ndarray | float, b: np.ndarray | float, c: np.ndarray | float, d: np.ndarray | float) -> np.ndarray:
    return np.stack(np.broadcast_arrays(a, b, c, d), axis=-1).reshape(-1, 2, 2)


def _turn(angle: np.ndarray) -> np.ndarray:
    return _plane(np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle))


def geometry(random: np.random.Generator, p: float, count: int, side: int) -> np.ndarray:
    """Operations 1 to 8, as N × 2 × 3: from a pixel of the output to its place in the input, about the centre."""

    def fired(values: np.ndarray, chance: float = p) -> np.ndarray:
        return (values.T * (random.random(count) < chance)).T

    def rotation() -> np.ndarray:
        return _turn(fired(random.uniform(-math.pi, math.pi, count), 1 - math.sqrt(1 - p)))

    mirror, quarters = fired(random.integers(2, size=count)), fired(random.integers(4, size=count))
    blit = _plane(1 - 2 * mirror, 0, 0, 1) @ _turn(quarters * math.pi / 2)
    whole_shift = fired(random.uniform(-0.125, 0.125, (count, 2, 1)) * side).round()
    zoom, stretch = (2 ** fired(random.normal(0, 0.2, count)) for _ in range(2))
    matrix = blit @ _plane(1 / zoom, 0, 0, 1 / zoom) @ rotation() @ _plane(1 / stretch, 0, 0, stretch) @ rotation()
    shift = fired(random.normal(0, 0.125, (count, 2, 1)) * side)
    return np.concatenate([matrix, -blit @ whole_shift - matrix @ shift], axis=2)


def colour(random: np.random.Generator, p: float, count: int) -> np.ndarray:
    """Operations 9 to 13, as N × 3 × 4."""

    def fired(values: np.ndarray) -> np.ndarray:
        return (values * (random.random(count) < p))[:, None, None]

    brightness, contrast = fired(random.normal(0, 0.2, count)), 2 ** fired(random.normal(0, 0.5, count))
    luma_sign, hue = 1 - 2 * fired(random.integers(2, size=count)), fired(random.uniform(-math.pi, math.pi, count))
    saturation = 2 ** fired(random.normal(0, 1, count))
    # The last three act on the grey axis or on the plane across it, and so never on each other.
    along = np.outer(GREY, GREY)
    across = np.cos(hue) * (np.eye(3) - along) + np.sin(hue) * np.cross(np.eye(3), GREY)
    matrix = contrast * (luma_sign * along + saturation * across)
    return np.concatenate([matrix, brightness * matrix.sum(2, keepdims=True)], axis=2)


def _warp_adjoint(gradient: Tensor, grid: Tensor, shape: torch.Size) -> Tensor:
    like = gradient.new_empty(shape)
    return torch.ops.aten.grid_sampler_2d_backward(gradient, like, grid, 0, 0, False, [True, False])[0]


class Augmentation(nn.Module):
    """Upsample, warp, downsample, recolour. It is linear in the image, so R1 can differentiate it twice."""

    raising: Tensor
    lowering: Tensor
    points: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        self.edge, self.border = (side - 1) / 2, side / 2 + REACH + 1
        mirrored = np.pad(np.eye(side), ((2 * REACH + 1,) * 2, (0, 0)), "reflect")
        raising = resampler(len(mirrored), LOW_PASS, up=2, padding=(0, -1))
        self.register_buffer("raising", raising @ torch.tensor(mirrored).to(raising), persistent=False)
        size = 2 * (side + 2 * REACH)
        self.register_buffer("lowering", resampler(size, LOW_PASS[::-1], down=2, padding=(-1, -1)), persistent=False)
        axis = (torch.arange(size) - (size - 1) / 2) / 2 + SKEW
        points = [*torch.meshgrid(axis, axis, indexing="xy"), torch.ones(size, size)]
        self.register_buffer("points", torch.stack(points), persistent=False)

    def forward(self, images: Tensor, geometry: Tensor, colour: Tensor) -> Tensor:
        raised, grid = resample(images, self.raising), self._grid(geometry)
        warp = partial(F.grid_sample, grid=grid, align_corners=False)
        images = resample(linear(raised, warp, partial(_warp_adjoint, grid=grid, shape=raised.shape)), self.lowering)
        return torch.baddbmm(colour[..., 3:], colour[..., :3], images.flatten(2)).view(images.shape)

    def _grid(self, geometry: Tensor) -> Tensor:
        """Points beyond the mirrored border are folded back, so the padding never depends on the batch."""
        places = (geometry @ self.points.flatten(1)).unflatten(2, self.points.shape[1:])
        folded = (places - self.edge).remainder_(4 * self.edge).sub_(2 * self.edge).abs_().sub_(self.edge)
        return (
            torch.where(places.abs() < self.border - 0.5, places, folded)
            .sub_(SKEW)
            .div_(self.border)
            .permute(0, 2, 3, 1)
        )


class Control(nn.Module):
    """Raises p while the discriminator is sure of the real images, and lowers it otherwise. It lives on the CPU."""

    INTERVAL, TARGET, CAP = 4, 0.6, 0.85
    """Above the cap, rotations and colour shifts leak into the samples."""

    p: Tensor
    updates_at_cap: Tensor

    def __init__(self, batch: int, images_to_adapt: int) -> None:
        super().__init__()
        self.pace = self.INTERVAL * batch / images_to_adapt
        self.register_buffer("p", torch.zeros((), dtype=torch.float64))
        self.register_buffer("updates_at_cap", torch.zeros((), dtype=torch.int64))

    def update(self, mean_sign: float) -> None:
        self.p.add_(np.sign(mean_sign - self.TARGET) * self.pace).clamp_(0, self.CAP)
        self.updates_at_cap += self.p == self.CAP
