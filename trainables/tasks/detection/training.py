"""One YOLO step: Ultralytics' loss and weight averaging, under an optimiser and a warm-up that are stated in steps."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from trainables.devices import place
from trainables.examples import Examples
from trainables.graphs import Graphed
from trainables.learner import Learner, descend
from trainables.metrics.boxes import Matches, match
from trainables.run import Run
from trainables.tasks.detection import library
from trainables.tasks.detection.loading import YoloBatches
from trainables.tasks.detection.networks import Detector, starting_network
from trainables.tasks.detection.settings import Yolo

MOMENTUM, WARMUP_MOMENTUM, WARMUP_BIAS_RATE, LARGEST_NORM = 0.937, 0.8, 0.1, 10.0


def optimiser(settings: Yolo, network: nn.Module) -> torch.optim.Optimizer:
    """Three groups: biases, norms, and the weights that decay."""
    named = [(name, each) for name, each in network.named_parameters() if each.requires_grad]
    groups: list[dict[str, Any]] = [
        {"params": [each for name, each in named if name.endswith("bias")]},
        {"params": [each for name, each in named if each.ndim == 1 and not name.endswith("bias")]},
        {"params": [each for _, each in named if each.ndim > 1], "weight_decay": settings.weight_decay},
    ]
    if settings.optimiser == "sgd":
        return torch.optim.SGD(groups, settings.learning_rate, MOMENTUM, nesterov=True, foreach=True)
    return torch.optim.AdamW(groups, settings.learning_rate, (MOMENTUM, 0.999), weight_decay=0, fused=True)


class YoloLearner(Learner):
    validation_metric = "val_map50"

    def __init__(
        self,
        settings: Yolo,
        train: Sequence[Examples],
        validation: Examples,
        seed: int,
        run: Run,
        borrowed: bytes | None,
    ) -> None:
        self.settings, self.validation, self.device = settings, validation, run.device
        self.batches = YoloBatches(settings, train, seed)
        self._ahead: Iterator[dict[str, Any]] | None = None
        network, architecture = starting_network(settings, borrowed)
        self.network = place(network, run.device)
        self.forward = Graphed(self.network, run.device)
        self.average = library.ModelEMA(self.network)
        self.product = self.detector = Detector(settings, self.average.ema, architecture).to(run.device)
        self.networks = nn.ModuleDict({"network": self.network, "detector": self.detector})
        self.optimisers = {"optimiser": optimiser(settings, self.network)}
        self.network.args = copy(library.DEFAULT_CFG)
        self.network.args.epochs = settings.steps  # the NMS-free heads shift their loss over this many updates
        self.criterion = self.network.init_criterion()

    def step(self, step: int) -> dict[str, Tensor]:
        self._ahead = self._ahead or self.batches.starting_at(step, self.device)
        batch = {key: value.to(self.device, non_blocking=True) for key, value in next(self._ahead).items()}
        if hasattr(self.criterion, "update"):
            self.criterion.updates = step - 1
            self.criterion.update()
        outputs = self.forward(batch["img"].contiguous(memory_format=torch.channels_last) / 255)
        losses, terms = self.criterion(tree_map_only(Tensor, Tensor.float, outputs), batch)
        self._warm_up(step)
        descend(self.optimisers["optimiser"], [losses.sum()], partial(nn.utils.clip_grad_norm_, max_norm=LARGEST_NORM))
        self.average.updates = step
        self.average.update(self.network)
        return terms

    def _warm_up(self, step: int) -> None:
        """Rates rise from 0. Under SGD the biases' rate falls from above instead, and momentum rises too."""
        share = min(1, step / self.settings.warmup_steps) if self.settings.warmup_steps else 1
        for position, group in enumerate(self.optimisers["optimiser"].param_groups):
            start = WARMUP_BIAS_RATE if position == 0 and "momentum" in group else 0
            group["lr"] = start + share * (group["lr"] - start)
            if "momentum" in group:
                group["momentum"] = WARMUP_MOMENTUM + share * (MOMENTUM - WARMUP_MOMENTUM)

    def validate(self) -> dict[str, float]:
        matches = Matches(map(match, self.detector.detect(self.validation), self.settings.truths(self.validation)))
        self.detector.threshold.fill_(matches.best_confidence())
        summary = matches.summary(self.detector.threshold.item())
        return {f"val_{name}": summary[name] for name in ("map50", "map50_95", "f1")}

    def start_from(self, weights: bytes) -> None:
        super().start_from(weights)
        self.network.load_state_dict(self.average.ema.state_dict())
