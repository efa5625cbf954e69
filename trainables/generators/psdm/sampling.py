"""Sampling: each prompt gets a pass, the passes are mixed by the cosine schedule, and guidance sharpens the mix."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from diffusers import DDIMScheduler, DPMSolverMultistepScheduler
from torch import Tensor

from trainables.devices import without_casts
from trainables.errors import ModelError
from trainables.examples import Annotation
from trainables.generators.psdm.autoencoder import Autoencoder
from trainables.generators.psdm.denoiser import Denoiser, Prompt
from trainables.generators.psdm.layouts import ellipses
from trainables.generators.psdm.product import Product
from trainables.generators.psdm.settings import SOLVER_STEPS, TRAINED_BY, Psdm, PsdmSampling
from trainables.generators.psdm.text import class_prompt
from trainables.generators.stream import Request
from trainables.weights import as_json

COARSE = ("mask", "box")


def mixing_weights(kinds: Sequence[str], share_of_noise: float) -> list[float]:
    """Layouts lead at high noise, and words at the end. Prompts of one level share its weight."""
    fine, levels = (1 + math.cos(math.pi * share_of_noise)) / 2, [kind in COARSE for kind in kinds]
    of_level = {True: 1 - fine, False: fine} if len(set(levels)) == 2 else {levels[0]: 1.0}
    return [of_level[level] / levels.count(level) for level in levels]


def guided(unconditional: Tensor, prompted: Sequence[Tensor], weights: Sequence[float], guidance: float) -> Tensor:
    mixture = torch.stack([weight * each for weight, each in zip(weights, prompted, strict=True)]).sum(0)
    return unconditional.lerp(mixture, guidance)


def _shows_a_polyp(request: Request, layout: Annotation | None) -> list[bool]:
    sources = request.sources
    if sources and layout == "mask" and sources.masks is not None:
        return [bool(mask.any()) for mask in sources.masks]
    if sources and layout == "boxes" and sources.boxes is not None:
        return [len(each.corners) > 0 for each in sources.boxes]
    return [True] * len(request.randoms)


class PsdmPainter:
    def __init__(self, settings: Psdm, weights: bytes, sampling: PsdmSampling, device: torch.device) -> None:
        self.sampling, self.autoencoder = sampling, Autoencoder(settings.base, settings.vae, device)
        self.shape = self.autoencoder.latent_shape(settings.image_size)
        self.denoiser = Denoiser(settings, self.shape, device).eval()
        vocabulary = as_json(Product(self.denoiser).take_weights(weights))
        if unknown := [kind for kind in sampling.prompts if TRAINED_BY[kind] not in vocabulary["stages"]]:
            raise ModelError(f"its generator has learnt no {unknown[0]} prompt, since no training image gave one.")
        self.classes, (coarse, fine) = vocabulary["classes"], zip(*vocabulary["captions"], strict=True)
        # A coarse prompt could contradict a layout in size or place.
        self.texts = sampling.texts or [*filter(None, fine)] or [*filter(None, () if sampling.paints else coarse)]
        if "text" in sampling.prompts and not self.texts:
            raise ModelError("the training texts give only sizes and places, which the layout fixes. Give `texts`.")
        self.guidance = (7.5 if settings.has_base else 5.0) if sampling.guidance is None else sampling.guidance

    def solver(self) -> Any:
        """Pixels are kept within their range, and latents are not clipped."""
        schedule, on_pixels = self.denoiser.schedule.config, self.autoencoder.vae is None
        if self.sampling.solver == "ddim":
            solver = DDIMScheduler.from_config(schedule, clip_sample=on_pixels, timestep_spacing="leading")
        else:
            solver = DPMSolverMultistepScheduler.from_config(
                schedule, thresholding=on_pixels, timestep_spacing="trailing"
            )
        solver.set_timesteps(steps := self.sampling.solver_steps or SOLVER_STEPS[self.sampling.solver])
        if len(solver.timesteps) > steps:  # for some numbers, such as 61, rounding adds a time of -1
            solver.set_timesteps(timesteps=solver.timesteps[:steps].tolist())
        return solver

    def prompts(self, kind: str, request: Request) -> list[Prompt]:
        randoms, sources = request.randoms, request.sources
        if kind == "text":
            texts = [self.texts[random.integers(len(self.texts))] for random in randoms]
            # An empty layout is stored as a frame with no polyp, so no text may ask for one.
            shown = _shows_a_polyp(request, self.sampling.paints)
            return [Prompt(text if has_polyp else "") for text, has_polyp in zip(texts, shown, strict=True)]
        if kind == "class":
            return [Prompt(class_prompt(self.classes.index(request.label)))] * len(randoms)
        assert sources
        if kind == "mask":
            assert sources.masks is not None
            return [Prompt(mask=mask) for mask in sources.masks]
        assert sources.boxes is not None
        side = sources.images.shape[1]
        return [Prompt(mask=ellipses(own.corners, side, r)) for own, r in zip(sources.boxes, randoms, strict=True)]

    def noise(self, request: Request) -> Tensor:
        drawn = np.stack([random.standard_normal(self.shape, np.float32) for random in request.randoms])
        return torch.from_numpy(drawn).to(self.denoiser.device)

    def __call__(self, request: Request) -> Tensor:
        latents, kinds, solver = self.noise(request), self.sampling.prompts, self.solver()
        branches = [[Prompt()] * len(latents), *(self.prompts(kind, request) for kind in kinds)]
        condition = self.denoiser.condition([prompt for branch in branches for prompt in branch])
        with without_casts(latents.device):
            for time in solver.timesteps:
                passes = self.denoiser(latents.repeat(len(branches), 1, 1, 1), time.to(latents.device), condition)
                unconditional, *prompted = passes.chunk(len(branches))
                weights = mixing_weights(kinds, time.item() / solver.config.num_train_timesteps)
                latents = solver.step(
                    guided(unconditional, prompted, weights, self.guidance), time, latents
                ).prev_sample
        return self.autoencoder.decode(latents)
