"""Painting masks with a trained FCVGAN."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parametrize

from trainables.batches import as_batch, in_order
from trainables.devices import place
from trainables.examples import Examples
from trainables.generators.fcvgan.latent import Autoencoder
from trainables.generators.fcvgan.settings import Fcvgan, FcvganSampling
from trainables.generators.stream import BATCH, Request
from trainables.weights import load_weights


class FcvganPainter:
    def __init__(self, settings: Fcvgan, weights: bytes, sampling: FcvganSampling, device: torch.device) -> None:
        self.settings, self.latent, self.device = settings, sampling.latent, device
        self.network = place(Autoencoder(settings), device).eval()
        load_weights(self.network, weights)
        for layer in filter(parametrize.is_parametrized, list(self.network.modules())):
            parametrize.remove_parametrizations(layer, "weight")  # the spectral norms no longer change

    @torch.no_grad()
    def fit(self, train: Callable[[], Examples]) -> None:
        """The Gaussian of the encoder's codes, in float64 and as a symmetric root, which is unique."""
        if not (self.latent == "fitted" and (encoder := self.network.encoder)):
            return
        random, codes = np.random.default_rng(0), []
        for images, masks in in_order(train(), BATCH, self.device):
            noise = torch.from_numpy(random.standard_normal((len(images), self.settings.latent_size))).to(images)
            codes.append(encoder(images * 2 - 1, masks, noise)[0])
        z = torch.cat(codes).double()
        variances, axes = torch.linalg.eigh(z.T.cov())
        self.mean, self.root = z.mean(0).float(), (axes * variances.clamp(min=0).sqrt() @ axes.T).float()

    def __call__(self, request: Request) -> Tensor:
        assert request.sources
        batch, randoms = as_batch(request.sources, self.device), request.randoms
        noise = np.stack([random.standard_normal(self.settings.latent_size) for random in randoms])
        z = torch.from_numpy(noise).to(batch.masks)
        if (encoder := self.network.encoder) and self.latent == "encoder":
            z, _ = encoder(batch.images * 2 - 1, batch.masks, z)
        elif self.latent == "fitted":
            z = self.mean + z @ self.root
        elif encoder and self.latent == "centres":
            z[:, -encoder.size :] = encoder.centres[[int(r.integers(self.settings.clusters)) for r in randoms]]
        return (self.network.generator(z, batch.masks).float() + 1) / 2
