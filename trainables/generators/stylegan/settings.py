"""StyleGAN's settings. The defaults are paper 001's generator, with ADA; paper 002's changes are one key each."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from trainables.examples import Examples
from trainables.generators.settings import ClassSampling, Generator, require_classes
from trainables.settings import AnyCase, ClassName, ClassNames, Preparation, Share

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter
    from trainables.learner import Learner
    from trainables.run import Run

GROUP, VALIDATIONS = 4, 20
TINY = {
    "image_size": 64,
    "channel_base": 1024,
    "max_width": 128,
    "latent_size": 128,
    "mapping_layers": 2,
    "r1": None,
    "ada_images": 50_000,
    "steps": 3000,
    "batch": 16,
    "fid_features": "none",
    "fid_samples": 256,
    "vit": "none",
}


class Clustering(Preparation):
    vit: str
    clusters: int | dict[str, int]
    seed: int

    def prepare(self, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
        from trainables.generators.stylegan.clustering import cluster

        return cluster(self, train, device)


class GuideFitting(Preparation):
    vit: str

    def prepare(self, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
        from trainables.generators.stylegan.guidance import fit_guide

        return fit_guide(self.vit, train, device)


class StyleganSampling(ClassSampling):
    truncation: Annotated[float, Field(ge=0, le=2)] = 1.0
    """ψ. Below 1, samples move towards their condition's mean: cleaner, and less varied."""
    interpolation: Share = 0.0
    """Each w moves a uniform share, up to this, of the way to a second w."""
    towards: ClassNames | None = None
    """The classes of the second w, which then has the same z. The default is another z of the same condition."""

    def check(self, generator: Stylegan) -> None:
        if not generator.takes_classes and (self.classes or self.towards):
            raise ValueError("a generator with `condition: none` knows no classes. Remove `classes` and `towards`.")

    def check_classes(self, known: Collection[str]) -> None:
        super().check_classes(known)
        require_classes("towards", self.towards or (), known)

    def warnings(self) -> list[str]:
        is_idle = self.towards and not self.interpolation
        return ["`towards` changes no sample while `interpolation` is 0."] if is_idle else []


