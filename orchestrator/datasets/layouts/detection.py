"""Working out a folder's layout."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from orchestrator.datasets.layouts import coco, names, pairing, public, voc, yolo
from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import folder_of, stem_of
from orchestrator.datasets.problems import examples, refuse
from orchestrator.datasets.tables import FileIndex, read_ids
from search_spaces.datasets import Source
from search_spaces.document import read_text
from trainables.errors import UserError

FORMATS = {"yolo": yolo, "coco": coco, "voc": voc}
PATTERN_HINT = 'say which files are which, such as images: "frames/*.jpg", masks: "truth/*_gt.png"'


def find_items(root: Path, files: Sequence[str], source: Source) -> list[Item]:
    """Every image, with its annotation and what its folders say of it."""
    pictures = [path for path in files if path.lower().endswith(names.IMAGE_SUFFIXES)]
    if not pictures:
        raise UserError(f"it holds no images ({', '.join(names.IMAGE_SUFFIXES)}). Check the path.")
    items, problems = _with_masks(pictures, source)
    if not items:
        raise UserError(f"all its pictures seem to be masks. Name the folder above, or {PATTERN_HINT}.")

    wanted = {kind: reader for kind, reader in FORMATS.items() if source.layout in (None, kind)}
    found = {kind: paths for kind, reader in wanted.items() if (paths := reader.find(root, files, items))}
    if len(found) > 1:
        kinds = " and ".join(f"{kind} ({paths[0]})" for kind, paths in found.items())
        raise UserError(f"it has annotations as {kinds}. Choose one, such as `layout: {next(iter(found))}`.")
    if source.layout in FORMATS and not found:
        raise UserError(f"it has no {source.layout} annotations for its images. Correct or remove `layout`.")
    for kind, paths in found.items():
        problems += FORMATS[kind].attach(root, paths, files, items)
    refuse(problems, f"Mend or remove these files, or {PATTERN_HINT}.")

    shapes = [shape for item in items for shape in item.shapes or ()]
    has_outlines = any(shape.outline for shape in shapes)
    for item in items:
        item.outlined = has_outlines and item.shapes is not None and all(each.outline for each in item.shapes)
    _read_folder_names(items)
    _read_split_lists(root, files, items)
    return items


def _with_masks(pictures: list[str], source: Source) -> tuple[list[Item], list[str]]:
    top = _common_folder(pictures)
    shown = [path for path in pictures if not names.PREVIEW_WORDS & set(names.words(folder_of(path[len(top) :])))]
    images, masks = pairing.separate(shown or pictures)
    if source.masks:
        mask_texts = pairing.matching(source.masks, pictures, "masks")
        images, masks = [path for path in shown if path not in mask_texts], list(mask_texts)
    if source.images:
        image_texts = pairing.matching(source.images, pictures, "images")
        chosen_masks = set(masks) if source.masks else set()
        images = [path for path in image_texts if path not in chosen_masks]

    items = [Item(path) for path in images]
    if source.layout in FORMATS:
        return items, []
    owners = pairing.Owners(items).of
    if source.images and source.masks:
        by_text = defaultdict(list)
        for item in items:
            by_text[image_texts[item.path]].append(item)
        return items, pairing.attach_masks(masks, lambda mask: by_text.get(mask_texts[mask]) or owners(mask))
    if source.images:  # the other images' masks are not wanted either
        everyone = pairing.Owners([Item(path) for path in {*pairing.separate(pictures)[0], *images}]).of
        masks = [
            mask for mask in masks if mask not in image_texts and any(i.path in image_texts for i in everyone(mask))
        ]
    return items, pairing.attach_masks(masks, owners)


def _common_folder(paths: Sequence[str]) -> str:
    """With its closing slash. What all paths share, such as an archive's own name, says nothing."""
    return "".join(os.path.commonprefix(list(paths)).rpartition("/")[:2])  # noqa: RUF071


def _read_folder_names(items: list[Item]) -> None:
    top = _common_folder([item.path for item in items])
    has_annotations = any(item.is_annotated for item in items)
    for item in items:
        folder = folder_of(item.path[len(top) :])
        own = names.own_folders(folder)
        columns = {"split": names.split_of(folder), "group": names.group_of(folder), "folder": "/".join(own)}
        if not has_annotations:
            columns["label"] = next((name for name in own if not names.group_of(name)), None)
        told = {name: value for name, value in columns.items() if value}
        item.columns = told | public.polypgen_columns(folder_of(item.path)) | item.columns


def _read_split_lists(root: Path, files: Sequence[str], items: list[Item]) -> None:
    """`train.txt`, `val.txt` and `test.txt`, as YOLO and Pascal VOC have them."""
    lists = [path for path in files if path.lower().endswith(".txt") and stem_of(path).lower() in names.SPLIT_WORDS]
    if lists and not any("split" in item.columns for item in items):
        index = FileIndex(item.path for item in items)
        for path in [path for path in lists if folder_of(path) == folder_of(lists[0])]:
            for position in (position for name in read_ids(read_text(root / path)) for position in index.find(name)):
                items[position].columns["split"] = names.SPLIT_WORDS[stem_of(path).lower()]


def settle_unannotated(items: list[Item], source: Source) -> tuple[list[Item], list[str]]:
    """Decide what each image without an annotation is. Returns the images that stay, and warnings."""
    annotated_folders = {folder_of(item.path) for item in items if item.is_annotated}
    has_masks = any(item.mask for item in items)
    bare = [item for item in items if not item.is_annotated and "annotations" not in item.columns]
    gaps = [item.path for item in bare if folder_of(item.path) in annotated_folders]
    if has_masks:
        refuse(
            [f"{path} has no mask" for path in gaps], "Add the masks (all black for no polyp), or remove the images."
        )
    if source.annotations:
        for item in bare:
            item.columns["annotations"] = source.annotations
        return items, []

    # A challenge's test images come without their answers.
    withheld = {item.path for item in bare if annotated_folders and item.columns.get("split") == "test"} - set(gaps)
    unknown = [
        item.path for item in bare if item.path not in withheld and (annotated_folders or "label" not in item.columns)
    ]
    if unknown:
        raise UserError(
            f"{len(unknown)} image(s) have no annotation: {examples(unknown, 10)}\nIf they show no polyp, write "
            f"`annotations: negative`; if nobody has annotated them, `annotations: none`. Otherwise {PATTERN_HINT}."
        )
    warnings = [f"{len(withheld)} test images have no annotation and are left out."] if withheld else []
    return [item for item in items if item.path not in withheld], warnings


def give_ids(items: list[Item]) -> None:
    """An id is the file's stem, with only as many folders as it takes to be unique."""
    depth, undecided = 1, items
    while undecided:
        for item in undecided:
            parts = [name for name in folder_of(item.path).split("/") if names.without_roles(name)]
            parts.append(stem_of(item.path))
            item.id = "/".join(parts[-depth:]) if depth <= len(parts) else item.path.rpartition(".")[0]
        counts = Counter(item.id for item in items)
        undecided = [item for item in items if counts[item.id] > 1]
        if undecided and depth > max(item.path.count("/") for item in undecided) + 1:
            refuse([f"{item.path} shares its id with another file" for item in undecided], "Keep one of each.")
        depth += 1
