"""Reading one image with its annotation."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from infra.shards import Row
from orchestrator.datasets import masks, pictures
from orchestrator.datasets.fingerprints import fingerprint
from orchestrator.datasets.layouts import public
from orchestrator.datasets.layouts.item import Item, Shape
from orchestrator.datasets.layouts.names import stem_of
from orchestrator.datasets.masks import Box
from orchestrator.datasets.pictures import BadFile, Picture
from orchestrator.datasets.preparation import cropped
from orchestrator.datasets.rows import make_row
from search_spaces.datasets import Source


@contextmanager
def _about(path: str) -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise BadFile(f"{path} {error}") from error


def read_row(root: Path, item: Item, source: Source) -> Row:
    """Raises BadFile. What is odd but usable is noted in the row's provenance."""
    notes: list[str] = []
    background = {old.lower() for old, new in source.labels.items() if new is None}
    with _about(item.path):
        picture = Picture((root / item.path).read_bytes())
        rgb = picture.rgb()
        if not item.is_annotated and masks.looks_like_mask(rgb):
            raise BadFile("looks like a mask, not an image; say which files are which with `images` and `masks`")
        mask, boxes = _drawn_shapes(item, rgb.shape[:2], background)
    if item.mask:
        with _about(item.mask):
            mask, found = _read_mask(root / item.mask, picture, background, notes)
        boxes = found if boxes is None else boxes
    if mask is None and not boxes and item.columns.get("annotations") == "negative":
        mask, boxes = np.zeros(rgb.shape[:2], np.uint8), []
    if mask is not None and mask[1 :: len(mask) - 3, 1 :: mask.shape[1] - 3].all():
        notes.append("masks cover all four corners, and may be inverted")
    if cv2.meanStdDev(rgb[::16])[1].max() < 2:
        notes.append("images are blank")

    columns = dict(item.columns)
    if group := public.known_group(stem_of(item.path), (rgb.shape[1], rgb.shape[0])):
        columns.setdefault("group", group)
    boxes = _name_classes(boxes, columns, item, source)
    provenance = {"file": item.path, "notes": notes}
    if not source.crop:
        return make_row(item.id, rgb, mask, boxes, columns, provenance, picture.content if picture.is_plain else None)
    with _about(item.path):
        row = make_row(item.id, *_cropped(rgb, mask, boxes, notes), columns, provenance | {"cropped": True})
    return row | {"fingerprint": row["fingerprint"] + fingerprint(rgb)}


def _read_mask(path: Path, image: Picture, background: set[str], notes: list[str]) -> tuple[np.ndarray, list[Box]]:
    picture = Picture(path.read_bytes())
    mask, samples, shape = masks.binarise(picture), picture.samples, image.samples.shape[:2]
    if image.orientation != picture.orientation == pictures.UPRIGHT:
        if mask.shape != shape:  # it was drawn on the pixels as they are stored
            mask, samples = (pictures.turned(each, image.orientation) for each in (mask, samples))
        elif image.orientation < 5 or shape[0] == shape[1]:
            notes.append("images have an EXIF orientation and their masks none; the masks are taken as upright")
    if mask.shape != shape:
        raise BadFile(f"is {mask.shape[1]}×{mask.shape[0]}, but its image is {shape[1]}×{shape[0]}")
    is_coloured = samples.shape[2] >= 3 and samples.dtype == np.uint8
    if is_coloured and background:
        mask = masks.without_colours(mask, samples, background)
    mask, boxes, specks = masks.clean(mask, samples if is_coloured else None)
    notes += ["masks had specks, which were removed"] if specks else []
    return mask, boxes


def _drawn_shapes(
    item: Item, shape: tuple[int, ...], background: set[str]
) -> tuple[np.ndarray | None, list[Box] | None]:
    height, width = shape
    if item.size not in (None, (width, height)):
        raise BadFile(f"is {width}×{height}, but its annotation is for {'×'.join(map(str, item.size or ()))}")
    if item.shapes is None:
        return None, None
    mask, boxes = np.zeros(shape, np.uint8) if item.outlined else None, []
    for each in (each for each in item.shapes if each.label.lower() not in background):
        scale = np.array([width, height] if each.relative else [1, 1])
        corners = (np.reshape(each.corners, (2, 2)) * scale).round(2).clip(0, [width, height])
        if not (corners[1] > corners[0]).all():
            raise BadFile(f"has a box that is empty or lies outside it: {each.corners}")
        if np.prod(corners[1] - corners[0]) >= masks.speck_area(shape):
            (x0, y0), (x1, y1) = corners
            boxes.append(masks.box(x0, y0, x1, y1, each.label))
        if mask is not None:
            mask |= _filled(each, scale, height, width)
    return mask, boxes


def _filled(shape: Shape, scale: np.ndarray, height: int, width: int) -> np.ndarray:
    from pycocotools import mask as coco

    try:
        if isinstance(shape.outline, dict):
            if list(shape.outline["size"]) != [height, width]:
                raise ValueError("it is for another size")
            is_packed = isinstance(shape.outline["counts"], str)
            return coco.decode(shape.outline if is_packed else coco.frPyObjects(shape.outline, height, width))
        polygons = [(np.reshape(points, (-1, 2)) * scale).clip(0, [width, height]) for points in shape.outline]
        return coco.decode(
            coco.merge(coco.frPyObjects([p.ravel().tolist() for p in polygons if len(p) > 2], height, width))
        )
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise BadFile(f"has an outline that cannot be drawn ({error})") from error


def _renamed(label: str, labels: Mapping[str, str | None]) -> str:
    """Classes are in lower case, so that `Flat` and `flat` are one."""
    return next((new for old, new in labels.items() if new and old.lower() == label.lower()), label).lower()


def _name_classes(boxes: list[Box] | None, columns: dict[str, str], item: Item, source: Source) -> list[Box] | None:
    """Rename the classes. An image with no label of its own takes that of its largest box."""
    known = public.NEOPOLYP_CLASSES if public.is_neopolyp(item.mask or "") else {}
    ranked = sorted(
        boxes or [], key=lambda b: (bool(known) and b["label"] == "red", (b["x1"] - b["x0"]) * (b["y1"] - b["y0"]))
    )

    def name(label: str) -> str:
        return _renamed(label if label in source.labels else known.get(label, label), source.labels)

    if "label" in columns:
        columns["label"] = name(columns["label"])
    elif ranked and name(ranked[-1]["label"]) != masks.POLYP:
        columns["label"] = name(ranked[-1]["label"])
    return boxes and [each | {"label": name(each["label"])} for each in boxes]


def _cropped(
    rgb: np.ndarray, mask: np.ndarray | None, boxes: list[Box] | None, notes: list[str]
) -> tuple[np.ndarray, np.ndarray | None, list[Box] | None]:
    picture, inside, (left, top, width, height) = cropped(rgb)
    window = np.s_[top : top + height, left : left + width]
    if mask is not None:
        if np.count_nonzero(mask & inside) < 0.9 * np.count_nonzero(mask):
            notes.append("polyps lose more than a tenth to the crop")
        mask = np.ascontiguousarray((mask & inside)[window])
    edges = {"x0": (left, width), "y0": (top, height), "x1": (left, width), "y1": (top, height)}
    moved = [b | {e: float(np.clip(b[e] - start, 0, side)) for e, (start, side) in edges.items()} for b in boxes or ()]
    kept = [each for each in moved if each["x1"] > each["x0"] and each["y1"] > each["y0"]]
    return picture, mask, None if boxes is None else kept
