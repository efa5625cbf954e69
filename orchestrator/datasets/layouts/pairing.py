"""Pairing images with mask files, by id and never by order."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import (
    IMAGE_SUFFIXES,
    MASK_WORDS,
    folder_of,
    holds_masks,
    stem_of,
    without_roles,
    words,
)
from orchestrator.datasets.problems import examples
from trainables.errors import UserError


def separate(pictures: Sequence[str]) -> tuple[list[str], list[str]]:
    """Images and masks, by their folders or else by their own names."""
    in_mask_folder = {path for path in pictures if holds_masks(folder_of(path))}
    if 0 < len(in_mask_folder) < len(pictures):
        return [path for path in pictures if path not in in_mask_folder], sorted(in_mask_folder)
    stems = {(folder_of(path), stem_of(path)) for path in pictures}

    def marks(path: str, prefix: str) -> bool:  # CVC-ColonDB: 7 is a frame, p7 its mask, cp7 a contour
        match = re.fullmatch(prefix + r"(\d+)", stem_of(path))
        return bool(match and (folder_of(path), match[1]) in stems)

    masks = {path for path in pictures if MASK_WORDS & set(words(stem_of(path))) or marks(path, "p")}
    return [path for path in pictures if path not in masks and not marks(path, "cp")], sorted(masks)


class Owners:
    """Finds the image that an annotation file belongs to."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._places = {_place(item.path) for item in items}
        self._by_name: dict[object, list[Item]] = defaultdict(list)
        for item in items:
            for name in (stem_of(item.path), without_roles(stem_of(item.path))):
                self._by_name[name].append(item)
                self._by_name[_place(item.path), name].append(item)

    def of(self, path: str) -> list[Item]:
        """An image in the matching folder, if there is such a folder, so that `train/1` never gets `test/1`'s."""
        stem, place = stem_of(path), _place(path)
        plain = without_roles(stem)
        lettered = plain[1:] if plain[:1] in (("p",), ("m",)) else None
        # Also `7.jpg.png` for `7.jpg`, and nnU-Net's `7` for `7_0000`.
        for name in (stem, plain, lettered, stem_of(stem) if stem.lower().endswith(IMAGE_SUFFIXES) else f"{stem}_0000"):
            if found := self._by_name.get((place, name) if place in self._places else name):
                return found
        return []


def _place(path: str) -> tuple[str, ...]:
    return without_roles(folder_of(path))


def attach_masks(owners: Mapping[str, list[Item]]) -> list[str]:
    """Give each image its mask. Returns the problems."""
    problems = []
    for mask, found in owners.items():
        if not found:
            problems.append(f"{mask} is the mask of no image")
        elif len(found) > 1:
            problems.append(f"{mask} could belong to {examples(item.path for item in found)}")
        elif found[0].mask:
            problems.append(f"{found[0].path} has two masks: {found[0].mask} and {mask}")
        else:
            found[0].mask = mask
    return problems


def matching(pattern: str, paths: Sequence[str], key: str) -> dict[str, tuple[str, ...]]:
    """The paths that fit a pattern or lie in a folder, each with the text that the wildcards stand for."""
    glob = pattern.replace("\\", "/").replace("{id}", "*").removeprefix("./")
    if "*" not in glob:
        glob = f"{glob.rstrip('/')}/**/*".removeprefix("./")
    parts = {"**/": "((?:[^/]+/)*)", "*": "([^/]*)"}
    expression = "".join(
        parts.get(piece) or re.escape(piece) for piece in re.split(r"(\*\*/|\*)", glob.removesuffix(".*"))
    )
    # An open end leaves out the extension, and an archive's own top folder need not be named.
    suffix = r"\.[^./]+" if glob.endswith("*") else ""
    for prefix in ("", "[^/]+/"):
        compiled = re.compile(prefix + expression + suffix, re.IGNORECASE)
        if found := {path: match.groups() for path in paths if (match := compiled.fullmatch(path))}:
            return {path: tuple(filter(None, texts)) for path, texts in found.items()}
    raise UserError(f"`{key}: {pattern}` matches no file. The source holds {examples(paths)}.")
