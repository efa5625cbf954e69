"""One FCVGAN step: a single pass through the generator serves both phases."""

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from trainables.batches import Batch, Batches
from trainables.devices import mixed_precision, place
from trainables.examples import Examples
from trainables.fusing import fused, is_worth_fusing
from trainables.generators.fcvgan import losses
from trainables.generators.fcvgan.latent import Autoencoder
from trainables.generators.fcvgan.networks import Discriminator
from trainables.generators.fcvgan.settings import Fcvgan
from trainables.learner import Learner, adam, descend, mean_over
from trainables.run import Run

BETAS = (0.0, 0.999)
FUSED_ROWS = 4096
"""More than the distinct patches of real masks, so that a compiled pass sees tables of one size."""


class FcvganLearner(Learner):
    validation_metric = "val_reconstruction"
    higher_is_better = False

    def __init__(self, settings: Fcvgan, train: Examples, validation: Examples, run: Run) -> None:
        self.settings, self.validation, self.run = settings, validation, run
        self.batches = Batches([train], settings.batch, ["flips"], settings.seed, run)
        self.product = self.autoencoder = place(Autoencoder(settings), run.device)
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
        self._fuses = run.world_size == 1 and is_worth_fusing(
            settings, run.device
        )  # workers exchange inside the passes
        self._reconstruct, self._hinge, self._compare = (
            fused(each, self._fuses, "reduce-overhead") for each in (self.product, self._hinge_loss, self._image_terms)
        )

    def step(self, step: int) -> dict[str, Tensor]:
        (images, masks), draws = self.batches.at(step)
        real, tables = images * 2 - 1, self.autoencoder.generator.tables(masks, FUSED_ROWS if self._fuses else 1)
        torch.compiler.cudagraph_mark_step_begin()
        with mixed_precision(self.run.device):
            fake, terms = self._reconstruct(real, masks, draws.normal(self.settings.latent_size), tables)
        logged = {}
        if self.settings.has_discriminator:
            logged["discriminator"] = self._train_discriminator(real, fake.detach(), masks)
        with mixed_precision(self.run.device):
            terms |= self._compare(real, fake, masks)
        weighted = [getattr(self.settings.loss_weights, name) * term for name, term in terms.items()]
        descend(self.optimisers["generator"], [torch.stack(weighted).sum()])
        return terms | logged

    def _train_discriminator(self, real: Tensor, fake: Tensor, masks: Tensor) -> Tensor:
        self.discriminator.requires_grad_(True)
        with mixed_precision(self.run.device):
            loss = self._hinge(real, fake, masks)
        descend(self.optimisers["discriminator"], [loss])
        self.discriminator.requires_grad_(False)
        return loss

    def _hinge_loss(self, real: Tensor, fake: Tensor, masks: Tensor) -> Tensor:
        return losses.hinge(self.discriminator(torch.cat([real, fake]), torch.cat([masks, masks])))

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
