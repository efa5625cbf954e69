"""`{search: ...}` values: where they are in a study, and what may stand in their place."""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from search_spaces.datasets import Source
from search_spaces.document import Document, Place
from trainables.settings import Seed, Settings

FIXED_KEYS = (
    "model",
    "train_on",
    "test_on",
    "classes",
    "add",
    "versus",
    "generator",
    "init_from",
    *Source.model_fields,
)
"""They say what is compared, or on what."""


class Budget(Settings):
    """The `search` section. It is the same for every arm."""

    candidates: Annotated[int, Field(ge=2, le=1000)] = 12
    round: PositiveInt = 4
    """How many run at once, before Optuna hears how they did."""
    seed: Seed = 0


class Range(Settings):
    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`.")
        return self

    @property
    def middle(self) -> float:
        return math.sqrt(self.low * self.high) if self.log else (self.low + self.high) / 2


class WholeRange(Range):
    """For a key that takes only whole numbers."""


Domain = Range | list[Any]
Space = dict[Place, Domain]


def find(node: Any, place: Place, document: Document) -> Iterator[tuple[Place, Domain]]:
    if not isinstance(node, dict):
        return
    if list(node) != ["search"]:
        for key, value in node.items():
            yield from find(value, (*place, key), document)
        return
    if place[0] not in ("task", "arms", "synthetic", "generators") or len(place) < 3 - (place[0] == "task"):
        document.fail(place, "only a key of the task, an arm, a set or a generator can be searched. Use a grid.")
    if place[-1] in FIXED_KEYS:
        document.fail(place, "this key says what is compared, so it cannot be searched. Use a grid.")
    if isinstance(node["search"], list) and node["search"]:
        yield place, node["search"]
    else:
        with document.checking(*place, "search"):
            yield place, Range.model_validate(node["search"])


def ends(domain: Domain) -> list[Any]:
    """The values to check a study with. The first also stands in until the search has a winner."""
    return [domain.low, domain.high] if isinstance(domain, Range) else domain
