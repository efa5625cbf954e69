"""Weights as safetensors, so that nothing is ever unpickled."""

import json
from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.errors import ModelError


def serialise(tensors: Mapping[str, Tensor]) -> bytes:
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise ModelError("Training diverged: the weights are no longer finite. Lower the learning rate.")
    dense = torch.contiguous_format
    return safetensors.torch.save({k: t.to("cpu", copy=True, memory_format=dense) for k, t in tensors.items()})


def load_weights(network: nn.Module, weights: bytes) -> None:
    """Weights that do not match the network are an error."""
    network.load_state_dict(safetensors.torch.load(weights))


def from_json(value: Any) -> Tensor:
    """For what travels with weights and is no tensor, such as the names of classes."""
    return torch.tensor(list(json.dumps(value).encode()), dtype=torch.uint8)


def as_json(tensor: Tensor) -> Any:
    return json.loads(tensor.cpu().numpy().tobytes())
