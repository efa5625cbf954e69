"""StyleGAN's four kinds of update.

Each draws for the whole batch, and then works through this worker's share in passes whose gradients add up.
"""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor, nn

from trainables.distributed import average
from trainables.generators.stylegan import ada, losses
from trainables.generators.stylegan.discriminator import Discriminator
from trainables.generators.stylegan.generator import Generator
from trainables.generators.stylegan.guidance import Guide
from trainables.generators.stylegan.settings import Stylegan
from trainables.generators.stylegan.synthesis3 import Synthesis3
from trainables.learner import adam, descend
from trainables.randomness import Draws
from trainables.run import Run

PATH_INTERVAL, R1_INTERVAL = 4, 16
PATH_DECAY, MAGNITUDE_HALF_LIFE, LARGEST_GRADIENT = 0.01, 20_000, 1e5

Terms = dict[str, Tensor]


def lazy_adam(network: nn.Module, rate: float, interval: int | None) -> torch.optim.Optimizer:
    """A regulariser adds one update to every `interval`, so rate and memory shrink to match."""
    share = interval / (interval + 1) if interval else 1
    return adam(network.parameters(), rate * share, (0.0, 0.99**share))


def _finite(parameters: list[Tensor]) -> None:
    for parameter in parameters:
        assert parameter.grad is not None
        parameter.grad.nan_to_num_(0, LARGEST_GRADIENT, -LARGEST_GRADIENT)


def _follow(running: Tensor, latest: Tensor, share: float) -> None:
    """Move a running mean towards the workers' latest, unless that is not finite."""
    latest = average(latest)
    running.lerp_(latest.where(latest.isfinite(), running), share)


class Phases:
    def __init__(
        self,
        settings: Stylegan,
        generator: Generator,
        discriminator: Discriminator,
        control: ada.Control,
        guide: Guide | None,
        run: Run,
    ) -> None:
        self.settings, self.run, self.control, self.guide = settings, run, control, guide
        self.generator, self.discriminator = generator, discriminator
        self.path_weight, self.mixing = settings.regularisers
        self.augmentation = ada.Augmentation(settings.image_size).to(run.device)
        self.running = nn.Module()
        for name in ("path_length", "real_signs"):
            self.running.register_buffer(name, torch.zeros((), device=run.device))
        path, r1 = PATH_INTERVAL if self.path_weight else None, R1_INTERVAL if settings.r1_weight else None
        self.optimisers = {
            "generator": lazy_adam(generator, settings.learning_rate, path),
            "discriminator": lazy_adam(discriminator, settings.discriminator_learning_rate, r1),
        }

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

    def train_generator(self, step: int, conditions: Tensor, classes: Tensor, draws: Draws) -> Terms:
        settings, latents, augment = self.settings, self._latents(conditions, draws), self._augmenter(draws)
        start = settings.steps // 10 if settings.guidance_after is None else settings.guidance_after
        guide = self.guide if step >= start else None

        def terms(rows: slice) -> Terms:
            fake = self.generator.synthesis(*latents(rows))
            loss = losses.of_generator(settings.loss, self.discriminator(augment(fake, rows), conditions[rows]))
            return {"generator": loss} | ({"guidance": guide(fake, classes[rows])} if guide else {})

        return self._phase("generator", {"generator": 1.0} | ({"guidance": settings.guidance} if guide else {}), terms)

    def even_out_paths(self, conditions: Tensor, draws: Draws) -> Terms:
        latents, directions = self._latents(conditions, draws), draws.noise(3 * self.settings.image_size**2)
        target = self.running.get_buffer("path_length")

        def terms(rows: slice) -> Terms:
            ws, noise = latents(half := slice(rows.start, rows.stop, 2))
            lengths = losses.path_lengths(lambda at: self.generator.synthesis(at, noise), ws, directions[half])
            return {"path_penalty": (lengths - target).square().mean(), "path_length": lengths.mean()}

        means = self._phase("generator", {"path_penalty": self.path_weight * PATH_INTERVAL}, terms)
        _follow(target, means["path_length"], PATH_DECAY)
        return means

    def train_discriminator(self, real: Tensor, conditions: Tensor, draws: Draws) -> Terms:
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

    def penalise_gradients(self, real: Tensor, conditions: Tensor, draws: Draws) -> Terms:
        augment = self._augmenter(draws)

        def terms(rows: slice) -> Terms:
            return {"r1": losses.r1(lambda x: self.discriminator(augment(x, rows), conditions[rows]), real[rows])}

        return self._phase("discriminator", {"r1": self.settings.r1_weight * R1_INTERVAL}, terms)
