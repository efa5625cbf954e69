"""Masks and boxes in the one form that the U-Net takes."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.devices import sent

SMALLEST_AXIS = 0.8


def ellipses(corners: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """A mask with one in each box, each semi-axis a random 0.8 to 1 of the half side."""
    places, mask = (np.arange(side) + 0.5) / side, np.zeros((side, side), bool)
    for near, far in corners.reshape(-1, 2, 2):
        axes = (far - near) / 2 * random.uniform(SMALLEST_AXIS, 1, 2)
        across, down = ((places[:, None] - (near + far) / 2) / axes).T ** 2
        mask |= across + down[:, None] <= 1
    return mask.view(np.uint8)


def one_hot(masks: list[np.ndarray | None], side: int, device: torch.device) -> Tensor:
    """N × 2 × side × side: the shares of background and polyp. Both are 0 where there is no mask."""
    layouts = torch.zeros(len(masks), 2, side, side, device=device)
    if given := [position for position, mask in enumerate(masks) if mask is not None]:
        pixels = sent(np.stack([mask for mask in masks if mask is not None]), device).to(layouts)
        share = F.adaptive_avg_pool2d(pixels, side)
        layouts[sent(np.array(given), device)] = torch.stack([1 - share, share], dim=1)
    return layouts
