"""YOLO: a text file for each image, with a box or polygon on each line in shares of the sides."""

import re
from collections.abc import Sequence
from pathlib import Path

from ruamel.yaml import YAML, YAMLError

from orchestrator.datasets.layouts.item import Item, Shape
from orchestrator.datasets.layouts.names import folder_of, words
from orchestrator.datasets.layouts.pairing import Owners
from search_spaces.document import read_text
from trainables.errors import UserError
from trainables.examples import POLYP

NAME_LISTS = ("classes.txt", "obj.names", "classes.names")


def find(root: Path, files: Sequence[str], items: Sequence[Item]) -> list[str]:
    owners = Owners(items)
    texts = [path for path in files if path.lower().endswith(".txt") and "bbox" not in words(folder_of(path))]
    labels = [path for path in texts if owners.of(path)]
    first_line = next(filter(None, (read_text(root / path).strip() for path in labels)), "0")
    return labels if re.match(r"\d+(\.0*)?(\s|$)", first_line) else []


def attach(root: Path, labels: Sequence[str], files: Sequence[str], items: Sequence[Item]) -> list[str]:
    names, owners, problems = _class_names(root, files), Owners(items), []
    for path in labels:
        item, *others = owners.of(path)
        if others or item.shapes is not None:
            problems.append(f"{path} and {item.path} do not pair one to one")
        item.shapes = []
        for number, line in enumerate(read_text(root / path).splitlines(), 1):
            try:
                item.shapes += [_shape(line, names)] if line.strip() else []
            except ValueError as error:
                problems.append(f"{path}, line {number}: {error}")
    return problems


def _shape(line: str, names: dict[int, str]) -> Shape:
    index, *values = map(float, line.split())
    if not all(-0.01 <= value <= 1.01 for value in values):
        raise ValueError("coordinates must be shares of the sides, from 0 to 1")
    if names and index not in names:
        raise ValueError(f"class {index:g} has no name")
    label = names.get(int(index), f"{index:g}" if index else POLYP)
    if len(values) == 4:
        x, y, width, height = values
        return Shape(label, (x - width / 2, y - height / 2, x + width / 2, y + height / 2), relative=True)
    if len(values) < 6 or len(values) % 2:
        raise ValueError("expected a class, then `x y width height` or a polygon")
    xs, ys = values[::2], values[1::2]
    return Shape(label, (min(xs), min(ys), max(xs), max(ys)), [values], relative=True)


def _class_names(root: Path, files: Sequence[str]) -> dict[int, str]:
    for path in files:
        if path.lower().endswith((".yaml", ".yml")):
            try:
                content = YAML(typ="safe").load(read_text(root / path))
                if isinstance(content, dict) and isinstance(names := content.get("names"), list | dict):
                    numbered = names.items() if isinstance(names, dict) else enumerate(names)
                    return {int(number): str(name) for number, name in numbered}
            except (YAMLError, ValueError) as error:
                raise UserError(f"cannot read the classes in {path}: {error}. Write `names: [polyp]`.") from error
    lists = [path for path in files if path.rpartition("/")[2].lower() in NAME_LISTS]
    return dict(enumerate(map(str.strip, read_text(root / lists[0]).strip().splitlines()))) if lists else {}
