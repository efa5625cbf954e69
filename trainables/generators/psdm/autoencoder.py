"""From images to what the U-Net denoises, and back. Always in float32, since this VAE overflows in half precision."""

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.batches import in_order
from trainables.devices import place, without_casts
from trainables.examples import Examples
from trainables.generators.psdm.settings import Encoding, is_none
from trainables.pretrained import loading
from trainables.settings import location
from trainables.weights import serialise

LATENTS = "latents.safetensors"
PATCH, BATCH = 2, 8


class Autoencoder:
    """With no VAE, each 2×2 patch of pixels is one latent position."""

    def __init__(self, base: str, vae: str | None, device: torch.device) -> None:
        self.vae, name = None, vae or base
        if not is_none(name):
            from diffusers import AutoencoderKL

            with loading(f"the VAE of '{location(name)}'", otherwise="use `preset: tiny`"):
                loaded = AutoencoderKL.from_pretrained(location(name), subfolder=None if vae else "vae")
            self.vae = place(loaded.eval().requires_grad_(False), device)

    def latent_shape(self, side: int) -> tuple[int, ...]:
        if self.vae is None:
            return 3 * PATCH**2, side // PATCH, side // PATCH
        side >>= len(self.vae.config.block_out_channels) - 1
        return self.vae.config.latent_channels, side, side

    @torch.no_grad()
    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """For images in [0, 1]: the mean and the deviation of their latents."""
        if self.vae is None:
            return F.pixel_unshuffle(2 * images - 1, PATCH), images.new_zeros(len(images), 1, 1, 1)
        with without_casts(images.device):
            posterior = self.vae.encode(2 * images - 1).latent_dist
        return self.vae.config.scaling_factor * posterior.mean, self.vae.config.scaling_factor * posterior.std

    @torch.no_grad()
    def decode(self, latents: Tensor) -> Tensor:
        if self.vae is None:
            return (F.pixel_shuffle(latents, PATCH) + 1) / 2
        with without_casts(latents.device):
            parts = (latents / self.vae.config.scaling_factor).split(BATCH)
            return (torch.cat([self.vae.decode(part).sample for part in parts]) + 1) / 2


def encode_all(settings: Encoding, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
    autoencoder = Autoencoder(settings.base, settings.vae, device)
    batches = (batch for each in (train, validation) for batch in in_order(Examples(each.images), BATCH, device))
    encoded = [[part.cpu() for part in autoencoder.encode(batch.images)] for batch in batches]
    means, deviations = map(torch.cat, zip(*encoded, strict=True))
    return {LATENTS: serialise({"means": means, "deviations": deviations})}
