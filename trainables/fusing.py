"""`torch.compile` for a GAN's passes, which on a GPU spend most of their time moving maps between small operations."""

import os
import shutil
from collections.abc import Callable
from typing import Any

import torch

from trainables.devices import has_fast_bfloat16
from trainables.settings import Model

LEAST_PIXELS = 4000 * 16 * 256**2
"""A shorter training would not win back the minutes of compiling."""


def is_worth_fusing(model: Model, device: torch.device) -> bool:
    has_compiler = shutil.which(os.environ.get("CC", "gcc"))  # Triton builds its launchers with it
    is_long = model.steps * model.batch * model.image_size**2 >= LEAST_PIXELS
    return is_long and has_fast_bfloat16(device) and bool(has_compiler)


def fused(function: Callable[..., Any], wanted: bool, mode: str | None = None) -> Callable[..., Any]:
    """The result can be differentiated only once."""
    return torch.compile(function, mode=mode) if wanted else function
