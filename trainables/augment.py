"""Augmentation of whole batches on the device.

Pixels are N × C × S × S in [0, 1]: colour, then any mask, so that geometry moves both as one.
"""

import math
from collections.abc import Collection

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.randomness import Draws

MAX_TURN = math.radians(30)
MAX_ZOOM = 1.25
MAX_SHIFT = 0.1
MAX_COLOUR_CHANGE = 0.25
LUMA = (0.299, 0.587, 0.114)


def augment(pixels: Tensor, parts: Collection[str], draws: Draws) -> Tensor:
    # Always drawn, so that arms which share a part share its random numbers too.
    coins, turn, framing, colour = draws.uniform(10).split([3, 1, 3, 3], dim=1)
    if "flips" in parts:
        pixels = flip(pixels, coins > 0)
    if "rotation" in parts or "scale" in parts:
        framing = framing * ("scale" in parts)
        angle = turn[:, 0] * MAX_TURN * ("rotation" in parts)
        pixels = warp(pixels, angle, MAX_ZOOM ** framing[:, 0], framing[:, 1:] * MAX_SHIFT)
    if "colour" in parts:
        pixels = recolour(pixels, 1 + MAX_COLOUR_CHANGE * colour)
    return pixels


def flip(pixels: Tensor, coins: Tensor) -> Tensor:
    """Three coins choose evenly among the square's eight mirrorings and quarter turns."""
    across, down, diagonal = coins.T[..., None, None, None]
    pixels = torch.where(across, pixels.flip(3), pixels)
    pixels = torch.where(down, pixels.flip(2), pixels)
    return torch.where(diagonal, pixels.transpose(2, 3), pixels)


def warp(pixels: Tensor, angle: Tensor, zoom: Tensor, shift: Tensor) -> Tensor:
    """Turn, zoom and shift (by a share of the side). What comes into view is black, like a frame's border."""
    cos, sin = angle.cos() / zoom, angle.sin() / zoom
    matrix = torch.stack([cos, -sin, 2 * shift[:, 0], sin, cos, 2 * shift[:, 1]], dim=1).view(-1, 2, 3)
    grid = F.affine_grid(matrix, list(pixels.shape), align_corners=False)
    moved = F.grid_sample(pixels, grid, align_corners=False)
    moved[:, 3:].round_()
    return moved


def recolour(pixels: Tensor, factors: Tensor) -> Tensor:
    brightness, contrast, saturation = factors.T[..., None, None, None]
    images = pixels[:, :3] * brightness
    grey = sum(weight * images[:, channel, None] for channel, weight in enumerate(LUMA))
    assert isinstance(grey, Tensor)
    images = grey.lerp(images, saturation)
    images = grey.mean((1, 2, 3), keepdim=True).lerp(images, contrast)
    return torch.cat([images.clamp(0, 1), pixels[:, 3:]], dim=1)
