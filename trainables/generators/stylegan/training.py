"""One StyleGAN step, in NVIDIA's order: generator, path length, discriminator, R1.

Each phase draws for the whole batch, and then works through this worker's share in passes whose gradients add up.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.batches import Batches
from trainables.devices import place
from trainables.distributed import average
from trainables.examples import Examples
from trainables.generators.stylegan import ada, losses
from trainables.generators.stylegan.conditions import Conditions
from trainables.generators.stylegan.discriminator import Discriminator
from trainables.generators.stylegan.generator import Generator
from trainables.generators.stylegan.guidance import GUIDE, Guide
from trainables.generators.stylegan.monitor import Monitor
from trainables.generators.stylegan.sampling import StyleganPainter
from trainables.generators.stylegan.settings import Stylegan, StyleganSampling
from trainables.generators.stylegan.synthesis3 import Synthesis3
from trainables.generators.stylegan.transfer import inherited
from trainables.learner import Learner, adam, descend
from trainables.randomness import Draws
from trainables.run import Run

PATH_INTERVAL, R1_INTERVAL = 4, 16
PATH_DECAY, MAGNITUDE_HALF_LIFE, LARGEST_GRADIENT = 0.01, 20_000, 1e5

Terms = dict[str, Tensor]


def lazy_adam(network: nn.Module, rate: float, interval: int | None) -> torch.optim.Optimizer:
    """A regulariser adds one update to every `interval`, so rate and memory shrink to match."""
    share = interval / (interval + 1) if interval else 1
    return adam(network.parameters(), rate * share, (0.0, 0.99**share))


def averaging_decay(batch: int, images_seen: float) -> float:
    """At first the average is short, so that it forgets the random start."""
    return 0.5 ** (batch / max(min(batch * 10_000 / 32, 0.05 * images_seen), 1e-8))


def repeats(labels: np.ndarray, oversample: bool | dict[str, int]) -> np.ndarray:
    sizes = Counter(labels)
    factors = (
        {name: round(max(sizes.values()) / size) for name, size in sizes.items()} if oversample is True else oversample
    )
    return np.array([(factors or {}).get(label, 1) for label in labels])


def _finite(parameters: list[Tensor]) -> None:
    for parameter in parameters:
        assert parameter.grad is not None
        parameter.grad.nan_to_num_(0, LARGEST_GRADIENT, -LARGEST_GRADIENT)


def _follow(running: Tensor, latest: Tensor, share: float) -> None:
    """Move a running mean towards the workers' latest, unless that is not finite."""
    latest = average(latest)
    running.lerp_(latest.where(latest.isfinite(), running), share)


