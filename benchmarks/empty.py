"""A segmenter that costs nothing, so that all that is timed is polyplab's own."""

from typing import Any

from trainables.tasks.segmentation.settings import Segmenter


class Empty(Segmenter):
    def network(self, download: bool) -> Any:
        import torch

        return torch.nn.Conv2d(3, 1, 1)
