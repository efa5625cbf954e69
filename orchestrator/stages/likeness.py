"""How each image stands to the real ones: in a network's features, and pixel by pixel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import safetensors.numpy

from infra import shards
from infra.cluster.work import Resources
from infra.records import Records
from infra.store import Store
from orchestrator.datasets import fingerprints, pictures
from orchestrator.stages.decoded import resized
from orchestrator.stages.job import Job
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from trainables.examples import Examples
from trainables.metrics import neighbours
from trainables.quality.settings import Lens

if TYPE_CHECKING:
    import torch

    from trainables.features import Features

ARRAYS, SCORES = "features.safetensors", "scores.parquet"
THUMBNAIL = 64

Arrays = dict[str, np.ndarray]


@lru_cache(maxsize=1)
def _network(name: str, device: torch.device) -> Features:
    from trainables.features import Features

    return Features(name, "quality.features", device, with_classes=True)


@dataclass(frozen=True, eq=False)
class Looking(Stage):
    """A stage that passes images through the lens."""

    runs_as = "task"

    lens: Lens
    images: Stage

    @property
    def settings(self) -> dict[str, Any]:
        return self.lens.identity()

    @property
    def resources(self) -> Resources:
        return Resources(1, self.lens.cpus, self.lens.gpus)

    @property
    def borrower(self) -> Lens:
        return self.lens

    def look(self, job: Job) -> Arrays:
        """`features`, `thumbnails` and, if the network has classes, their `probabilities`."""
        network, listing = _network(self.lens.features, job.device), job.listing(self.images)
        features, thumbnails, side = [], [], min(THUMBNAIL, self.lens.image_size)
        for start in range(0, len(listing), shards.SHARD_ROWS):
            images = resized(job.records.store, listing[start : start + shards.SHARD_ROWS], self.lens.image_size)
            features.append(network.of(Examples(images)).cpu().numpy())
            thumbnails += [pictures.resize_image(image, side) for image in images]
        arrays = {"features": np.concatenate(features), "thumbnails": np.stack(thumbnails)}
        return arrays | ({"probabilities": network.probabilities(arrays["features"])} if network.head else {})

    def arrays(self, records: Records) -> Arrays:
        return _arrays(records.store, self.folder)


@lru_cache(maxsize=4)  # a task holds many sets against the same real images
def _arrays(store: Store, folder: str) -> Arrays:
    return safetensors.numpy.load(Records(store)[folder].read(ARRAYS))


@lru_cache(maxsize=1)
def _radii(store: Store, folder: str) -> np.ndarray:
    return neighbours.radii(_arrays(store, folder)["features"])


@dataclass(frozen=True, eq=False)
class RealFeatures(Looking):
    kind = "features"

    images: Part

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"images": self.images}

    def compute(self, job: Job) -> dict[str, Any]:
        job.attempt.write(ARRAYS, safetensors.numpy.save(self.look(job)))
        return {}


@dataclass(frozen=True, eq=False)
class Likeness(Looking):
    kind = "likeness"

    reference: RealFeatures
    """What its images should be like."""
    seen: tuple[RealFeatures, ...]
    """What they could be copies of."""

    @property
    def inputs(self) -> dict[str, Stage]:
        seen = {f"seen {number}": each for number, each in enumerate(self.seen)}
        return {"images": self.images, "reference": self.reference} | seen

    def compute(self, job: Job) -> dict[str, Any]:
        listing = job.listing(self.images)
        own, real = self.look(job), self.reference.arrays(job.records)["features"]
        radii = _radii(job.records.store, self.reference.folder)
        features, thumbnails = (
            np.concatenate([each.arrays(job.records)[name] for each in self.seen])
            for name in ("features", "thumbnails")
        )
        scores = {"id": list(listing["id"]), "realism": neighbours.realism(own["features"], real, radii)}
        scores["distance"], scores["nearest"] = neighbours.nearest(own["features"], features)
        scores["correlation"], scores["correlated"] = neighbours.highest_correlation(own.pop("thumbnails"), thumbnails)
        originals = list(self.seen_listing(job.records)["fingerprint"])
        scores["is_copy"] = fingerprints.reproduce(list(listing["fingerprint"]), originals)
        shards.write_table(job.attempt, SCORES, pd.DataFrame(scores))
        job.attempt.write(ARRAYS, safetensors.numpy.save(own))
        return {}

    def seen_listing(self, records: Records) -> pd.DataFrame:
        """`nearest` and `correlated` are positions in it."""
        return pd.concat((shards.read_listing(records[each.images.folder]) for each in self.seen), ignore_index=True)

    def per_image(self, records: Records) -> pd.DataFrame:
        return shards.read_table(records[self.folder], SCORES).set_index("id")
