"""UNet++ (Zhou et al. 2018)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.devices import without_casts

LEVELS = 5


def _block(before: int, after: int) -> nn.Sequential:
    # Batch norm removes any bias, so the convolutions have none.
    return nn.Sequential(
        nn.Conv2d(before, after, 3, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
        nn.Conv2d(after, after, 3, padding=1, bias=False),
        nn.BatchNorm2d(after),
        nn.ReLU(inplace=True),
    )


class NestedUnet(nn.Module):
    """Node X(i, j) sees all earlier nodes of level i, and X(i + 1, j - 1) from the level below."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width * 2**level for level in range(LEVELS)]
        self.nodes = nn.ModuleDict()
        for i, channels in enumerate(widths):
            self.nodes[f"{i},0"] = _block(widths[i - 1] if i else 3, channels)
            for j in range(1, LEVELS - i):
                self.nodes[f"{i},{j}"] = _block(j * channels + widths[i + 1], channels)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, images: Tensor) -> Tensor:
        x: list[list[Tensor]] = []
        for depth in range(LEVELS):
            x.append([self.nodes[f"{depth},0"](F.max_pool2d(x[-1][0], 2) if depth else images)])
            for i in reversed(range(depth)):
                with without_casts(images.device):  # or autocast would promote these maps to float32
                    below = F.interpolate(x[i + 1][-1], scale_factor=2, mode="bilinear", align_corners=True)
                x[i].append(self.nodes[f"{i},{depth - i}"](torch.cat([*x[i], below], dim=1)))
        return self.head(x[0][-1])