class Stylegan(Generator):
    sampling, needs, uses_validation = StyleganSampling, None, False
    pixels_in_a_pass: ClassVar[int] = 32 * 256**2
    outside_key = Generator.outside_key | {"micro_batch"}
    architecture = ("image_size", "channel_base", "max_width", "latent_size", "mapping_layers", "style_split")

    steps: PositiveInt = 80_000
    batch: Annotated[int, Field(ge=2)] = 64
    micro_batch: PositiveInt | None = None
    """The most generated images in one pass on one worker. The default falls with their size."""
    channel_base: Annotated[int, Field(ge=64)] | None = None
    """A layer's width is this over its resolution. The default is 16384 up to 256 px, and 32768 above."""
    max_width: PositiveInt = 512
    latent_size: PositiveInt = 512
    mapping_layers: PositiveInt
    condition: Annotated[Literal["none", "label", "cluster", "centroid"], AnyCase] = "label"
    clusters: PositiveInt | dict[ClassName, PositiveInt] = 5
    """For each class, or by class with 1 for the others. A class gets no more than it has images."""
    vit: str = "vit_base_patch16_224.augreg2_in21k_ft_in1k"
    """The network behind clusters and guidance, by timm name, or `none` for untrained filters."""

    loss: Annotated[Literal["logistic", "hinge"], AnyCase] = "logistic"
    guidance: NonNegativeFloat = 0.0
    """The weight of a frozen classifier's cross-entropy on the generator's images."""
    guidance_after: NonNegativeInt | None = None
    """The step at which guidance starts. The default is a tenth of `steps`."""
    style_split: bool = False
    oversample: bool | dict[ClassName, Annotated[int, Field(ge=1, le=1000)]] = False
    """Repeat each class up to the size of the largest, or by the given factors, with flips and quarter turns."""

    learning_rate: PositiveFloat = 0.0025
    discriminator_learning_rate: PositiveFloat
    r1: NonNegativeFloat | None
    """γ. null is NVIDIA's rule, 0.0002·size²/batch."""
    ada: bool = True
    ada_images: PositiveInt | None = None
    """How many images it takes p to go from 0 to 1. The default is 500,000, or 100,000 with `init_from`."""
    fid_features: str = "inception_v3.tv_in1k"
    """The network behind FID and KID, by timm name, or `none` for untrained filters."""
    fid_samples: Annotated[int, Field(ge=2)] = 10_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.image_size & (self.image_size - 1):
            raise ValueError(f"`image_size` must be a power of two, not {self.image_size}. Give this model its own.")
        if self.width_at(self.image_size) < 1:
            raise ValueError(f"`channel_base` leaves no channel at {self.image_size} px. Raise it.")
        if self.deviation_group < 2:
            raise ValueError(
                "the discriminator compares images in groups of 4, or at least of 2. Make `batch` a multiple of "
                "4 times `workers`, and `micro_batch` 4 or more."
            )
        if self.guidance and not self.takes_classes:
            raise ValueError("`guidance` needs classes, and `condition` is none. Set one of them otherwise.")
        return self

    @property
    def takes_classes(self) -> bool:
        return self.condition != "none"

    @property
    def validation_interval(self) -> int:
        return self.validate_every or max(50, self.steps // VALIDATIONS)

    @property
    def images_in_a_pass(self) -> int:
        """The largest equal cut of a worker's share that is small enough, in whole groups if there is one."""
        share = self.batch // self.workers
        most = self.micro_batch or max(GROUP, self.pixels_in_a_pass // self.image_size**2)
        return max((n for n in range(1, min(share, most) + 1) if share % n == 0), key=lambda n: (math.gcd(n, GROUP), n))

    @property
    def deviation_group(self) -> int:
        """How many images the discriminator compares with each other."""
        return math.gcd(self.images_in_a_pass, GROUP)

    def identity(self) -> dict[str, Any]:
        """Without the settings that have no effect, so that a grid trains no generator twice."""
        has_clusters = self.condition in ("cluster", "centroid")
        used = {"clusters": has_clusters, "vit": has_clusters or self.guidance, "guidance_after": self.guidance}
        kept = {
            key: value for key, value in super().identity().items() if (used | {"ada_images": self.ada}).get(key, 1)
        }
        return kept | {"deviation_group": self.deviation_group}

    @property
    def r1_weight(self) -> float:
        return 0.0002 * self.image_size**2 / self.batch if self.r1 is None else self.r1

    @property
    def regularisers(self) -> tuple[float, float]:
        """The weight of the path length, and the chance of style mixing."""
        return 0.0, 0.0

    def width_at(self, resolution: float) -> int:
        base = self.channel_base or (16384 if self.image_size <= 256 else 32768)
        return round(min(base / resolution, self.max_width))

    def check_classes(self, known: Collection[str]) -> None:
        for key in ("clusters", "oversample"):
            if isinstance(by_class := getattr(self, key), dict):
                require_classes(key, by_class, known)
        if self.guidance and len(known) < 2:
            raise ValueError("`guidance` needs two classes or more. Give the images a `label`, or remove it.")

    def preparations(self) -> dict[str, Preparation]:
        needed: dict[str, Preparation] = {}
        if self.condition in ("cluster", "centroid"):
            needed["clusters"] = Clustering(
                image_size=self.image_size, vit=self.vit, clusters=self.clusters, seed=self.seed
            )
        if self.guidance:
            needed["guide"] = GuideFitting(image_size=self.image_size, vit=self.vit)
        return needed

    def preflight(self) -> None:
        import torch

        from trainables.features import Features

        for key in ("fid_features", "vit") if self.preparations() else ("fid_features",):
            Features(getattr(self, key), key, torch.device("cpu"))

    def learner(self, train: Examples, validation: Examples, run: Run, prepared: Mapping[str, bytes]) -> Learner:
        from trainables.generators.stylegan.training import StyleganLearner

        return StyleganLearner(self, train, run, prepared)

    def painter(self, weights: bytes, sampling: StyleganSampling, device: torch.device) -> Painter:
        from trainables.generators.stylegan.sampling import StyleganPainter

        return StyleganPainter.load(self, weights, sampling, device)


class Stylegan2(Stylegan):
    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": TINY}

    mapping_layers: PositiveInt = 8
    discriminator_learning_rate: PositiveFloat = 0.0025
    r1: NonNegativeFloat | None = 10.0
    path_length: NonNegativeFloat = 2.0
    style_mixing: Share = 0.9

    @property
    def regularisers(self) -> tuple[float, float]:
        return self.path_length, self.style_mixing


class Stylegan3(Stylegan):
    pixels_in_a_pass = 8 * 256**2  # it keeps every activation at twice the size
    presets: ClassVar[dict[str, dict[str, Any]]] = {"tiny": TINY | {"channel_base": 512, "max_width": 32}}

    mapping_layers: PositiveInt = 2
    discriminator_learning_rate: PositiveFloat = 0.002
    r1: NonNegativeFloat | None = None
