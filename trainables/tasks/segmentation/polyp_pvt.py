"""Polyp-PVT: fused deep features, sharpened by shallow detail through a small graph."""

from torch import Tensor, nn
from torch.nn import functional as F

from trainables.tasks.segmentation.blocks import (
    WIDTH,
    ChannelAttention,
    Fusion,
    SpatialAttention,
    at_full_size,
    conv_norm,
    resized,
)

STATE, NODES_ACROSS = 16, 4


class Similarity(nn.Module):
    """Pixels are gathered into 16 nodes, which exchange what they hold and give it back."""

    def __init__(self) -> None:
        super().__init__()
        self.keys, self.values = nn.Conv2d(WIDTH, STATE, 1), nn.Conv2d(WIDTH, STATE, 1)
        self.across_nodes, self.across_channels = (
            nn.Linear(NODES_ACROSS**2, NODES_ACROSS**2),
            nn.Linear(STATE, STATE, False),
        )
        self.back = nn.Conv2d(STATE, WIDTH, 1, bias=False)

    def forward(self, fused: Tensor, detail: Tensor) -> Tensor:
        keys = self.keys(fused)
        anchors = F.adaptive_avg_pool2d(keys * detail.softmax(1)[:, 1:2], NODES_ACROSS + 2)[..., 1:-1, 1:-1]
        assignment = (anchors.flatten(2).mT @ keys.flatten(2)).softmax(1)
        nodes = self.values(fused).flatten(2) @ assignment.mT
        nodes = self.across_channels((self.across_nodes(nodes) - nodes).mT).mT.relu()
        return fused + self.back((nodes @ assignment).unflatten(2, fused.shape[2:]))


class PolypPvtNetwork(nn.Module):
    def __init__(self, backbone: nn.Module, channels: list[int]) -> None:
        super().__init__()
        self.backbone, self.reductions = backbone, nn.ModuleList(conv_norm(each, WIDTH, 1) for each in channels[1:])
        self.fusion, self.narrowing = Fusion(), conv_norm(3 * WIDTH, WIDTH)
        self.detail = nn.Sequential(ChannelAttention(channels[0]), SpatialAttention(), conv_norm(channels[0], WIDTH, 1))
        self.similarity, self.first_head, self.second_head = (
            Similarity(),
            nn.Conv2d(WIDTH, 1, 1),
            nn.Conv2d(WIDTH, 1, 1),
        )

    def forward(self, images: Tensor) -> Tensor:
        shallow, *deep = self.backbone(images)
        fused = self.narrowing(self.fusion(*(reduce(x) for reduce, x in zip(self.reductions, deep, strict=True))))
        sharpened = self.similarity(fused, resized(self.detail(shallow), fused, aligned=True))
        return at_full_size([self.first_head(fused), self.second_head(sharpened)], images)
