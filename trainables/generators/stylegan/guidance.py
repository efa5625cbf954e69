"""Classifier guidance: a linear head on a frozen ViT, fitted to the classes of the real training images."""

import numpy as np
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.devices import mixed_precision
from trainables.examples import Examples
from trainables.features import Features
from trainables.weights import serialise

GUIDE = "guide.safetensors"
REGULARISATION = 100
"""scikit-learn's alpha. Few images and many features would otherwise be separated by noise."""


def fit_guide(vit: str, train: Examples, device: torch.device) -> dict[str, bytes]:
    from sklearn.linear_model import LogisticRegression

    features = Features(vit, "vit", device).of(train).cpu().double().numpy()
    mean, deviation = features.mean(0), features.std(0) + 1e-6
    fitted = LogisticRegression(alpha=REGULARISATION, class_weight="balanced", max_iter=1000)
    fitted.fit((features - mean) / deviation, train.labels)
    weight = fitted.coef_ / deviation
    head = np.column_stack([weight, fitted.intercept_ - weight @ mean])
    if len(head) == 1:  # for two classes it gives the second's logit against the first's
        head = np.vstack([0 * head, head])
    return {GUIDE: serialise({"head": torch.from_numpy(head)})}


class Guide:
    def __init__(self, vit: str, fitted: bytes, device: torch.device) -> None:
        self.features = Features(vit, "vit", device)
        self.head = safetensors.torch.load(fitted)["head"].to(device, torch.get_default_dtype())

    def __call__(self, images: Tensor, classes: Tensor) -> Tensor:
        """The cross-entropy of images in [-1, 1] against the classes that were asked for."""
        with mixed_precision(images.device):
            features = self.features((images + 1) / 2)
        return F.cross_entropy(F.linear(features.to(self.head.dtype), self.head[:, :-1], self.head[:, -1]), classes)
