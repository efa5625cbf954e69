"""Leaving out images by their scores, or by what reviewers said."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from infra import shards
from infra.records import digest
from orchestrator.stages.job import Job
from orchestrator.stages.likeness import Likeness
from orchestrator.stages.scores import Agreement
from orchestrator.stages.stage import Stage
from search_spaces.quality import Keep


@dataclass(frozen=True, eq=False)
class Sieve:
    keep: Keep
    scorers: Mapping[str, Callable[[Stage], Likeness | Agreement]]
    """For each limited score, the stage that gives it for some images."""
    real_parts: Sequence[Stage]
    """The real images that those scores rest on."""
    accepted: Mapping[str, str | None] | None
    """By id, with the class that the reviewers named."""
    clear: Collection[str]
    """The classes that have no polyp."""
    reach: Mapping[str | None, int] | None
    """How far into each class's stream the accepted images lie."""

    @cached_property
    def identity(self) -> dict[str, Any]:
        limits = {name: list(map(str, ends)) for name, ends in self.keep.limits.items()}  # JSON has no infinity
        return {"limits": limits, "accepted": self.accepted and digest([self.accepted, sorted(self.clear)])}

    @property
    def description(self) -> str:
        rules = self.keep.model_dump(exclude_defaults=True, exclude={"confidence", "consistency", "review"})
        return ", ".join([f"{k} {v}".lower() for k, v in rules.items()] + ["reviewed"] * bool(self.keep.review))


@dataclass(frozen=True, eq=False)
class Filtered(Stage):
    kind = "filtered"

    images: Stage
    scored: Stage
    """The same images, and maybe more, before any annotator left some out."""
    sieve: Sieve

    @property
    def settings(self) -> dict[str, Any]:
        return self.sieve.identity

    @cached_property
    def scorers(self) -> dict[str, Likeness | Agreement]:
        return {name: scorer(self.scored) for name, scorer in self.sieve.scorers.items()}

    @property
    def inputs(self) -> dict[str, Stage]:
        return {"images": self.images, **self.scorers}

    def compute(self, job: Job) -> dict[str, Any]:
        listing = job.listing(self.images)
        drawn = job.record(self.images).facts.get("drawn", len(listing))
        for name, (low, high) in self.sieve.keep.limits.items():
            scores = self.scorers[name].per_image(job.records)[name].astype(float)
            listing = listing[listing["id"].map(scores).between(low, high)]
        if (accepted := self.sieve.accepted) is not None:
            rows = (
                _relabelled(row, accepted[row["id"]], self.sieve.clear)
                for row in listing.to_dict("records")
                if row["id"] in accepted
            )
            listing = pd.DataFrame(filter(None, rows), columns=listing.columns)
        shards.write_listing(job.attempt, listing)
        return {"images": len(listing), "drawn": drawn}


def _relabelled(row: dict[Any, Any], label: str | None, clear: Collection[str]) -> dict[Any, Any] | None:
    """None if the reviewers saw a polyp and the annotation has none, or the reverse."""
    if label in (None, row["label"]):
        return row
    if row["boxes"] is not None and (label in clear) == bool(len(row["boxes"])):
        return None
    boxes = None if row["boxes"] is None else [box | {"label": label} for box in row["boxes"]]
    return row | {"label": label, "boxes": boxes, "digest": digest([row["digest"], label])}
