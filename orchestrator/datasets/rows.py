"""Making the row that a shard holds for one image."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from infra.records import digest
from infra.shards import Row
from orchestrator.datasets import pictures
from orchestrator.datasets.fingerprints import fingerprint
from orchestrator.datasets.masks import Box

OWN_COLUMNS = ("label", "group", "report", "annotations")
SYNTHETIC = {"synthetic": "yes"}


def make_row(
    id: str,
    rgb: np.ndarray,
    mask: np.ndarray | None,
    boxes: list[Box] | None,
    columns: Mapping[str, str],
    provenance: dict[str, Any],
    encoded: bytes | None = None,
) -> Row:
    """For real and synthetic images alike. `encoded` is a file with exactly these pixels, if there is one."""
    height, width = rgb.shape[:2]
    row: Row = {
        "id": id,
        "image": encoded or pictures.encode_image(rgb),
        "label": columns.get("label"),
        "group": columns.get("group"),
        "text": columns.get("report"),
        "width": width,
        "height": height,
        "fingerprint": fingerprint(rgb),
        "metadata": json.dumps({k: value for k, value in columns.items() if k not in OWN_COLUMNS}, sort_keys=True),
        "provenance": json.dumps(provenance),
    }
    return with_digest(row | annotation_columns(mask, boxes))


def annotation_columns(mask: np.ndarray | None, boxes: list[Box] | None) -> Row:
    if mask is None:
        return {"mask": None, "boxes": boxes, "polyp_share": None}
    return {"mask": pictures.encode_mask(mask), "boxes": boxes, "polyp_share": np.count_nonzero(mask) / mask.size}


def with_digest(row: Row) -> Row:
    """The digest covers all that a model can learn from."""
    content = [digest(row["image"]), digest(row["mask"] or b""), row["boxes"], row["label"], row["text"]]
    return row | {"digest": digest(content)}


def mask_of(provenance: str) -> str:
    """The id of the real image whose mask a sample was painted on."""
    return json.loads(provenance)["mask_of"]
