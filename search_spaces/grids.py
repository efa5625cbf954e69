"""Expansion of `{grid: [...]}` values."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from itertools import product
from typing import Any

from search_spaces.document import NAMED_SECTIONS, Document, Place

MAX_POINTS = 10_000

Choices = dict[Place, Any]
"""The value taken on each axis."""


def expand(tree: Any, place: Place, document: Document) -> Iterator[tuple[Any, Choices]]:
    """Every copy of the tree with one value in place of each grid."""
    axes = dict(_axes(tree, place, document))
    if math.prod(map(len, axes.values())) > MAX_POINTS:
        document.fail(place, f"these grids have more than {MAX_POINTS:,} points. Use fewer values.")
    for values in product(*axes.values()):
        choices = dict(zip(axes, values, strict=True))
        yield filled(tree, place, choices), choices


def _axes(node: Any, place: Place, document: Document) -> Iterator[tuple[Place, list[Any]]]:
    if not isinstance(node, dict):
        return
    if list(node) != ["grid"]:
        for key, value in node.items():
            yield from _axes(value, (*place, key), document)
        return
    values = node["grid"]
    if not isinstance(values, list) or not values:
        document.fail(place, "a grid is a list of values, such as {grid: [0.5, 1]}.")
    is_entry = place == ("task",) or (len(place) <= 2 and place[0] in NAMED_SECTIONS)
    if is_entry and not all(isinstance(value, dict) for value in values):
        document.fail(place, "put the grid on one of its keys, such as {model: {grid: [unetpp, smp]}}.")
    if len(set(map(show, values))) < len(values):
        document.fail(place, "this grid holds a value twice. Remove one.")
    yield place, values


def filled(node: Any, place: Place, choices: Choices) -> Any:
    if place in choices:
        return deepcopy(choices[place])
    if isinstance(node, dict):
        return {key: filled(value, (*place, key), choices) for key, value in node.items()}
    return node


def show(value: Any) -> str:
    if isinstance(value, list):
        return "+".join(map(show, value))
    if isinstance(value, dict):
        return "{" + " ".join(f"{key}:{show(item)}" for key, item in value.items()) + "}"
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, str):
        return without_credentials(value)
    return str(value).lower()


def without_credentials(value: Any) -> Any:
    """Text, or plain data, in which no address has a password or a query."""
    if isinstance(value, dict):
        return {key: without_credentials(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_credentials, value))
    return re.sub(r"://(?:[^/\s]*@)?([^?\s]*)(?:\?\S*[^\s:])?", r"://\1", value) if isinstance(value, str) else value


def label(choices: Choices, skip: int) -> str:
    """Such as `ratio=0.5`, leaving out the first `skip` keys of each place."""
    return ",".join(f"{'.'.join(place[skip:] or place)}={show(value)}" for place, value in choices.items())


def named(name: str, *labels: str) -> str:
    return f"{name}[{inside}]" if (inside := ",".join(filter(None, labels))) else name
