"""The one training loop: schedule, validation, early stopping, logging and checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from trainables import checkpoint
from trainables.checkpoint import Counters, LoopState
from trainables.distributed import average
from trainables.errors import ModelError
from trainables.learner import Learner
from trainables.randomness import seed_layers
from trainables.run import Run
from trainables.settings import Model
from trainables.weights import serialise

CURVE_POINTS = 100
PLATEAU_VALIDATIONS = 5
LAST_LINEAR_RATE = 0.01


@dataclass(frozen=True)
class Trained:
    weights: bytes
    facts: dict[str, Any]


def fit(build: Callable[[], Learner], model: Model, seed: int, run: Run, start: bytes | None = None) -> Trained:
    """Train from the run's checkpoint if it has one, else from the `start` weights, else from scratch."""
    torch.manual_seed(seed)
    learner = build()
    if start:
        learner.start_from(start)
    saved = run.restore()
    state = checkpoint.restore(learner, saved, run.device) if saved else LoopState()
    del saved
    counters = state.counters
    rates = [(group, group["lr"]) for each in learner.optimisers.values() for group in each.param_groups]
    log_interval = max(1, model.steps // CURVE_POINTS)

    while counters.step < model.steps and counters.stale_validations != model.patience:
        for group, rate in rates:
            group["lr"] = rate * _rate_factor(model, learner.progress(counters.step, model.steps), counters)
        seed_layers(seed, counters.step, run.rank)
        for name, loss in learner.step(counters.step).items():
            loss = loss.detach().float()
            state.loss_sums[name] = state.loss_sums.get(name, 0) + torch.stack(
                [loss.nan_to_num(0, 0, 0), loss.isfinite()]
            )
        counters.step += 1

        metrics = _mean_losses(state) if counters.step % log_interval == 0 else {}
        if counters.step % model.validation_interval == 0 or counters.step == model.steps:
            metrics |= _validate(learner, model, state, run)
        if not all(map(math.isfinite, metrics.values())):
            raise ModelError(f"Training diverged by step {counters.step}: {metrics}. Lower the learning rate.")
        run.log(counters.step, metrics)
        run.save(partial(checkpoint.snapshot, learner, state))

    facts = {
        "steps": counters.step,
        "kept_step": counters.best_step if state.best_weights else counters.step,
        f"best_{learner.validation_metric}": counters.best_score,
        "higher_is_better": learner.higher_is_better,
        "parameters": sum(parameter.numel() for parameter in learner.product.parameters()),
        "warnings": learner.warnings(),
    }
    return Trained(serialise(state.best_weights or learner.product.state_dict()), facts)


def _rate_factor(model: Model, progress: float, counters: Counters) -> float:
    if model.schedule == "linear":
        return 1 - (1 - LAST_LINEAR_RATE) * progress
    if model.schedule == "step":
        return 1.0 if progress < 0.5 else 0.1
    if model.schedule == "cosine":
        return (1 + math.cos(math.pi * progress)) / 2
    return counters.plateau_factor if model.schedule == "plateau" else 1.0


def _mean_losses(state: LoopState) -> dict[str, float]:
    """Sums stay on the device until here, so that other steps do not wait for it. NaN if no value was finite."""
    names = sorted(state.loss_sums)
    sums, counts = average(torch.stack([state.loss_sums.pop(name) for name in names])).T
    return dict(zip(names, (sums / counts).tolist(), strict=True))


def _validate(learner: Learner, model: Model, state: LoopState, run: Run) -> dict[str, float]:
    learner.networks.eval()
    with torch.no_grad():
        scores = learner.validate()
        if run.rank == 0 and (samples := learner.samples()) is not None:
            run.show(state.counters.step, samples)
    learner.networks.train()

    score = scores[learner.validation_metric]
    counters, sign = state.counters, 1 if learner.higher_is_better else -1
    if counters.best_score is None or sign * score > sign * counters.best_score:
        counters.best_score, counters.best_step, counters.stale_validations = score, counters.step, 0
        if model.checkpoint == "best":
            state.best_weights = {key: value.clone() for key, value in learner.product.state_dict().items()}
    else:
        counters.stale_validations += 1
        if counters.stale_validations % PLATEAU_VALIDATIONS == 0:
            counters.plateau_factor /= 2
    return scores
