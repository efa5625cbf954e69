"""COCO: JSON files that list images, and boxes with optional polygons or run-length codes."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from orchestrator.datasets.layouts.item import Item, Shape
from orchestrator.datasets.layouts.names import folder_of, split_of, stem_of
from orchestrator.datasets.tables import FileIndex
from search_spaces.document import read_text


def find(root: Path, files: Sequence[str], items: Sequence[Item]) -> list[str]:
    contents = ((path, (root / path).read_bytes()) for path in files if path.lower().endswith(".json"))
    return [path for path, content in contents if b'"images"' in content and b'"annotations"' in content]


def attach(root: Path, documents: Sequence[str], files: Sequence[str], items: Sequence[Item]) -> list[str]:
    index, problems = FileIndex(item.path for item in items), []
    for path in documents:
        try:
            problems += _attach(json.loads(read_text(root / path)), path, index, items)
        except (KeyError, TypeError, ValueError, RecursionError) as error:
            problems.append(f"{path} is not valid COCO ({type(error).__name__}: {error})")
    return problems


def _attach(document: dict[str, Any], path: str, index: FileIndex, items: Sequence[Item]) -> list[str]:
    names = {category["id"]: str(category["name"]) for category in document["categories"]}
    shapes: dict[Any, list[Shape]] = {image["id"]: [] for image in document["images"]}
    for annotation in document["annotations"]:
        x, y, width, height = map(float, annotation["bbox"])
        outline = annotation.get("segmentation") or None
        shapes[annotation["image_id"]].append(
            Shape(names[annotation["category_id"]], (x, y, x + width, y + height), outline)
        )

    split, problems = split_of(stem_of(path)) or split_of(folder_of(path)), []
    for image in document["images"]:
        found = [items[position] for position in index.find(f"{folder_of(path)}/{image['file_name']}")]
        if len(found) > 1:
            found = [item for item in found if split_of(folder_of(item.path)) == split]
        if len(found) != 1:
            problems.append(f"{path} lists {image['file_name']}, which is missing or not the only file of that name")
        elif found[0].shapes is not None:
            problems.append(f"{found[0].path} is listed twice, the second time in {path}")
        else:
            found[0].shapes = shapes[image["id"]]
            found[0].size = (int(image["width"]), int(image["height"])) if image.get("width") else None
            found[0].columns |= {"split": split} if split else {}
    return problems
