"""FCVGAN's encoder, whose code is half variational and half a fuzzy mixture of learned centres."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from trainables.devices import without_casts
from trainables.distributed import SharedBatchNorm
from trainables.generators.fcvgan import losses
from trainables.generators.fcvgan.networks import SLOPE, SpadeGenerator, stacked, widths
from trainables.generators.fcvgan.settings import Fcvgan


def memberships(features: Tensor, centres: Tensor) -> tuple[Tensor, Tensor]:
    """Fuzzy C-means memberships u for a fuzzifier of 2, and the distances d behind them."""
    distances = (features[:, None] - centres).square().sum(2).clamp(min=losses.FLOOR**2).sqrt()
    return (-2 * distances.log()).softmax(1), distances


class Encoder(nn.Module):
    def __init__(self, settings: Fcvgan) -> None:
        super().__init__()
        self.settings = settings
        channels = [4, *widths(settings, settings.doublings, settings.max_width // 2)]
        self.trunk = nn.Sequential()
        for before, after in pairwise(channels):
            self.trunk += nn.Sequential(
                nn.Conv2d(before, after, 4, stride=2, padding=1), SharedBatchNorm(after), nn.LeakyReLU(SLOPE)
            )
        features = channels[-1] * (settings.image_size >> settings.doublings) ** 2
        # A lone head fills the whole code, so that the generator is the same in every variant.
        self.size = settings.latent_size // (settings.is_variational + settings.has_clusters)
        if settings.is_variational:
            self.mean, self.log_variance = nn.Linear(features, self.size), nn.Linear(features, self.size)
        if settings.has_clusters:
            self.features = nn.Linear(features, self.size)
            self.centres = nn.Parameter(0.01 * torch.randn(settings.clusters, self.size))

    def forward(self, images: Tensor, masks: Tensor, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        hidden = self.trunk(stacked(images, masks)).flatten(1).to(noise.dtype)
        codes, terms = [], {}
        with without_casts(hidden.device):
            if self.settings.is_variational:
                mean, log_variance = self.mean(hidden), self.log_variance(hidden)
                codes.append(mean + (log_variance / 2).exp() * noise[:, : self.size])
                terms["kl"] = losses.kl(mean, log_variance) * (self.size if self.settings.kl == "sum" else 1)
            if self.settings.has_clusters:
                u, d = memberships(self.features(hidden), self.centres)
                codes.append(u @ self.centres)
                terms["compactness"] = losses.compactness(u, d)
                if self.training:
                    terms["entropy"] = losses.entropy(u)
        return torch.cat(codes, dim=1), terms


class Autoencoder(nn.Module):
    """All that sampling needs. The `gan` variant has no encoder, and paints from the noise itself."""

    def __init__(self, settings: Fcvgan) -> None:
        super().__init__()
        self.encoder = Encoder(settings) if settings.has_encoder else None
        self.generator = SpadeGenerator(settings)

    def forward(self, images: Tensor, masks: Tensor, noise: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Reconstructions, and the losses on their codes."""
        z, terms = self.encoder(images, masks, noise) if self.encoder else (noise, {})
        return self.generator(z, masks), terms
