"""Drawing from a trained StyleGAN: by class, truncated, or between two points of W."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from trainables.devices import place, without_casts
from trainables.generators.stream import Request
from trainables.generators.stylegan.conditions import Conditions
from trainables.generators.stylegan.generator import Generator
from trainables.generators.stylegan.settings import Stylegan, StyleganSampling

LATENTS_FOR_A_MEAN = 2048

Randoms = Sequence[np.random.Generator]


class StyleganPainter:
    def __init__(self, generator: Generator, conditions: Conditions, sampling: StyleganSampling) -> None:
        self.generator, self.conditions, self.sampling = generator, conditions, sampling
        self._like = generator.mapping.entry.weight

    @classmethod
    def load(cls, settings: Stylegan, weights: bytes, sampling: StyleganSampling, device: torch.device) -> Self:
        tensors = safetensors.torch.load(weights)

        def part(name: str) -> dict[str, Tensor]:
            return {key.removeprefix(name): value for key, value in tensors.items() if key.startswith(name)}

        conditions = Conditions(**part("conditions."))
        generator = Generator(settings, conditions.size)
        generator.load_state_dict(part("average."))
        return cls(place(generator, device), conditions.to(device), sampling)

    def __call__(self, request: Request) -> Tensor:
        randoms = request.randoms
        return self.paint(randoms, self._chosen(randoms, [request.label] if request.label else None))

    def paint(self, randoms: Randoms, conditions: np.ndarray) -> Tensor:
        """Images in [0, 1]."""
        z, noise = self._normal(randoms, self.generator.latent_size), self._noise(randoms)
        with without_casts(z.device):
            w = self._mapped(z, conditions)
            if self.sampling.interpolation:
                shares = [random.uniform(0, self.sampling.interpolation) for random in randoms]
                w = w.lerp(self._partner(randoms, z, conditions), w.new_tensor(shares)[:, None])
            return self._synthesised(w, noise)

    def strip(self, random: np.random.Generator, label: str | None, frames: int) -> Tensor:
        """Equal steps in W, from one sample all the way to its partner, under the same noise."""
        conditions = self._chosen([random], [label] if label else None)
        z, noise = self._normal([random], self.generator.latent_size), self._noise([random])
        shares = torch.linspace(0, 1, frames).to(z)[:, None]
        w = self._mapped(z, conditions).lerp(self._partner([random], z, conditions), shares)
        return self._synthesised(w, noise.expand(frames, -1))

    def _chosen(self, randoms: Randoms, classes: Sequence[str] | None) -> np.ndarray:
        """Every cluster of the classes is as likely, so that rare looks are not thinned out."""
        options = self.conditions.of_classes(classes or self.conditions.classes)
        return np.array([random.choice(options) for random in randoms])

    def _normal(self, randoms: Randoms, count: int) -> Tensor:
        return torch.from_numpy(np.stack([random.standard_normal(count, np.float32) for random in randoms])).to(
            self._like
        )

    def _noise(self, randoms: Randoms) -> Tensor:
        """On all cores, since one takes longer over it than a GPU over the images."""
        rows = np.empty((len(randoms), self.generator.noise_size), np.float32)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(lambda random, row: random.standard_normal(dtype=row.dtype, out=row), randoms, rows))
        return torch.from_numpy(rows).to(self._like)

    def _partner(self, randoms: Randoms, z: Tensor, conditions: np.ndarray) -> Tensor:
        if self.sampling.towards:
            return self._mapped(z, self._chosen(randoms, self.sampling.towards))
        return self._mapped(self._normal(randoms, z.shape[1]), conditions)

    def _mapped(self, z: Tensor, conditions: np.ndarray) -> Tensor:
        w = self.generator.mapping(z, self.conditions.vectors[conditions])
        return w if self.sampling.truncation == 1 else self._means[conditions].lerp(w, self.sampling.truncation)

    @cached_property
    def _means(self) -> Tensor:
        """One for each condition: a mean over all would pull a rare class towards the common ones."""
        z = self._normal([np.random.default_rng(0)] * LATENTS_FOR_A_MEAN, self.generator.latent_size)
        return torch.stack(
            [self.generator.mapping(z, each.expand(len(z), -1)).mean(0) for each in self.conditions.vectors]
        )

    def _synthesised(self, w: Tensor, noise: Tensor) -> Tensor:
        synthesis = self.generator.synthesis
        return (synthesis(w[:, None].expand(-1, synthesis.slots, -1), noise) + 1) / 2
