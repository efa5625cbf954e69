"""Networks that others trained."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from trainables.errors import UserError


@contextmanager
def loading(name: str, otherwise: str) -> Iterator[None]:
    """Missing weights stop the run: nothing falls back to random ones."""
    try:
        yield
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise UserError(f"Cannot load {name}: {error}\nCheck the name and the connection, or {otherwise}.") from error


class ImageNetInput(nn.Module):
    """From [0, 1] to the statistics that ImageNet models expect."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self, mean: Sequence[float] = (0.485, 0.456, 0.406), deviation: Sequence[float] = (0.229, 0.224, 0.225)
    ) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("deviation", torch.tensor(deviation).view(3, 1, 1), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.deviation


def check_accepts(name: str, network: nn.Module, *sides: int) -> None:
    for side in sides:
        try:
            with torch.no_grad():
                network.eval()(torch.zeros(1, 3, side, side))
        except (RuntimeError, AssertionError) as error:
            fix = "Change the task's `image_size`" + (", or set `multi_scale: false`" if len(sides) > 1 else "")
            raise UserError(f"{name} cannot take {side} px: {error}\n{fix}.") from error
