"""One diffusion step on stored latents."""

import json
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.distributed import average
from trainables.errors import ModelError
from trainables.examples import POLYP, Examples
from trainables.generators.psdm.autoencoder import LATENTS
from trainables.generators.psdm.captions import CAPTIONS
from trainables.generators.psdm.curriculum import Prompts, Timetable, classes_in
from trainables.generators.psdm.denoiser import Denoiser, Prompt
from trainables.generators.psdm.product import Product
from trainables.generators.psdm.settings import Psdm
from trainables.graphs import Graphed
from trainables.learner import Learner, descend
from trainables.randomness import Draws
from trainables.run import Run

LARGEST_NORM, MOST_VALIDATED = 1.0, 64


class PsdmLearner(Learner):
    validation_metric, higher_is_better = "val_loss", False

    def __init__(
        self, settings: Psdm, train: Examples, validation: Examples, run: Run, prepared: Mapping[str, bytes]
    ) -> None:
        self.settings, self.run, self.first_validation_row = settings, run, len(train)
        latents, captions = safetensors.torch.load(prepared[LATENTS]), json.loads(prepared[CAPTIONS])
        self.means, self.deviations, classes = latents["means"], latents["deviations"], classes_in(train)
        self.timetable = Timetable(
            settings, Prompts(train, captions[: len(train)], classes), classes not in ([], [POLYP])
        )
        has_notes = train.notes is not None and any(train.notes)
        if settings.curriculum.text and has_notes and "text" not in self.timetable.stages:
            raise ModelError(
                "no report gives a prompt, as happens when they are not in English. Set `language_model: none` to use "
                "them as they are, or `curriculum: {text: 0}`."
            )
        self.validation = Prompts(validation, captions[len(train) :], classes)

        self.denoiser = Denoiser(settings, self.means.shape[1:], run.device)
        self.forward = Graphed(self.denoiser, run.device, enabled=not settings.gradient_checkpointing)
        vocabulary = {"classes": classes, "captions": captions[: len(train)], "stages": self.timetable.stages}
        self.networks = self.product = self.kept = Product(self.denoiser, vocabulary)
        groups: dict[float, list[Tensor]] = {settings.learning_rate: [], settings.new_learning_rate: []}
        for name, parameter in self.denoiser.trained().items():
            is_new = "mask." in name or "lora_" in name
            groups[settings.new_learning_rate if is_new else settings.learning_rate].append(parameter)
        by_rate = [{"params": each, "lr": rate} for rate, each in groups.items() if each]
        self.optimisers = {"adamw": torch.optim.AdamW(by_rate, fused=True)}

    def errors(self, rows: np.ndarray, prompts: Sequence[Prompt], shares: Tensor, noises: Tensor) -> Tensor:
        """Each image's squared error, at these shares of the schedule. `noises` has two latents' worth for each."""
        schedule, (scatter, noise) = self.denoiser.schedule, noises.view(len(rows), 2, *self.means.shape[1:]).unbind(1)
        clean = (
            self.means[rows].to(noise, non_blocking=True) + self.deviations[rows].to(noise, non_blocking=True) * scatter
        )
        times = (shares * schedule.config.num_train_timesteps).long().clamp(max=schedule.config.num_train_timesteps - 1)
        target = noise if schedule.config.prediction_type == "epsilon" else schedule.get_velocity(clean, noise, times)
        denoise = self.forward if torch.is_grad_enabled() else self.denoiser
        predicted = denoise(schedule.add_noise(clean, noise, times), times, self.denoiser.condition(prompts))
        return (predicted - target).square().mean((1, 2, 3))

    def step(self, step: int) -> dict[str, Tensor]:
        settings, draws = self.settings, Draws(self.settings.seed, step, self.settings.batch, self.run)
        rows, prompts = self.timetable.batch(step, draws.generator)
        # One time from each stretch of the schedule: still uniform, and a steadier gradient.
        shares = draws.mine((draws.generator.permutation(settings.batch) + draws.generator.random()) / settings.batch)
        if not settings.has_base:  # prompts matter at high noise, so a new U-Net learns them sooner with more of it
            shares = shares.sqrt()
        loss = self.errors(
            rows[draws.share], prompts[draws.share], shares, draws.noise(2 * self.means[0].numel())
        ).mean()
        for group in self.optimisers["adamw"].param_groups:
            group["lr"] *= min(1, (step + 1) / (settings.warmup_steps + 1))
        descend(self.optimisers["adamw"], [loss], partial(nn.utils.clip_grad_norm_, max_norm=LARGEST_NORM))
        return {"loss": loss}

    def progress(self, step: int, steps: int) -> float:
        """Each stage gets the whole schedule, or the later ones would hardly learn."""
        return self.timetable.progress(step)

    def validate(self) -> dict[str, float]:
        """By the kind of prompt, under the same noise and times at every call. A rise shows forgetting."""
        stages = [stage for stage in self.timetable.stages if len(self.validation.rows[stage])]
        losses = {f"val_loss_{stage}": self._validate(stage, self.validation.rows[stage]) for stage in stages}
        return losses | {
            "val_loss": float(np.mean([*losses.values()])) if losses else self._validate(None, np.arange(1))
        }

    def _validate(self, stage: str | None, rows: np.ndarray) -> float:
        random, run, like = np.random.default_rng(0), self.run, torch.zeros((), device=self.run.device)
        rows = random.permutation(rows)[:MOST_VALIDATED]
        prompts = [self.validation.of(stage, row, random) if stage else Prompt() for row in rows]
        shares = torch.tensor((np.arange(len(rows)) + 0.5) / len(rows)).to(like)
        noises = torch.tensor(random.standard_normal((len(rows), 2 * self.means[0].numel()))).to(like)
        size, total = self.settings.batch // run.world_size, like.clone()
        for start in range(run.rank * size, len(rows), self.settings.batch):
            own = slice(start, start + size)
            total += self.errors(self.first_validation_row + rows[own], prompts[own], shares[own], noises[own]).sum()
        return average(total).item() * run.world_size / len(rows)

    def start_from(self, weights: bytes) -> None:
        self.kept.take_weights(weights)