class StyleganLearner(Learner):
    validation_metric, higher_is_better = "fid", False

    def __init__(self, settings: Stylegan, train: Examples, run: Run, prepared: Mapping[str, bytes]) -> None:
        assert train.labels is not None
        self.settings, self.run, device = settings, run, run.device
        self.path_weight, self.mixing = settings.regularisers
        flips, factors = ["flips"] if settings.oversample else [], repeats(train.labels, settings.oversample)
        self.batches = Batches([Examples(train.images)], settings.batch, flips, settings.seed, run, factors)
        self.conditions, self.members = Conditions.of_images(settings, train.labels, prepared)

        self.generator = place(Generator(settings, self.conditions.size), device)
        self.average = deepcopy(self.generator).requires_grad_(False)
        self.discriminator = place(Discriminator(settings, self.conditions.size), device)
        self.augmentation = ada.Augmentation(settings.image_size).to(device)
        self.control = ada.Control(settings.batch, settings.ada_images or (100_000 if settings.init_from else 500_000))
        self.guide = Guide(settings.vit, prepared[GUIDE], device) if settings.guidance else None
        self.running = nn.Module()
        for name in ("path_length", "real_signs"):
            self.running.register_buffer(name, torch.zeros((), device=device))

        # The discriminator is kept too, so that another generator can start from this one.
        kept = {"average": self.average, "discriminator": self.discriminator, "conditions": self.conditions.to(device)}
        self.product = nn.ModuleDict(kept)
        self.networks = nn.ModuleDict(
            kept | {"generator": self.generator, "ada": self.control, "running": self.running}
        )
        self.optimisers = {
            "generator": lazy_adam(self.generator, settings.learning_rate, PATH_INTERVAL if self.path_weight else None),
            "discriminator": lazy_adam(
                self.discriminator, settings.discriminator_learning_rate, R1_INTERVAL if settings.r1_weight else None
            ),
        }
        painter = StyleganPainter(self.average, self.conditions, StyleganSampling(generator=""))
        self.monitor = Monitor(settings, painter, train, self.members, run)

    def step(self, step: int) -> Terms:
        batch, draws = self.batches.at(step)
        real, members = batch.images * 2 - 1, self.members[self.batches.rows(step)[draws.share]]
        conditions = self.conditions.vectors[members]
        terms = self._train_generator(step, conditions, self.conditions.owners[members], draws)
        if self.path_weight and step % PATH_INTERVAL == 0:
            terms |= self._even_out_paths(conditions, draws)
        terms |= self._train_discriminator(real, conditions, draws)
        if self.settings.r1_weight and step % R1_INTERVAL == 0:
            terms |= self._penalise_gradients(real, conditions, draws)
        self._update_average(step)
        if self.settings.ada:
            terms["ada_p"] = self._adapt(step, terms["real_sign"])
        return terms

    def _phase(self, name: str, weights: Mapping[str, float], terms_of: Callable[[slice], Terms]) -> Terms:
        """Update one network on the weighted terms. Returns the mean of every term over the passes."""
        size, share = self.settings.images_in_a_pass, self.settings.batch // self.run.world_size
        means: Terms = {}

        def passes() -> Iterator[Tensor]:
            for start in range(0, share, size):
                terms = {key: term * (size / share) for key, term in terms_of(slice(start, start + size)).items()}
                means.update({key: means.get(key, 0) + term.detach() for key, term in terms.items()})
                yield torch.stack([weight * terms[key] for key, weight in weights.items()]).sum()

        self.discriminator.requires_grad_(name == "discriminator")
        descend(self.optimisers[name], passes(), _finite)
        return means

    def _latents(self, conditions: Tensor, draws: Draws) -> Callable[[slice], tuple[Tensor, Tensor]]:
        """For a pass: its ws, with styles mixed, and its noise."""
        generator, slots = self.generator, self.generator.synthesis.slots
        first, second, noise = (
            draws.normal(generator.latent_size),
            draws.normal(generator.latent_size),
            draws.noise(generator.noise_size),
        )
        cut = int(draws.generator.integers(1, slots)) if draws.generator.random() < self.mixing else slots

        def latents(rows: slice) -> tuple[Tensor, Tensor]:
            ws = generator.mapping(torch.cat([first[rows], second[rows]]), conditions[rows].repeat(2, 1))[:, None]
            coarse, fine = ws.chunk(2)
            return torch.cat([coarse.expand(-1, cut, -1), fine.expand(-1, slots - cut, -1)], dim=1), noise[rows]

        return latents

    def _augmenter(self, draws: Draws) -> Callable[[Tensor, slice], Tensor]:
        if not self.settings.ada:
            return lambda images, rows: images
        p, count = self.control.p.item(), self.settings.batch
        geometry = draws.mine(ada.geometry(draws.generator, p, count, self.settings.image_size))
        colour = draws.mine(ada.colour(draws.generator, p, count))
        return lambda images, rows: self.augmentation(images, geometry[rows], colour[rows])

    def _train_generator(self, step: int, conditions: Tensor, classes: Tensor, draws: Draws) -> Terms:
        settings, latents, augment = self.settings, self._latents(conditions, draws), self._augmenter(draws)
        start = settings.steps // 10 if settings.guidance_after is None else settings.guidance_after
        guide = self.guide if step >= start else None

        def terms(rows: slice) -> Terms:
            fake = self.generator.synthesis(*latents(rows))
            loss = losses.of_generator(settings.loss, self.discriminator(augment(fake, rows), conditions[rows]))
            return {"generator": loss} | ({"guidance": guide(fake, classes[rows])} if guide else {})

        return self._phase("generator", {"generator": 1.0} | ({"guidance": settings.guidance} if guide else {}), terms)

    def _even_out_paths(self, conditions: Tensor, draws: Draws) -> Terms:
        latents, directions = self._latents(conditions, draws), draws.noise(3 * self.settings.image_size**2)
        target = self.running.get_buffer("path_length")

        def terms(rows: slice) -> Terms:
            ws, noise = latents(half := slice(rows.start, rows.stop, 2))
            lengths = losses.path_lengths(lambda at: self.generator.synthesis(at, noise), ws, directions[half])
            return {"path_penalty": (lengths - target).square().mean(), "path_length": lengths.mean()}

        means = self._phase("generator", {"path_penalty": self.path_weight * PATH_INTERVAL}, terms)
        _follow(target, means["path_length"], PATH_DECAY)
        return means

    def _train_discriminator(self, real: Tensor, conditions: Tensor, draws: Draws) -> Terms:
        latents, synthesis = self._latents(conditions, draws), self.generator.synthesis
        augment_real, augment_fake = self._augmenter(draws), self._augmenter(draws)
        measured: list[Tensor] = []

        def terms(rows: slice) -> Terms:
            with torch.no_grad():
                fake = synthesis(*latents(rows), *([measured] if isinstance(synthesis, Synthesis3) else []))
            images = torch.cat([augment_real(real[rows], rows), augment_fake(fake, rows)])
            on_real, on_fake = self.discriminator(images, conditions[rows].repeat(2, 1)).chunk(2)
            loss = losses.of_discriminator(self.settings.loss, on_real, on_fake)
            return {"discriminator": loss, "real_sign": on_real.sign().mean()}

        means = self._phase("discriminator", {"discriminator": 1}, terms)
        if isinstance(synthesis, Synthesis3):
            latest = torch.stack(measured).view(-1, len(synthesis.mean_squares)).mean(0)
            _follow(synthesis.mean_squares, latest, 1 - 0.5 ** (self.settings.batch / MAGNITUDE_HALF_LIFE))
        return means

    def _penalise_gradients(self, real: Tensor, conditions: Tensor, draws: Draws) -> Terms:
        augment = self._augmenter(draws)

        def terms(rows: slice) -> Terms:
            return {"r1": losses.r1(lambda x: self.discriminator(augment(x, rows), conditions[rows]), real[rows])}

        return self._phase("discriminator", {"r1": self.settings.r1_weight * R1_INTERVAL}, terms)

    @torch.no_grad()
    def _update_average(self, step: int) -> None:
        decay = averaging_decay(self.settings.batch, np.inf if self.settings.init_from else step * self.settings.batch)
        torch._foreach_lerp_([*self.average.parameters()], [*self.generator.parameters()], 1 - decay)
        if isinstance(self.generator.synthesis, Synthesis3):
            self.average.get_buffer("synthesis.mean_squares").copy_(self.generator.synthesis.mean_squares)

    def _adapt(self, step: int, real_sign: Tensor) -> Tensor:
        signs = self.running.get_buffer("real_signs").add_(average(real_sign).nan_to_num())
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
