"""One FCVGAN step: a single pass through the generator serves both phases."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from trainables.batches import Batch, Batches
from trainables.devices import mixed_precision, place
from trainables.examples import Examples
from trainables.generators.fcvgan import losses
from trainables.generators.fcvgan.latent import Autoencoder
from trainables.generators.fcvgan.networks import Discriminator
from trainables.generators.fcvgan.settings import Fcvgan
from trainables.learner import Learner, adam, descend, mean_over
from trainables.run import Run

BETAS = (0.0, 0.999)


class FcvganLearner(Learner):
    validation_metric = "val_reconstruction"
    higher_is_better = False

    def __init__(self, settings: Fcvgan, train: Examples, validation: Examples, run: Run) -> None:
        self.settings, self.validation, self.run = settings, validation, run
        self.batches = Batches([train], settings.batch, ["flips"], settings.seed, run)
        self.product = place(Autoencoder(settings), run.device)
        self.networks = nn.ModuleDict({"autoencoder": self.product})
        self.optimisers = {"generator": adam(self.product.parameters(), settings.learning_rate, BETAS)}
        if settings.has_discriminator:
            self.discriminator = self.networks["discriminator"] = place(Discriminator(settings), run.device)
            rate = settings.discriminator_learning_rate
            self.optimisers["discriminator"] = adam(self.discriminator.parameters(), rate, BETAS)
        self.perceptual: nn.Module | None = None
        if settings.has_perceptual_loss:
            from trainables.generators.fcvgan.perceptual import pretrained_perceptual_loss  # timm is slow to load

            self.perceptual = place(pretrained_perceptual_loss(settings.perceptual), run.device)

    def step(self, step: int) -> dict[str, Tensor]:
        (images, masks), draws = self.batches.at(step)
        real = images * 2 - 1
        with mixed_precision(self.run.device):
            fake, terms = self.product(real, masks, draws.normal(self.settings.latent_size))
        logged = {}
        if self.settings.has_discriminator:
            logged["discriminator"] = self._train_discriminator(real, fake.detach(), masks)
        with mixed_precision(self.run.device):
            terms |= self._image_terms(real, fake, masks)
        weighted = [getattr(self.settings.loss_weights, name) * term for name, term in terms.items()]
        descend(self.optimisers["generator"], [torch.stack(weighted).sum()])
        return terms | logged

    def _train_discriminator(self, real: Tensor, fake: Tensor, masks: Tensor) -> Tensor:
        self.discriminator.requires_grad_(True)
        with mixed_precision(self.run.device):
            loss = losses.hinge(self.discriminator(torch.cat([real, fake]), torch.cat([masks, masks])))
        descend(self.optimisers["discriminator"], [loss])
        self.discriminator.requires_grad_(False)
        return loss

    def _image_terms(self, real: Tensor, fake: Tensor, masks: Tensor) -> dict[str, Tensor]:
        terms = {"reconstruction": losses.l1(fake, real)}
        if self.perceptual:
            terms["perceptual"] = self.perceptual(fake, real)
        if self.settings.has_discriminator:
            with parametrize.cached():  # both passes see the same spectral norms
                on_fake, on_real = self.discriminator(fake, masks), self.discriminator(real, masks)
            terms["adversarial"] = losses.adversarial(on_fake)
            terms["feature_matching"] = losses.feature_matching(on_fake, on_real)
        return terms

    def validate(self) -> dict[str, float]:
        def error(batch: Batch) -> Tensor:
            real = batch.images * 2 - 1
            fake, _ = self.product(real, batch.masks, real.new_zeros(len(real), self.settings.latent_size))
            return (fake - real).abs().mean((1, 2, 3))

        with parametrize.cached():
            return {self.validation_metric: mean_over(self.validation, error, self.settings.batch, self.run)}
