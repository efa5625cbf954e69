"""FCVGAN's settings. The defaults are the paper's."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from trainables.examples import Examples
from trainables.generators.settings import Generator, MaskSampling
from trainables.settings import AnyCase, Settings

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter
    from trainables.learner import Learner
    from trainables.run import Run


class LossWeights(Settings):
    adversarial: NonNegativeFloat = 1.0
    feature_matching: NonNegativeFloat = 10.0
    reconstruction: NonNegativeFloat = 10.0
    perceptual: NonNegativeFloat = 10.0
    kl: NonNegativeFloat = 0.05
    compactness: NonNegativeFloat = 0.5
    entropy: NonNegativeFloat = 0.01


class FcvganSampling(MaskSampling):
    latent: Annotated[Literal["prior", "encoder", "fitted", "centres"], AnyCase] = "prior"
    """`prior` draws all of z from N(0, I). `encoder` encodes the mask's own real image.
    `fitted` draws from a Gaussian fitted to the training images' codes.
    `centres` is `prior` with a learned centre as the cluster code."""

    @property
    def reconstructs_real_images(self) -> bool:
        return self.latent == "encoder"

    def check(self, generator: Fcvgan) -> None:
        part = "centres" if self.latent == "centres" else "encoder"
        if self.latent != "prior" and not {"encoder": generator.has_encoder, "centres": generator.has_clusters}[part]:
            raise ValueError(f"the variant '{generator.variant}' has no {part}. Use `latent: prior`.")


class Fcvgan(Generator):
    sampling, needs = FcvganSampling, "mask"
    architecture = ("image_size", "variant", "width", "max_width", "spade_width", "latent_size", "clusters")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "image_size": 64,
            "width": 16,
            "max_width": 128,
            "spade_width": 32,
            "perceptual": "none",
            "learning_rate": 4e-4,
            "discriminator_learning_rate": 8e-4,
            "steps": 1500,
            "patience": None,
            "checkpoint": "last",
        }
    }

    variant: Annotated[Literal["full", "fcm_gan", "cvae_gan", "cvae", "gan"], AnyCase] = "full"
    """The paper's ablations."""
    width: PositiveInt = 64
    """Channels at full resolution. They double with each halving of it."""
    max_width: Annotated[int, Field(ge=2)] = 1024
    """The generator's most channels. Encoder and discriminator stop at half of it."""
    spade_width: PositiveInt = 128
    latent_size: Annotated[int, Field(ge=2, multiple_of=2)] = 256
    clusters: Annotated[int, Field(ge=2)] = 12
    discriminator_depth: PositiveInt = 4
    """Halvings in each PatchGAN; fewer where the image is too small for them."""
    perceptual: str = "vgg19.tv_in1k"
    """The network behind the perceptual loss, by timm name, or `none`."""
    loss_weights: LossWeights = LossWeights()
    kl: Annotated[Literal["mean", "sum"], AnyCase] = "mean"
    """How the KL term is reduced over the latent's dimensions."""
    learning_rate: PositiveFloat = 1e-4
    discriminator_learning_rate: PositiveFloat = 4e-4
    patience: PositiveInt | None = 20

    @property
    def is_variational(self) -> bool:
        return self.variant in ("full", "cvae_gan", "cvae")

    @property
    def has_clusters(self) -> bool:
        return self.variant in ("full", "fcm_gan")

    @property
    def has_encoder(self) -> bool:
        return self.variant != "gan"

    @property
    def has_discriminator(self) -> bool:
        return self.variant != "cvae"

    @property
    def has_perceptual_loss(self) -> bool:
        return self.perceptual.lower() != "none" and self.loss_weights.perceptual > 0

    @property
    def doublings(self) -> int:
        """How often the image can be halved and keep a whole side of at least 4: six times at 256 px."""
        return max(n for n in range(12) if self.image_size % 2**n == 0 and self.image_size >> n >= 4)

    def preflight(self) -> None:
        if self.has_perceptual_loss:
            from trainables.generators.fcvgan.perceptual import pretrained_perceptual_loss

            pretrained_perceptual_loss(self.perceptual)

    def learner(self, train: Examples, validation: Examples, run: Run, prepared: Mapping[str, bytes]) -> Learner:
        from trainables.generators.fcvgan.training import FcvganLearner

        return FcvganLearner(self, train, validation, run)

    def painter(self, weights: bytes, sampling: FcvganSampling, device: torch.device) -> Painter:
        from trainables.generators.fcvgan.sampling import FcvganPainter

        return FcvganPainter(self, weights, sampling, device)
