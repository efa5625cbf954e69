"""From predictions to a record for each image, and from records to all that a report shows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd

from trainables.examples import Examples
from trainables.tasks.settings import Task

MOST_JACKKNIFE_BLOCKS = 100

Details = dict[str, Iterable[tuple[Any, ...]]]
"""Rows of `slices.csv`, `curves.csv` and `confusion.csv`."""


class Scored(NamedTuple):
    records: pd.DataFrame
    metrics: dict[str, float]


@dataclass(frozen=True)
class Evaluator[Kind: Task](ABC):
    per_image_name: ClassVar[str]
    agreement: ClassVar[str]
    """The metric that says whether images show what their annotations say."""
    rule: ClassVar[str]
    """How it scores, for the report."""

    task: Kind

    @abstractmethod
    def score(self, predictions: Iterable[Any], truth: Examples, masks: Iterable[np.ndarray], weights: bytes) -> Scored:
        """`masks` are the true ones at their own size, and are decoded only if they are read."""

    @abstractmethod
    def applies(self, listing: pd.DataFrame) -> bool:
        """Whether these images can give the main score."""

    @abstractmethod
    def per_image(self, scored: Scored) -> np.ndarray:
        """How well each image went, from 0 to 1."""

    @abstractmethod
    def contributions(self, scored: Scored, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values whose mean is the main score, and the group of each."""

    @abstractmethod
    def details(self, scored: Scored, columns: pd.DataFrame) -> Details: ...


def jackknife_blocks(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_inverse=True)[1] % MOST_JACKKNIFE_BLOCKS
