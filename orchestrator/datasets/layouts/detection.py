"""Working out a folder's layout."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from orchestrator.datasets.layouts import coco, names, pairing, public, voc, yolo
from orchestrator.datasets.layouts.item import Item
from orchestrator.datasets.layouts.names import folder_of, stem_of
from orchestrator.datasets.problems import examples, refuse, such_as
from orchestrator.datasets.tables import FileIndex
from search_spaces.datasets import Source
from search_spaces.document import read_text
from trainables.errors import UserError

FORMATS = {"yolo": yolo, "coco": coco, "voc": voc}
USUAL_CLASSES = 12
PATTERN_HINT = 'say which files are which, such as images: "frames/*.jpg", masks: "truth/*_gt.png"'


def find_items(root: Path, files: Sequence[str], source: Source) -> tuple[list[Item], list[str]]:
    """Every image, with its annotation and what its folders say of it; and warnings."""
    pictures = [path for path in files if path.lower().endswith(names.IMAGE_SUFFIXES)]
    if not pictures:
        raise UserError(f"it holds no images ({', '.join(names.IMAGE_SUFFIXES)}). Check the path.")
    top = names.common_folder(pictures)
    is_explicit = source.images or source.masks
    previews = {path for path in pictures if not is_explicit and names.is_preview(folder_of(path[len(top) :]))}
    items, problems = _with_masks([path for path in pictures if path not in previews], source)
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
    unread = [path for path in files if path.lower().endswith((".xml", ".json"))]
    if unread and not source.annotations and not any(item.is_annotated for item in items):
        raise UserError(
            f"its annotations ({examples(unread)}) are in no form that polyplab reads. Export them as masks, YOLO, "
            "COCO or Pascal VOC, or write `annotations: none` to do without."
        )
    _read_folder_names(items, are_groups=(source.group or "").lower() == "folder")
    warnings = (
        [f"{len(previews)} pictures in folders of previews are left out.{such_as(sorted(previews))}"]
        if previews
        else []
    )
    folders = sorted({item.columns["label"] for item in items if "label" in item.columns})
    if folders and not source.group and source.layout != "classes":
        if len(folders) > USUAL_CLASSES and not (
            source.labels or source.metadata or "metadata.csv" in map(str.lower, files)
        ):
            raise UserError(
                f"its {len(folders)} folders ({examples(folders)}) could be patients or classes, and a report shows "
                "the names of classes. Write `group: folder` or `layout: classes`."
            )
        warnings.append(
            "Its folders are taken as classes, whose names a report shows. If they are patients or videos, "
            f"write `group: folder`.{such_as(folders)}"
        )
    return items, warnings + _read_split_lists(root, files, items)


def _with_masks(pictures: list[str], source: Source) -> tuple[list[Item], list[str]]:
    images, masks = pairing.separate(pictures)
    mask_texts = pairing.matching(source.masks, pictures, "masks") if source.masks else {}
    image_texts = pairing.matching(source.images, pictures, "images") if source.images else {}
    everything = {path: Item(path) for path in [*images, *image_texts] if path not in mask_texts}
    items = [item for path, item in everything.items() if path in image_texts or not source.images]
    if source.layout in FORMATS:
        return items, []

    by_name, by_text = pairing.Owners(list(everything.values())), defaultdict(list)
    for item in items:
        by_text[image_texts.get(item.path)].append(item)
    owners = {
        mask: (mask in mask_texts and by_text.get(mask_texts[mask])) or by_name.of(mask)
        for mask in mask_texts or (mask for mask in masks if mask not in image_texts)
    }
    if source.images and not source.masks:  # the other images' masks are not wanted either
        owners = {mask: found for mask, found in owners.items() if any(item.path in image_texts for item in found)}
    return items, pairing.attach_masks(owners)


def _read_folder_names(items: list[Item], are_groups: bool) -> None:
    top = names.common_folder([item.path for item in items])
    has_annotations = any(item.is_annotated for item in items)
    for item in items:
        folder = folder_of(item.path[len(top) :])
        own = names.own_folders(folder)
        columns = {"split": names.split_of(folder), "group": names.group_of(folder), "folder": "/".join(own)}
        if not has_annotations and not are_groups:
            columns["label"] = next((name for name in reversed(own) if not names.group_of(name)), None)
        told = {name: value for name, value in columns.items() if value}
        item.columns = told | public.polypgen_columns(folder_of(item.path)) | item.columns


def _read_split_lists(root: Path, files: Sequence[str], items: list[Item]) -> list[str]:
    """`train.txt`, `val.txt` and `test.txt`, as YOLO and Pascal VOC have them. Returns warnings."""
    stems = {path: stem_of(path).lower().removeprefix("autosplit_") for path in files if path.lower().endswith(".txt")}
    lists = {path: names.SPLIT_WORDS[stem] for path, stem in stems.items() if stem in names.SPLIT_WORDS}
    if not lists or any("split" in item.columns for item in items):
        return []
    index, unknown, problems = FileIndex(item.path for item in items), [], []
    for path, split in lists.items():
        for written, found in index.listed(read_text(root / path)).items():
            unknown += [] if found else [written]
            for item in (items[position] for position in found):
                if (earlier := item.columns.setdefault("split", split)) != split:
                    problems.append(f"{item.path} is listed for {earlier} and, in {path}, for {split}")
    refuse(problems, "Leave each image in one list.")
    return [f"Its split lists name {len(unknown)} file(s) that are not there.{such_as(unknown)}"] if unknown else []


def settle_unannotated(items: list[Item], source: Source) -> tuple[list[Item], list[str]]:
    """Decide what each image without an annotation is. Returns the images that stay, and warnings."""
    annotated = [item for item in items if item.is_annotated]
    bare = [item for item in items if not item.is_annotated and "annotations" not in item.columns]
    masked_folders = {folder_of(item.path) for item in annotated if item.mask}
    gaps = [f"{item.path} has no mask" for item in bare if folder_of(item.path) in masked_folders]
    refuse(gaps, "Add the masks (all black for no polyp), or remove the images.")

    # A challenge's test images come without their answers.
    is_challenge = annotated and all(item.columns.get("split") != "test" for item in annotated)
    withheld = {item.path for item in bare if is_challenge and item.columns.get("split") == "test"}
    warnings = [f"{len(withheld)} test images have no annotation and are left out."] if withheld else []
    bare = [item for item in bare if item.path not in withheld]
    if source.annotations:
        for item in bare:
            item.columns["annotations"] = source.annotations
        if annotated and bare and source.annotations == "negative":
            folders = sorted({folder_of(item.path) for item in bare})
            warnings.append(f"{len(bare)} images with no annotation are taken as free of polyps.{such_as(folders)}")
    elif unknown := [item.path for item in bare if annotated or "label" not in item.columns]:
        raise UserError(
            f"{len(unknown)} image(s) have no annotation: {examples(unknown, 10)}\nIf they show no polyp, write "
            f"`annotations: negative`; if nobody has annotated them, `annotations: none`. Otherwise {PATTERN_HINT}."
        )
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
