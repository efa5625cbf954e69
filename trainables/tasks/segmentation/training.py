"""Training and prediction for any segmenter."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables import registry
from trainables.batches import Batch, Batches, in_order
from trainables.devices import mixed_precision, place
from trainables.examples import Examples
from trainables.graphs import Graphed
from trainables.learner import Learner, adam, descend, mean_over
from trainables.metrics.masks import dice
from trainables.pretrained import ImageNetInput
from trainables.run import Run
from trainables.tasks.segmentation import losses
from trainables.tasks.segmentation.settings import Segmenter
from trainables.weights import load_weights

IMAGE = (1, 2, 3)
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "dice": losses.dice_and_cross_entropy,
    "structure": losses.structure,
    "structure_plain_bce": partial(losses.structure, plain_bce=True),
}


def _network(settings: Segmenter, download: bool, device: torch.device) -> nn.Module:
    return place(nn.Sequential(ImageNetInput(), settings.network(download)), device)


class SegmentationLearner(Learner):
    validation_metric = "val_dice"

    def __init__(
        self, settings: Segmenter, train: Sequence[Examples], validation: Examples, seed: int, run: Run
    ) -> None:
        self.settings, self.validation, self.run = settings, validation, run
        self.batches = Batches(train, settings.batch, settings.augment, seed, run)
        self.networks = self.product = _network(settings, download=True, device=run.device)
        self.forward = Graphed(self.product, run.device, enabled=settings.model in registry.TASKS)  # not a user's code
        self.optimisers = {"adam": adam(self.product.parameters(), settings.learning_rate, (0.9, 0.999))}

    def step(self, step: int) -> dict[str, Tensor]:
        images, masks = self._at_scale(step) if self.settings.multi_scale else self.batches.at(step)[0]
        loss, limit = LOSSES[self.settings.loss](self.forward(images).float(), masks), self.settings.clip
        descend(
            self.optimisers["adam"], [loss], partial(nn.utils.clip_grad_value_, clip_value=limit) if limit else None
        )
        return {"loss": loss}

    def _at_scale(self, step: int) -> Batch:
        """Each batch serves three steps, one at each scale."""
        sizes = self.settings.training_sizes
        batch, side = self.batches.at(step // len(sizes))[0], sizes[step % len(sizes)]
        return Batch(*(F.interpolate(each, side, mode="bilinear", align_corners=True) for each in batch))

    def validate(self) -> dict[str, float]:
        def per_image(batch: Batch) -> Tensor:
            predicted, true = self.product(batch.images).sum(1, keepdim=True) > 0, batch.masks > 0
            return dice((predicted & true).sum(IMAGE), predicted.sum(IMAGE), true.sum(IMAGE))

        return {self.validation_metric: mean_over(self.validation, per_image, self.settings.batch, self.run)}


class Segmenting(nn.Module):
    """From images in [0, 1] to the probability of polyp."""

    def __init__(self, settings: Segmenter, weights: bytes) -> None:
        super().__init__()
        self.network = _network(settings, download=False, device=torch.device("cpu"))
        load_weights(self.network, weights)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(images).float().sum(1).sigmoid()


def probabilities(
    settings: Segmenter, weights: bytes, examples: Examples, device: torch.device
) -> Iterator[np.ndarray]:
    network = place(Segmenting(settings, weights), device).eval()
    for batch in in_order(examples, settings.batch, device):
        with torch.no_grad(), mixed_precision(device):
            found = network(batch.images)
        yield from found.cpu().numpy()
