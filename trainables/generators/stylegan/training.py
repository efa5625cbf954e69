"""One StyleGAN step, in NVIDIA's order: generator, path length, discriminator, R1; then the average and ADA's p."""

from collections import Counter
from collections.abc import Mapping
from copy import deepcopy

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.batches import Batches
from trainables.devices import place, sent
from trainables.distributed import average
from trainables.examples import Examples
from trainables.generators.stylegan import ada
from trainables.generators.stylegan.conditions import Conditions
from trainables.generators.stylegan.discriminator import Discriminator
from trainables.generators.stylegan.generator import Generator
from trainables.generators.stylegan.guidance import GUIDE, Guide
from trainables.generators.stylegan.monitor import Monitor
from trainables.generators.stylegan.phases import PATH_INTERVAL, R1_INTERVAL, Phases, Terms
from trainables.generators.stylegan.sampling import StyleganPainter
from trainables.generators.stylegan.settings import Stylegan, StyleganSampling
from trainables.generators.stylegan.synthesis3 import Synthesis3
from trainables.generators.stylegan.transfer import inherited
from trainables.learner import Learner
from trainables.run import Run


def averaging_decay(batch: int, images_seen: float) -> float:
    """At first the average is short, so that it forgets the random start."""
    return 0.5 ** (batch / max(min(batch * 10_000 / 32, 0.05 * images_seen), 1e-8))


def repeats(labels: np.ndarray, oversample: bool | dict[str, int]) -> np.ndarray:
    sizes = Counter(labels)
    if oversample is True:
        oversample = {name: round(max(sizes.values()) / size) for name, size in sizes.items()}
    return np.array([(oversample or {}).get(label, 1) for label in labels])


class StyleganLearner(Learner):
    validation_metric, higher_is_better = "fid", False

    def __init__(self, settings: Stylegan, train: Examples, run: Run, prepared: Mapping[str, bytes]) -> None:
        assert train.labels is not None
        self.settings, device = settings, run.device
        flips, factors = ["flips"] if settings.oversample else [], repeats(train.labels, settings.oversample)
        self.batches = Batches([Examples(train.images)], settings.batch, flips, settings.seed, run, factors)
        self.conditions, self.members = Conditions.of_images(settings, train.labels, prepared)

        self.generator = place(Generator(settings, self.conditions.size), device)
        self.average = deepcopy(self.generator).requires_grad_(False)
        self.discriminator = place(Discriminator(settings, self.conditions.size), device)
        self.control = ada.Control(settings.batch, settings.ada_images or (100_000 if settings.init_from else 500_000))
        guide = Guide(settings.vit, prepared[GUIDE], device) if settings.guidance else None
        self.phases = Phases(settings, self.generator, self.discriminator, self.control, guide, run)
        self.optimisers = self.phases.optimisers

        # The discriminator is kept too, so that another generator can start from this one.
        kept = {"average": self.average, "discriminator": self.discriminator, "conditions": self.conditions.to(device)}
        self.product = nn.ModuleDict(kept)
        others = {"generator": self.generator, "ada": self.control, "running": self.phases.running}
        self.networks = nn.ModuleDict(kept | others)
        painter = StyleganPainter(self.average, self.conditions, StyleganSampling(generator=""))
        self.monitor = Monitor(settings, painter, train, self.members, run)

    def step(self, step: int) -> Terms:
        batch, draws = self.batches.at(step)
        real = batch.images * 2 - 1
        members = sent(self.members[self.batches.rows(step)[draws.share]], real.device)
        conditions = self.conditions.vectors[members]
        terms = self.phases.train_generator(step, conditions, self.conditions.owners[members], draws)
        if self.phases.path_weight and step % PATH_INTERVAL == 0:
            terms |= self.phases.even_out_paths(conditions, draws)
        terms |= self.phases.train_discriminator(real, conditions, draws)
        if self.settings.r1_weight and step % R1_INTERVAL == 0:
            terms |= self.phases.penalise_gradients(real, conditions, draws)
        self._update_average(step)
        if self.settings.ada:
            terms["ada_p"] = self._adapt(step, terms["real_sign"])
        return terms

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        decay = averaging_decay(self.settings.batch, np.inf if self.settings.init_from else step * self.settings.batch)
        torch._foreach_lerp_([*self.average.parameters()], [*self.generator.parameters()], 1 - decay)
        if isinstance(self.generator.synthesis, Synthesis3):
            self.average.get_buffer("synthesis.mean_squares").copy_(self.generator.synthesis.mean_squares)

    def _adapt(self, step: int, real_sign: Tensor) -> Tensor:
        signs = self.phases.running.get_buffer("real_signs").add_(average(real_sign).nan_to_num())
        if (step + 1) % self.control.INTERVAL == 0:
            self.control.update(signs.item() / self.control.INTERVAL)
            signs.zero_()
        return torch.full_like(signs, self.control.p.item())

    def validate(self) -> dict[str, float]:
        return self.monitor.distances()

    def samples(self) -> np.ndarray:
        return self.monitor.grid()

    def start_from(self, weights: bytes) -> None:
        self.product.load_state_dict(inherited(self.product.state_dict(), safetensors.torch.load(weights)))
        self.generator.load_state_dict(self.average.state_dict())

    def warnings(self) -> list[str]:
        share = self.control.updates_at_cap.item() * self.control.INTERVAL / self.settings.steps
        if share < 0.1:
            return []
        return [
            f"ADA's p stayed at its cap of {self.control.CAP} for {share:.0%} of the steps: the discriminator knows "
            "the training images by heart. Look for turned or recoloured samples, and train for fewer steps."
        ]
