"""PSDM's settings. The defaults fine-tune Stable Diffusion 1.5, as paper 003 does."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from trainables.examples import Annotation, Examples
from trainables.generators.psdm.attributes import COLUMNS
from trainables.generators.settings import ClassSampling, Generator, MaskSampling
from trainables.settings import AnyCase, Names, Preparation, Pretrained, Settings, Share, listed

if TYPE_CHECKING:
    import torch

    from trainables.generators.stream import Painter
    from trainables.learner import Learner
    from trainables.run import Run

Prompt = Annotated[Literal["mask", "box", "text", "class"], AnyCase]
SOLVER_STEPS = {"dpm": 20, "ddim": 200}
TRAINED_BY = {"mask": "layout", "box": "layout", "text": "text", "class": "classes"}


def is_none(name: str) -> bool:
    return name.lower() == "none"


class Curriculum(Settings):
    """Each stage's share of the steps, in this order. A stage with no data is left out."""

    layout: NonNegativeFloat = 1.0
    text: NonNegativeFloat = 1.0
    classes: NonNegativeFloat = 1.0


class Encoding(Preparation):
    base: Pretrained
    vae: Pretrained | None

    def prepare(self, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
        from trainables.generators.psdm.autoencoder import encode_all

        return encode_all(self, train, validation, device)


class Captioning(Preparation):
    outside_key = frozenset({"image_size"})

    language_model: Pretrained

    def prepare(self, train: Examples, validation: Examples, device: torch.device) -> dict[str, bytes]:
        from trainables.generators.psdm.captions import caption_all

        return caption_all(self.language_model, train, validation, device)


class PsdmSampling(MaskSampling, ClassSampling):
    outside_key = MaskSampling.outside_key | ClassSampling.outside_key

    prompts: Annotated[tuple[Prompt, ...], BeforeValidator(listed), Field(min_length=1)] = ("mask",)
    texts: Names | None = None
    """For `text`: one is drawn for each sample. The default is the training images' fine prompts."""
    solver: Annotated[Literal["dpm", "ddim"], AnyCase] = "dpm"
    solver_steps: Annotated[int, Field(ge=2, le=999)] | None = None
    guidance: NonNegativeFloat | None = None
    """The default is 7.5 on a pretrained base, and 5 otherwise."""

    @property
    def paints(self) -> Annotation | None:
        return "mask" if "mask" in self.prompts else "boxes" if "box" in self.prompts else None

    @property
    def own_seed(self) -> int:
        """Other prompts get other noise, or an arm that adds two such sets would get each image twice, retouched."""
        return self.seed + 2**32 * sum(2**place for place, kind in enumerate(TRAINED_BY) if kind in self.prompts)

    def is_by_class(self, generator: Generator) -> bool:
        return "class" in self.prompts

    def asking(self, layout: Annotation | None, text: str | None) -> Self:
        kept = [each for each in self.prompts if not layout or TRAINED_BY[each] != "layout"]
        added = [*([{"mask": "mask", "boxes": "box"}[layout]] if layout else ()), *(["text"] if text else ())]
        return self.model_copy(
            update={"prompts": (*dict.fromkeys([*kept, *added]),), "texts": (text,) if text else self.texts}
        )

    def check(self, generator: Psdm) -> None:
        if {"mask", "box"} <= set(self.prompts):
            raise ValueError("`prompts` has both mask and box, and they share one encoder. Choose one.")
        if self.solver == "ddim" and 1000 % (self.solver_steps or 1):
            raise ValueError("DDIM's `solver_steps` must divide 1000, since it takes equal strides.")
        for key, prompt in (("texts", "text"), ("classes", "class")):
            if getattr(self, key) and prompt not in self.prompts:
                raise ValueError(f"`{key}` has no effect unless `prompts` has {prompt}. Add it.")

    def check_data(self, generator: Psdm, known: Collection[str]) -> None:
        learnt = generator.stages(known)
        for prompt in self.prompts:
            if TRAINED_BY[prompt] not in learnt:
                lack = {"layout": "masks or boxes", "text": "reports, captions or attributes", "classes": "labels"}
                raise ValueError(
                    f"its generator learns no {prompt} prompt. That takes training images with "
                    f"{lack[TRAINED_BY[prompt]]}, and a share for `{TRAINED_BY[prompt]}` in `curriculum`."
                )


class Psdm(Generator):
    sampling, needs, columns = PsdmSampling, None, COLUMNS
    outside_key = Generator.outside_key | {"gradient_checkpointing"}
    architecture = ("image_size", "base", "vae", "text_encoder", "width", "lora_rank", "mask_route")
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "tiny": {
            "image_size": 64,
            "base": "none",
            "width": 32,
            "language_model": "none",
            "learning_rate": 2e-3,
            "new_learning_rate": 2e-3,
            "warmup_steps": 50,
            "schedule": "cosine",
            "steps": 2000,
        }
    }

    base: Pretrained = "stable-diffusion-v1-5/stable-diffusion-v1-5"
    """A Stable Diffusion 1.x or 2.x pipeline, by hub name or folder, or `none` for a new U-Net."""
    vae: Pretrained | None = None
    """The default is the base's, or without one `none`, which works on pixels."""
    text_encoder: Pretrained | None = None
    """Without a base. The default, `none`, gives each word a fixed random vector."""
    width: Annotated[int, Field(ge=8, multiple_of=8)] = 128
    """A new U-Net's channels at its finest level."""
    lora_rank: PositiveInt | None = None
    """Train adapters of this rank on the base's attention, in place of the whole U-Net."""
    mask_route: Annotated[Literal["channels", "tokens"], AnyCase] = "channels"
    language_model: Pretrained = "google/flan-t5-base"
    """It reads attributes out of reports. With `none`, a report is a ready caption."""

    gradient_checkpointing: bool = False
    """Less memory, for a slower step."""

    steps: PositiveInt = 10_000
    curriculum: Curriculum = Curriculum()
    replay: Annotated[float, Field(ge=0, lt=1)] = 0.25
    """The share of each batch that repeats earlier stages."""
    condition_dropout: Share = 0.1
    learning_rate: PositiveFloat = 1e-5
    new_learning_rate: PositiveFloat = 1e-4
    """For the mask's layers and for adapters."""
    warmup_steps: NonNegativeInt = 500
    checkpoint: Annotated[Literal["best", "last"], AnyCase] = "last"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.lora_rank and not self.has_base:
            raise ValueError("`lora_rank` adapts a pretrained U-Net. Name a `base`, or remove it.")
        if self.patience or self.checkpoint == "best" or self.schedule == "plateau":
            raise ValueError("`patience`, `checkpoint: best` and `plateau` could cut a stage out. Remove them.")
        if self.text_encoder and self.has_base:
            raise ValueError("the base's U-Net understands only its own text encoder. Remove `text_encoder`.")
        return self

    @property
    def has_base(self) -> bool:
        return not is_none(self.base)

    @property
    def takes_classes(self) -> bool:
        return self.curriculum.classes > 0

    def stages(self, known: Collection[str]) -> dict[str, float]:
        """The curriculum for training images of which `known` says what some have: boxes, label and columns."""
        has_data = {"layout": "boxes" in known, "text": bool({*COLUMNS} & {*known}), "classes": "label" in known}
        return {name: share for name, share in self.curriculum if share and has_data[name]}

    def preparations(self) -> dict[str, Preparation]:
        return {
            "latents": Encoding(image_size=self.image_size, base=self.base, vae=self.vae),
            "captions": Captioning(image_size=self.image_size, language_model=self.language_model),
        }

    def preflight(self) -> None:
        import torch

        from trainables.generators.psdm.autoencoder import Autoencoder
        from trainables.generators.psdm.denoiser import Denoiser

        cpu = torch.device("cpu")
        Denoiser(self, Autoencoder(self.base, self.vae, cpu).latent_shape(self.image_size), cpu)

    def prefetch(self) -> None:
        import torch

        from trainables.generators.psdm.captions import Reader

        self.preflight()
        if not is_none(self.language_model):
            Reader(self.language_model, torch.device("cpu"))

    def learner(self, train: Examples, validation: Examples, run: Run, prepared: Mapping[str, bytes]) -> Learner:
        from trainables.generators.psdm.training import PsdmLearner

        return PsdmLearner(self, train, validation, run, prepared)

    def painter(self, weights: bytes, sampling: PsdmSampling, device: torch.device) -> Painter:
        from trainables.generators.psdm.sampling import PsdmPainter

        return PsdmPainter(self, weights, sampling, device)
