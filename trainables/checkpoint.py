"""The whole state of a training, as one safetensors file."""

from dataclasses import asdict, dataclass, field

import safetensors.torch
import torch
from torch import Tensor

from trainables.learner import Learner
from trainables.weights import as_json, from_json, serialise

Tensors = dict[str, Tensor]


@dataclass
class Counters:
    step: int = 0
    best_step: int = 0
    best_score: float | None = None
    stale_validations: int = 0
    plateau_factor: float = 1.0


@dataclass
class LoopState:
    """What the loop itself must remember. Data order and random numbers follow from the step."""

    counters: Counters = field(default_factory=Counters)
    best_weights: Tensors = field(default_factory=dict)
    loss_sums: Tensors = field(default_factory=dict)
    """For each loss, the sum and the number of its finite values. A lazy regulariser has one in few steps."""


def snapshot(learner: Learner, state: LoopState) -> bytes:
    sections = {"networks": learner.networks.state_dict(), "best": state.best_weights, "sums": state.loss_sums}
    for name, optimiser in learner.optimisers.items():
        sections |= {f"{name}.{index}": moments for index, moments in optimiser.state_dict()["state"].items()}
    tensors = {f"{section}/{key}": value for section, part in sections.items() for key, value in part.items()}
    return serialise(tensors | {"loop/counters": from_json(asdict(state.counters))})


def restore(learner: Learner, checkpoint: bytes, device: torch.device) -> LoopState:
    sections: dict[str, Tensors] = {"best": {}, "sums": {}}
    for path, tensor in safetensors.torch.load(checkpoint).items():
        section, key = path.split("/", 1)
        sections.setdefault(section, {})[key] = tensor
    learner.networks.load_state_dict(sections["networks"])
    for name, optimiser in learner.optimisers.items():
        parameters = [parameter for group in optimiser.param_groups for parameter in group["params"]]
        moments = {
            index: {key: _laid_out_like(parameter, tensor) for key, tensor in saved.items()}
            for index, parameter in enumerate(parameters)
            if (saved := sections.get(f"{name}.{index}"))
        }
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    counters = Counters(**as_json(sections["loop"]["counters"]))
    return LoopState(counters, sections["best"], {k: total.to(device) for k, total in sections["sums"].items()})


def _laid_out_like(parameter: Tensor, moment: Tensor) -> Tensor:
    # Fused optimisers walk memory, so a moment must be channels-last where its parameter is.
    return torch.empty_like(parameter).copy_(moment) if moment.shape == parameter.shape else moment
