"""LPIPS 0.1 on VGG16 (Zhang et al. 2018), with its authors' weights.

Their own class would fetch VGG16 as a pickle. This one reads the same convolutions from timm's safetensors.
"""

from importlib.metadata import distribution

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import vgg

from trainables.batches import in_order
from trainables.devices import place
from trainables.examples import Examples
from trainables.pretrained import ImageNetInput, loading

BATCH = 8


class Lpips:
    def __init__(self, device: torch.device) -> None:
        layers = vgg.make_layers(vgg.cfgs["D"])
        with loading("VGG16 for LPIPS", otherwise="set `quality.lpips: false`"):
            file = safe_open(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"), "pt")
        layers.load_state_dict({name: file.get_tensor(f"features.{name}") for name in layers.state_dict()})
        self._layers, self._device = place(nn.Sequential(ImageNetInput(), *layers), device), device
        calibration = str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))
        # Its format is too old for `weights_only`. It is part of an installed package, and trusted as that is.
        self._weights = list(torch.load(calibration, device, weights_only=False).values())

    def _maps(self, x: Tensor) -> list[Tensor]:
        """The last activation at each scale, as unit vectors."""
        maps = []
        for layer in self._layers:
            maps += [F.normalize(x, eps=1e-10)] if isinstance(layer, nn.MaxPool2d) else []
            x = layer(x)
        return maps

    @torch.no_grad()
    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each pair of uint8 images."""
        distances = []
        for a, b in zip(*(in_order(Examples(each), BATCH, self._device) for each in (first, second)), strict=True):
            scales = zip(self._weights, self._maps(a.images), self._maps(b.images), strict=True)
            distances.append(torch.stack([(w * (x - y) ** 2).sum(1).mean((1, 2)) for w, x, y in scales]).sum(0))
        return torch.cat(distances).cpu().numpy()
