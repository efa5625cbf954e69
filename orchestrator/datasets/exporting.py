"""Writing images in the forms that other tools read. Each form reads back equal."""

import json
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

import numpy as np
import pandas as pd
from ruamel.yaml import YAML

from infra.shards import Row
from orchestrator.datasets import pictures
from orchestrator.datasets.classes import boxes_of
from orchestrator.datasets.tables import to_csv
from orchestrator.datasets.threads import in_threads
from orchestrator.destinations import appearing_whole, write_file
from trainables.errors import UserError
from trainables.examples import POLYP

Format = Literal["folder", "yolo", "coco"]


def export(rows: Iterable[Row], folder: Path, form: Format, card: str) -> int:
    """Returns the number of images."""
    with appearing_whole(folder) as draft:
        written = list(in_threads(lambda row: _write_pictures(row, draft, form), rows))
        if not written:
            raise UserError("There is no image to export.")
        classes = sorted({box["label"] for row in written for box in row["boxes"] or ()}) or [POLYP]
        if form == "yolo":
            _write_yolo(written, classes, draft)
        else:
            _write_coco(written, classes, draft / ("annotations.json" if form == "coco" else "boxes.json"))
        (draft / "metadata.csv").write_bytes(to_csv(pd.DataFrame(map(_table_row, written))))
        (draft / "README.md").write_text(card, encoding="utf-8")
    return len(written)


def _write_pictures(row: Row, folder: Path, form: Format) -> Row:
    """Returns the row without its pixels."""
    if (id := PureWindowsPath(row["id"])).anchor or ".." in id.parts:
        raise UserError(f"The id '{row['id']}' would be written outside the folder. Rename that image.")
    split = json.loads(row["metadata"]).get("split", "train")
    name = f"{split}/{row['id']}" if form == "yolo" else row["id"]
    # Encoding anew leaves behind whatever the camera or the clinic wrote into the file.
    write_file(folder / "images" / f"{name}.png", pictures.encode_image(pictures.stored_image(row["image"])))
    outlines = None
    if row["mask"] and form == "coco":
        outlines = _outlines(pictures.stored_mask(row["mask"]), row["boxes"])
    elif row["mask"]:
        write_file(folder / "masks" / f"{name}.png", pictures.encode_mask(pictures.stored_mask(row["mask"]), depth=8))
    return row | {"image": None, "mask": bool(row["mask"]), "name": name, "split": split, "outlines": outlines}


def _outlines(mask: np.ndarray, boxes: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The mask, shared out among the boxes: each pixel to the smallest box that holds it, else to the first."""
    from pycocotools import mask as coco

    owners = np.zeros(mask.shape, int)
    for number, box in sorted(enumerate(boxes), key=lambda each: -_area(each[1])):
        owners[int(box["y0"]) : round(box["y1"]), int(box["x0"]) : round(box["x1"])] = number
    codes = [coco.encode(np.asfortranarray(mask & (owners == number))) for number in range(len(boxes))]
    return [
        {"segmentation": code | {"counts": code["counts"].decode()}, "area": int(coco.area(code))} for code in codes
    ]


def _area(box: dict[str, Any]) -> float:
    return (box["x1"] - box["x0"]) * (box["y1"] - box["y0"])


def _table_row(row: Row) -> dict[str, Any]:
    if row["boxes"] is None or not row["mask"]:
        unmasked = {"annotations": "none"}
    else:
        unmasked = {} if row["boxes"] else {"annotations": "negative"}
    own = {
        "file_name": f"images/{row['name']}.png",
        "group": row["group"],
        "label": row["label"],
        "report": row["text"],
    }
    return {key: value for key, value in (json.loads(row["metadata"]) | own | unmasked).items() if value is not None}


def _write_coco(rows: list[Row], classes: list[str], path: Path) -> None:
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for row in (row for row in rows if row["boxes"] is not None):
        images.append(
            {"id": len(images) + 1, "file_name": f"{row['name']}.png", "width": row["width"], "height": row["height"]}
        )
        for number, box in enumerate(row["boxes"]):
            annotation = {
                "id": len(annotations) + 1,
                "image_id": len(images),
                "category_id": classes.index(box["label"]) + 1,
                "bbox": [round(v, 2) for v in (box["x0"], box["y0"], box["x1"] - box["x0"], box["y1"] - box["y0"])],
                "area": _area(box),
                "iscrowd": 0,
            }
            annotations.append(annotation | (row["outlines"][number] if row["outlines"] else {}))
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    document = {"info": {"description": "See README.md"}, "images": images, "annotations": annotations}
    path.write_text(json.dumps(document | {"categories": categories}))


def _write_yolo(rows: list[Row], classes: list[str], folder: Path) -> None:
    if unannotated := [row["id"] for row in rows if row["boxes"] is None]:
        raise UserError(
            f"{len(unannotated)} images, such as {unannotated[0]}, are unannotated, and YOLO would take them for "
            "free of polyps. Use --format folder."
        )
    for row in rows:
        lines = []
        for box, (near, far) in zip(row["boxes"], boxes_of(row).corners.reshape(-1, 2, 2), strict=True):
            numbers = " ".join(f"{value:.8f}" for value in (*(near + far) / 2, *(far - near)))
            lines.append(f"{classes.index(box['label'])} {numbers}\n")
        write_file(folder / "labels" / f"{row['name']}.txt", "".join(lines).encode())
    splits = {row["split"] for row in rows}
    # Ultralytics demands both keys. A folder that is not there stops it from validating on training images.
    parts = {split: f"images/{split}" for split in ("train", "val", *splits & {"test"})}
    YAML().dump(parts | {"names": dict(enumerate(classes))}, folder / "data.yaml")
