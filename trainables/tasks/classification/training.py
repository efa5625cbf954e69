"""Training and prediction for any timm network."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.batches import Batches, in_order
from trainables.devices import place, sent
from trainables.examples import Examples
from trainables.graphs import Graphed
from trainables.learner import Learner, adam, descend
from trainables.metrics.classes import summarise
from trainables.pretrained import ImageNetInput, loading
from trainables.run import Run
from trainables.tasks.classification.settings import Classifier
from trainables.weights import load_weights


def network(settings: Classifier, download: bool) -> nn.Sequential:
    with loading(f"the network '{settings.network}'", otherwise="set `pretrained: false`"):
        is_fixed = getattr(timm.get_pretrained_cfg(settings.network), "fixed_input_size", False)  # as a ViT is
        sizes: dict[str, Any] = {"num_classes": len(settings.class_names)} | (
            {"img_size": settings.image_size} if is_fixed else {}
        )
        built = timm.create_model(settings.network, settings.pretrained and download, **sizes)
    inputs = timm.data.resolve_model_data_config(built)
    return nn.Sequential(ImageNetInput(inputs["mean"], inputs["std"]), built)


def _probabilities(trained: nn.Module, examples: Examples, batch: int, device: torch.device) -> Iterator[np.ndarray]:
    """In float32, since bfloat16 would tie many scores, and AUC rests on their order."""
    for each in in_order(Examples(examples.images), batch, device):
        with torch.no_grad():
            logits = trained(each.images)
        yield from logits.double().softmax(1).cpu().numpy()


class ClassificationLearner(Learner):
    validation_metric = "val_auc"

    def __init__(
        self, settings: Classifier, train: Sequence[Examples], validation: Examples, seed: int, run: Run
    ) -> None:
        self.settings, self.validation, self.device = settings, validation, run.device
        self.batches = Batches([Examples(each.images) for each in train], settings.batch, settings.augment, seed, run)
        self.truths = np.concatenate([settings.truths(each) for each in train])
        self.networks = self.product = place(network(settings, download=True), run.device)
        self.forward = Graphed(self.product, run.device)
        self.optimisers = {"adam": adam(self.product.parameters(), settings.learning_rate, (0.9, 0.999))}

    def step(self, step: int) -> dict[str, Tensor]:
        logits = self.forward(self.batches.at(step)[0].images)
        loss = F.cross_entropy(logits.float(), sent(self.truths[self.batches.rows(step)], self.device))
        descend(self.optimisers["adam"], [loss])
        return {"loss": loss}

    def validate(self) -> dict[str, float]:
        found = np.stack(list(_probabilities(self.product, self.validation, self.settings.batch, self.device)))
        scores = summarise(found, self.settings.truths(self.validation), self.settings.class_names)
        return {f"val_{name}": scores[name] for name in ("auc", "f1")}


def loaded(settings: Classifier, weights: bytes) -> nn.Module:
    load_weights(trained := network(settings, download=False), weights)
    return trained.eval()


def predict(settings: Classifier, weights: bytes, examples: Examples, device: torch.device) -> Iterator[np.ndarray]:
    return _probabilities(place(loaded(settings, weights), device), examples, settings.batch, device)
