"""Device, precision and memory layout, chosen in one place."""

import numpy as np
import torch
from torch import Tensor, nn


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"


def has_fast_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the GPU has it, else float32. Neither needs a loss scaler."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def without_casts(device: torch.device) -> torch.autocast:
    """Suspend mixed precision: each operation keeps the type of its input."""
    return torch.autocast(device.type, enabled=False)


def sent(values: np.ndarray, device: torch.device) -> Tensor:
    """A plain copy to a GPU, or indexing there with an array, would first wait for all its queued work."""
    return torch.from_numpy(values).to(device, non_blocking=True)


def place[Network: nn.Module](network: Network, device: torch.device) -> Network:
    """Move to the device in channels-last layout, in which convolutions are faster on CPU and GPU."""
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
