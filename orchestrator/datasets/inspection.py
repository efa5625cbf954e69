"""What was found in a source."""

from collections import Counter
from typing import Any

from infra import shards
from infra.records import Record, Records
from orchestrator.datasets import leaks
from orchestrator.datasets.columns import user_columns
from orchestrator.datasets.dealing import merge_groups
from orchestrator.datasets.sheets import contact_sheet

SHEET_IMAGES = 48


def describe(records: Records, dataset: Record) -> dict[str, Any]:
    listing = shards.read_listing(dataset)
    columns, annotated = user_columns(listing), listing["boxes"].dropna()
    copies = leaks.copies(records, dataset, dataset)
    clusters = listing["id"].groupby(merge_groups(listing.assign(group=listing["id"]), copies))
    duplicates = [list(ids) for _, ids in clusters if len(ids) > 1]
    sizes = sorted(zip(listing["width"].tolist(), listing["height"].tolist(), strict=True), key=lambda s: s[0] * s[1])

    sheet = f"inspected/{dataset.folder.split('/')[1][:12]}.png"
    shown = listing.sample(min(SHEET_IMAGES, len(listing)), random_state=0).sort_index()
    file = records.store.local_folder / sheet
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(contact_sheet(shards.read_rows(records.store, shown)))
    return {
        "images": len(listing),
        "with_polyp": int(sum(len(boxes) > 0 for boxes in annotated)),
        "without_polyp": int(sum(len(boxes) == 0 for boxes in annotated)),
        "unannotated": len(listing) - len(annotated),
        "masks": int(listing["polyp_share"].count()),
        "boxes": int(sum(map(len, annotated))),
        "box_classes": dict(Counter(box["label"] for boxes in annotated for box in boxes)),
        "labels": dict(Counter(listing["label"].dropna())),
        "groups": int(listing["group"].str.casefold().nunique()),
        "splits": dict(Counter(columns["split"].dropna())) if "split" in columns else {},
        "columns": list(columns),
        "sizes": {"smallest": sizes[0], "median": sizes[len(sizes) // 2], "largest": sizes[-1]},
        "duplicates": sum(len(ids) - 1 for ids in duplicates),
        "duplicate_ids": duplicates,
        "warnings": dataset.facts["warnings"],
        "contact_sheet": str(file),
    }
