"""One vector for each image, from a frozen network. Real and synthetic images take the same path."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batches import in_order
from trainables.devices import place
from trainables.examples import Examples
from trainables.pretrained import ImageNetInput, loading

BATCH = 32
UNTRAINED_SIDE, UNTRAINED_WIDTHS = 64, (3, 32, 64, 128)


def _untrained() -> nn.Module:
    """Fixed random filters, which tell colours and textures apart and need no download."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        layers = [nn.Conv2d(*pair, 3, 2, bias=False) for pair in pairwise(UNTRAINED_WIDTHS)]
        for layer in layers:
            nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(
        *(each for layer in layers for each in (layer, nn.ReLU())), nn.AdaptiveAvgPool2d(1), nn.Flatten()
    )


class Features(nn.Module):
    """`name` is a timm name, or `none` for untrained filters. `key` is the setting that names it."""

    def __init__(self, name: str, key: str, device: torch.device) -> None:
        super().__init__()
        if name.lower() == "none":
            self.side, layers = UNTRAINED_SIDE, [ImageNetInput(), _untrained()]
        else:
            import timm  # slow to load

            with loading(f"the network '{name}'", otherwise=f"set `{key}: none`"):
                network = timm.create_model(name, pretrained=True, num_classes=0)
            inputs = timm.data.resolve_model_data_config(network)
            self.side, layers = inputs["input_size"][-1], [ImageNetInput(inputs["mean"], inputs["std"]), network]
        self.network = place(nn.Sequential(*layers), device).eval().requires_grad_(False)
        self.device = device

    def forward(self, images: Tensor) -> Tensor:
        """For images in [0, 1]."""
        return self.network(F.interpolate(images, self.side, mode="bilinear", antialias=images.shape[2] > self.side))

    @torch.no_grad()
    def of(self, examples: Examples) -> Tensor:
        return torch.cat([self(batch.images) for batch in in_order(examples, BATCH, self.device)])
