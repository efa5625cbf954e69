"""What a model family gives the shared loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from trainables.batches import Batch, in_order
from trainables.devices import mixed_precision
from trainables.distributed import average, average_gradients
from trainables.examples import Examples
from trainables.run import Run
from trainables.weights import load_weights


class Learner(ABC):
    """Networks and optimisers, with one step of training and one measure of quality."""

    validation_metric: ClassVar[str]
    higher_is_better: ClassVar[bool] = True

    networks: nn.Module
    """Everything that training changes."""
    product: nn.Module
    """The part of `networks` that is kept for use."""
    optimisers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def step(self, step: int) -> dict[str, Tensor]:
        """Train on the batch of this step, counted from 0, and return the losses by name."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """The validation metric and any others, the same on all workers."""

    def progress(self, step: int, steps: int) -> float:
        """How far along its schedule the learning rate is."""
        return step / steps

    def start_from(self, weights: bytes) -> None:
        """Take over an earlier training's product."""
        load_weights(self.product, weights)

    def samples(self) -> np.ndarray | None:
        """What to show at a validation: rows × columns × S × S × 3."""
        return None

    def warnings(self) -> list[str]:
        """What a reader of the report should know about the finished training."""
        return []


def adam(parameters: Iterable[Tensor], rate: float, betas: tuple[float, float]) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=rate, betas=betas, fused=True)


def descend(
    optimiser: torch.optim.Optimizer, losses: Iterable[Tensor], tame: Callable[[list[Tensor]], object] | None = None
) -> None:
    """One phase: backward through each loss in turn, exchange, update. Workers that were equal stay equal."""
    optimiser.zero_grad()
    for loss in losses:
        loss.backward()
    parameters = [each for group in optimiser.param_groups for each in group["params"] if each.grad is not None]
    average_gradients(parameters)
    if tame:
        tame(parameters)
    optimiser.step()


def mean_over(examples: Examples, per_image: Callable[[Batch], Tensor], batch: int, run: Run) -> float:
    """The mean of a measure over all examples, with the work shared among the workers."""
    total = torch.zeros((), device=run.device)
    with mixed_precision(run.device):
        for each in in_order(examples[run.rank :: run.world_size], batch, run.device):
            total += per_image(each).sum()
    return average(total).item() * run.world_size / len(examples)
