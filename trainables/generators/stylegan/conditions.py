"""What a generator can be asked for: one vector for each class, or for each cluster inside a class."""

from collections.abc import Collection, Mapping
from typing import Self

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from trainables.generators.stylegan.settings import Stylegan
from trainables.weights import as_json, from_json

CLUSTERS = "clusters.safetensors"


class Conditions(nn.Module):
    """It is stored with the weights, so sampling needs nothing else."""

    vectors: Tensor
    """K × size. A lone condition has size 0, since it would tell the networks nothing."""
    owners: Tensor
    """The class of each vector, as a position in `classes`."""
    names: Tensor

    def __init__(self, vectors: Tensor, owners: Tensor, names: Tensor) -> None:
        super().__init__()
        self.classes: list[str] = as_json(names)
        self._owner_names = np.array(self.classes)[owners.numpy()]
        self.size = vectors.shape[1] if len(vectors) > 1 else 0
        for name, value in {"vectors": vectors[:, : self.size], "owners": owners, "names": names}.items():
            self.register_buffer(name, value)

    @classmethod
    def of_images(
        cls, settings: Stylegan, labels: np.ndarray, prepared: Mapping[str, bytes]
    ) -> tuple[Self, np.ndarray]:
        """The conditions, and that of each training image."""
        classes, members = np.unique(
            labels if settings.takes_classes else np.full(len(labels), ""), return_inverse=True
        )
        owners, vectors = torch.arange(len(classes)), None
        if settings.condition in ("cluster", "centroid"):
            found = safetensors.torch.load(prepared[CLUSTERS])
            owners, members = found["owners"], found["members"].numpy()
            vectors = found["centroids"].to(torch.get_default_dtype()) if settings.condition == "centroid" else None
        return cls(torch.eye(len(owners)) if vectors is None else vectors, owners, from_json(classes.tolist())), members

    def of_classes(self, classes: Collection[str]) -> np.ndarray:
        return np.flatnonzero(np.isin(self._owner_names, list(classes)))
