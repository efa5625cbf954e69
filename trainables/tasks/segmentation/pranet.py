"""PraNet: a coarse global map, refined three times by looking at what it has not yet claimed."""

import torch
from torch import Tensor, nn

from trainables.tasks.segmentation.blocks import WIDTH, Fusion, at_full_size, conv_norm, resized


class ReceptiveField(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList([conv_norm(channels, WIDTH, 1)])
        for k in (3, 5, 7):
            across, down = conv_norm(WIDTH, WIDTH, (1, k)), conv_norm(WIDTH, WIDTH, (k, 1))
            self.branches.append(
                nn.Sequential(conv_norm(channels, WIDTH, 1), across, down, conv_norm(WIDTH, WIDTH, 3, k))
            )
        self.joined, self.shortcut = conv_norm(4 * WIDTH, WIDTH), conv_norm(channels, WIDTH, 1)

    def forward(self, x: Tensor) -> Tensor:
        return (self.joined(torch.cat([branch(x) for branch in self.branches], dim=1)) + self.shortcut(x)).relu()


def refinement(channels: int, width: int, kernel: int, depth: int, last_kernel: int) -> nn.Sequential:
    middle = (each for _ in range(depth) for each in (conv_norm(width, width, kernel), nn.ReLU()))
    return nn.Sequential(conv_norm(channels, width, 1), *middle, conv_norm(width, 1, last_kernel))


class PranetNetwork(nn.Module):
    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        _, fine, middle, coarse = channels
        self.backbone, self.fields = backbone, nn.ModuleList(map(ReceptiveField, channels[1:]))
        self.fusion, self.head = Fusion(), nn.Sequential(conv_norm(3 * WIDTH, 3 * WIDTH), nn.Conv2d(3 * WIDTH, 1, 1))
        # An eighth is the paper's 256 for its backbone, and keeps a small backbone's decoder small.
        stacks = [
            refinement(coarse, coarse // 8, 5, 3, 1),
            refinement(middle, 64, 3, 2, 3),
            refinement(fine, 64, 3, 2, 3),
        ]
        self.refinements = nn.ModuleList(stacks)

    def forward(self, images: Tensor) -> Tensor:
        features = self.backbone(images)[1:]
        maps = [self.head(self.fusion(*(field(x) for field, x in zip(self.fields, features, strict=True))))]
        for refine, x in zip(self.refinements, reversed(features), strict=True):
            so_far = resized(maps[-1], x)
            maps.append(so_far + refine(x * (1 - so_far.sigmoid())))
        return at_full_size(maps if self.training else maps[-1:], images)
