"""FCVGAN as the paper describes it, on polyplab's weights. Tests compare the two generators as well."""

from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.devices import mixed_precision, place, without_casts
from trainables.generators.fcvgan import losses
from trainables.generators.fcvgan.latent import Autoencoder
from trainables.generators.fcvgan.networks import Discriminator
from trainables.generators.fcvgan.settings import Fcvgan


def plain_spade(layer: Any, x: Tensor, masks: Tensor) -> Tensor:
    hidden = F.relu(layer.hidden(F.interpolate(masks, x.shape[2:])))
    return F.batch_norm(x, None, None, training=True) * (1 + layer.gamma(hidden)) + layer.beta(hidden)


def plain_generator(generator: Any, z: Tensor, masks: Tensor) -> Tensor:
    x = generator.project(z).view(len(z), generator.side, generator.side, -1).permute(0, 3, 1, 2)
    for level, block in enumerate(generator.blocks):
        with without_casts(x.device):
            x = F.interpolate(x, scale_factor=2) if level else x
        residual = block.conv1(F.leaky_relu(plain_spade(block.spade1, x, masks), 0.2))
        residual = block.conv2(F.leaky_relu(plain_spade(block.spade2, residual, masks), 0.2))
        x = residual + (block.shortcut(plain_spade(block.shortcut_spade, x, masks)) if block.projects else x)
    return generator.to_image(F.leaky_relu(x, 0.2)).tanh()


class PlainFcvgan:
    """One pass through the generator serves both phases here too. NVIDIA's SPADE makes two."""

    def __init__(self, settings: Fcvgan, device: torch.device) -> None:
        self.settings, self.device = settings, device
        self.network, self.discriminator = place(Autoencoder(settings), device), place(Discriminator(settings), device)
        self.network.generator.forward = partial(plain_generator, self.network.generator)  # type: ignore[method-assign]
        rates = {self.network: settings.learning_rate, self.discriminator: settings.discriminator_learning_rate}
        self.optimisers = [torch.optim.Adam(each.parameters(), rate, (0.0, 0.999)) for each, rate in rates.items()]

    def _noise(self, masks: Tensor) -> Tensor:
        return torch.randn(len(masks), self.settings.latent_size, device=self.device)

    def step(self, real: Tensor, masks: Tensor) -> dict[str, Tensor]:
        with mixed_precision(self.device):
            fake, terms = self.network(real, masks, self._noise(masks))
            critic = losses.hinge(self.discriminator(torch.cat([real, fake.detach()]), torch.cat([masks, masks])))
        self._descend(1, critic)
        with mixed_precision(self.device):
            on_fake = self.discriminator(fake, masks)
            with torch.no_grad():
                on_real = self.discriminator(real, masks)
            terms |= {"reconstruction": losses.l1(fake, real), "adversarial": losses.adversarial(on_fake)}
            terms["feature_matching"] = losses.feature_matching(on_fake, on_real)
        self._descend(
            0, torch.stack([getattr(self.settings.loss_weights, k) * term for k, term in terms.items()]).sum()
        )
        return {name: term.detach() for name, term in (terms | {"discriminator": critic}).items()}

    def _descend(self, which: int, loss: Tensor) -> None:
        self.optimisers[which].zero_grad()
        loss.backward()
        self.optimisers[which].step()

    @torch.no_grad()
    def paint(self, masks: Tensor) -> Tensor:
        with mixed_precision(self.device):
            return self.network.generator.eval()(self._noise(masks), masks).float()
