"""Training state and weights as safetensors, so that nothing is ever unpickled."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.errors import ModelError
from trainables.learner import Learner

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


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ModelError("Training diverged: the weights are no longer finite. Lower the learning rate.")
    dense = torch.contiguous_format
    return safetensors.torch.save({k: t.to("cpu", copy=True, memory_format=dense) for k, t in tensors.items()})


def load_weights(network: nn.Module, weights: bytes) -> None:
    """Weights that do not match the network are an error."""
    network.load_state_dict(safetensors.torch.load(weights))


def snapshot(learner: Learner, state: LoopState) -> bytes:
    sections = {"networks": learner.networks.state_dict(), "best": state.best_weights, "sums": state.loss_sums}
    for name, optimiser in learner.optimisers.items():
        sections |= {f"{name}.{index}": moments for index, moments in optimiser.state_dict()["state"].items()}
    tensors = {f"{section}/{key}": value for section, part in sections.items() for key, value in part.items()}
    counters = torch.tensor(list(json.dumps(asdict(state.counters)).encode()), dtype=torch.uint8)
    return serialise(tensors | {"loop/counters": counters})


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
    counters = Counters(**json.loads(sections["loop"]["counters"].numpy().tobytes()))
    return LoopState(counters, sections["best"], {k: total.to(device) for k, total in sections["sums"].items()})


def _laid_out_like(parameter: Tensor, moment: Tensor) -> Tensor:
    # Fused optimisers walk memory, so a moment must be channels-last where its parameter is.
    return torch.empty_like(parameter).copy_(moment) if moment.shape == parameter.shape else moment
