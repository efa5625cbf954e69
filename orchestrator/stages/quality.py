"""The quality of a synthetic set. Each measure has a yardstick: the same measure on real images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from infra.cluster.work import Resources
from orchestrator.datasets.classes import classes_of
from orchestrator.datasets.rows import mask_of
from orchestrator.stages.decoded import resized
from orchestrator.stages.job import Job
from orchestrator.stages.likeness import Likeness
from orchestrator.stages.part import Part
from orchestrator.stages.stage import Stage
from search_spaces.quality import FEWEST_SAMPLES
from trainables.metrics import distributions, neighbours, pairs
from trainables.quality.settings import Lens

PAIRS, WARNING_CORRELATION, NEAREST_SHARE, FOR_A_QUANTILE = 100, 0.9, 0.05, 30

Measures = dict[str, float]


@dataclass(frozen=True, eq=False)
class QualityStage(Stage):
    kind = "quality"
    runs_as = "task"

    sample: Likeness
    held_out: Likeness | None
    """Real images that the generator has not learnt from."""
    painted: Part | None
    """The real images whose masks the samples were painted on."""

    @property
    def settings(self) -> dict[str, Any]:
        return {"lpips": self.sample.lens.lpips}

    @property
    def inputs(self) -> dict[str, Stage]:
        stages = {"sample": self.sample, "held out": self.held_out, "painted": self.painted}
        return {role: each for role, each in stages.items() if each}

    @property
    def resources(self) -> Resources:
        return self.sample.resources

    @property
    def borrower(self) -> Lens:
        return self.sample.lens

    def compute(self, job: Job) -> dict[str, Any]:
        own, real = (each.arrays(job.records) for each in (self.sample, self.sample.reference))
        listings = job.listing(self.sample.images), job.listing(self.sample.reference.images)
        if (count := min(len(listings[0]), len(listings[1]) // 2)) < FEWEST_SAMPLES:
            return {"images": len(listings[0]), "set": {}, "real": {}}
        order = _shuffled(len(listings[1]))  # not by patient, since the generator has seen those of both halves
        target, floor, ours = order[:count], order[-count:], _shuffled(len(listings[0]))[:count]
        measures = _distributions(own, ours, real["features"][target])
        yardsticks = _distributions(real, floor, real["features"][target])

        by_class = bool(listings[0]["label"].notna().any())
        measures |= _diversity(own["features"], listings[0], by_class)
        yardsticks |= _diversity(real["features"], listings[1], by_class)

        compare = self._comparer(job)
        measures |= compare("within", *_random_pairs(listings[0])) | self._to_sources(job, listings[0], compare)
        yardsticks |= compare("within", *_random_pairs(listings[1]))
        measures |= self._to_nearest(job, self.sample, compare)
        if self.held_out:
            yardsticks |= self._to_nearest(job, self.held_out, compare)
            own_gaps, theirs = (each.per_image(job.records)["distance"] for each in (self.sample, self.held_out))
            for values, distances in (
                ((measures, own_gaps), (yardsticks, theirs)) if len(theirs) >= FOR_A_QUANTILE else ()
            ):
                values["unusually_near"] = (distances < theirs.quantile(NEAREST_SHARE)).mean()
        return {"images": count, "set": _plain(measures), "real": _plain(yardsticks)}

    def _comparer(self, job: Job) -> Callable[[str, pd.DataFrame, pd.DataFrame], Measures]:
        from trainables.quality.lpips import Lpips

        measures = {"ssim": pairs.ssim, "psnr": pairs.psnr}
        measures |= {"lpips": Lpips(job.device).between} if self.sample.lens.lpips else {}
        pixels = partial(resized, job.records.store, side=self.sample.lens.image_size)

        def compare(pairing: str, first: pd.DataFrame, second: pd.DataFrame) -> Measures:
            chosen = _shuffled(len(first))[:PAIRS]
            images = pixels(first.iloc[chosen]), pixels(second.iloc[chosen])
            return {f"{name}_{pairing}": measure(*images).mean() for name, measure in measures.items()}

        return compare

    def _to_nearest(self, job: Job, likeness: Likeness, compare: Callable[..., Measures]) -> Measures:
        scores = likeness.per_image(job.records)
        nearest = likeness.seen_listing(job.records).iloc[scores["nearest"].to_numpy()]
        return compare("nearest", job.listing(likeness.images), nearest) | {
            "correlation": scores["correlation"].mean(),
            "high_correlation": (scores["correlation"] > WARNING_CORRELATION).mean(),
            "distance": scores["distance"].mean(),
            "near_copies": scores["is_copy"].mean(),
        }

    def _to_sources(self, job: Job, listing: pd.DataFrame, compare: Callable[..., Measures]) -> Measures:
        if not self.painted:
            return {}
        sources = job.listing(self.painted).set_index("id", drop=False).loc[[*map(mask_of, listing["provenance"])]]
        return compare("source", listing, sources)


def _shuffled(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _random_pairs(listing: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    order = _shuffled(len(listing))
    return listing.iloc[order[:-1]], listing.iloc[order[1:]]


def _distributions(arrays: dict[str, np.ndarray], rows: np.ndarray, real: np.ndarray) -> Measures:
    features = arrays["features"][rows]
    measures = {"fid": distributions.fid(real, features), "kid": distributions.kid(real, features)}
    measures["precision"], measures["recall"] = neighbours.precision_and_recall(real, features)
    if "probabilities" in arrays:
        measures["inception_score"] = distributions.inception_score(arrays["probabilities"][rows])
    return measures


def _diversity(features: np.ndarray, listing: pd.DataFrame, by_class: bool) -> Measures:
    names = "diversity[" + classes_of(listing) + "]" if by_class else pd.Series("diversity", listing.index)
    members = names.groupby(names).indices
    return {str(name): distributions.spread(features[rows]) for name, rows in members.items() if len(rows) > 1}


def _plain(measures: Measures) -> Measures:
    return {name: float(value) for name, value in measures.items()}
