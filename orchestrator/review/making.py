"""Writing a review page. What it must not give away stays in the store."""

import secrets
import tempfile
from pathlib import Path
from typing import Any

import cv2
import pandas as pd

from infra import shards
from orchestrator.copies import near_copies, refuse_only_copies
from orchestrator.datasets import outlines, pictures
from orchestrator.datasets.catalogue import shuffled
from orchestrator.destinations import refuse_existing
from orchestrator.handover import sets
from orchestrator.plan import Plan
from orchestrator.report.pages import inline, page
from orchestrator.review.answers import ACCEPT, REAL, REJECT, SYNTHETIC
from orchestrator.review.scoring import key_path
from orchestrator.stages.decoded import resized
from orchestrator.stages.job import carry_out_here
from orchestrator.stages.selection import Selection
from orchestrator.stages.synthetic import Stream
from trainables.errors import ModelError, UserError

MOST_BYTES, LARGEST_SIDE = 300_000_000, 512
CLASS_KEYS = "1234567890"


def write_page(plan: Plan, name: str, path: Path, count: int, skip: int, blind: bool, keep_copies: bool) -> int:
    """Returns the number of images on it."""
    refuse_existing(path)
    catalogue, review = plan.first_catalogue, f"r{secrets.token_hex(5)}"
    stream = None if name in sets.brought_sets(plan) else sets.find_stream(plan, name)
    source = str(stream.generator.model.train_on if stream else plan.study.settings[0].judging.reference)
    fakes = _samples(plan, name, stream, count, skip)
    if not keep_copies:
        fakes = fakes[~near_copies(plan, stream, fakes)]
        refuse_only_copies(name, len(fakes))
    real = catalogue.tables.get(source, fakes[:0].assign(split=""))
    if blind:
        items, key = _blinded(plan, fakes, real[real["split"].isin(["val", "train"])], skip, source)
        choices = [_choice("r", "Real", REAL), _choice("s", "Synthetic", SYNTHETIC)]
    else:
        items, key = _plain(plan, fakes), dict(zip(fakes["id"], fakes["label"].fillna(""), strict=True))
        classes = sorted({*real["label"].dropna(), *fakes["label"].dropna()})
        choices = [_choice(CLASS_KEYS[at : at + 1], f"Accept as {c}", ACCEPT, c) for at, c in enumerate(classes)]
        choices = [*(choices or [_choice("a", "Accept", ACCEPT)]), _choice("x", "Reject", REJECT)]
    about = {"set": name, "stream": stream and stream.key, "mode": "blind" if blind else "accept"}
    needs = sorted({"/".join(shard.split("/")[:2]) for shard in fakes["shard"]})
    plan.store.write_json(key_path(review), about | {"key": key, "needs": needs})
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(page("review.html", review=review, blind=blind, items=items, choices=choices))
    return len(items)


def _choice(key: str, text: str, answer: str, label: str = "") -> dict[str, str]:
    return {"key": key, "text": text, "answer": answer, "label": label}


def _samples(plan: Plan, name: str, stream: Stream | None, count: int, skip: int) -> pd.DataFrame:
    """Missing blocks are drawn here and now, and stored for the study."""
    if not stream:
        rows = plan.first_catalogue.rows(name, "train")
        if skip >= len(rows):
            raise UserError(f"{name} has only {len(rows)} images. Lower --skip.")
        _refuse_too_large(min(count, len(rows)), min(LARGEST_SIDE, rows["width"].max()))
        return shuffled(rows)[skip : skip + count]
    _refuse_too_large(count, min(LARGEST_SIDE, stream.generator.model.image_size))
    with tempfile.TemporaryDirectory() as scratch:
        try:
            record = carry_out_here(Selection(name, stream, stream.quotas(skip + count)), plan.records, Path(scratch))
        except ModelError as error:
            raise UserError(f"{name}: {error}") from error
    rows, before = shards.read_listing(record), stream.quotas(skip)
    place = rows.groupby("label", dropna=False).cumcount()
    seen = rows["label"].map(before).fillna(sum(before.values()) if rows["label"].isna().all() else 0)
    return shuffled(rows[place >= seen])  # so that the order gives no class away


def _refuse_too_large(count: int, side: int) -> None:
    if count > (most := MOST_BYTES // (4 * int(side) ** 2)):
        raise UserError(f"One page holds up to {most:,} images of this size. Lower --count, and go on with --skip.")


def _plain(plan: Plan, fakes: pd.DataFrame) -> list[dict[str, Any]]:
    side, items = int(min(LARGEST_SIDE, fakes["width"].max())), {}
    for row in shards.read_rows(plan.store, fakes.sort_values("shard")):
        png = pictures.encode_image(pictures.resize_image(pictures.stored_image(row["image"]), side))
        items[row["id"]] = {"id": row["id"], "image": inline(png, "png"), "outlines": outlines.of_row(row)}
    return [items[id] for id in fakes["id"]]


def _blinded(
    plan: Plan, fakes: pd.DataFrame, real: pd.DataFrame, skip: int, source: str
) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """Equally many of each, validation images first. As bitmaps of one size, all have the same length too."""
    if len(real) <= skip:
        fix = "Lower --skip" if len(real) else "Set `quality.reference`"
        raise UserError(f"A blinded test needs real images that no earlier page had, and {source} has none. {fix}.")
    real = shuffled(real).sort_values("split", ascending=False, kind="stable")[skip:]
    count = min(len(fakes), len(real))
    both = pd.concat([fakes[:count].assign(truth=SYNTHETIC), real[:count].assign(truth=REAL)])
    both = both.sample(frac=1, random_state=secrets.randbits(32))
    side = int(min(LARGEST_SIDE, both[["width", "height"]].min(axis=None)))  # an enlarged image would look blurred
    _refuse_too_large(len(both), side)
    bitmaps = (cv2.imencode(".bmp", image[..., ::-1])[1].tobytes() for image in resized(plan.store, both, side))
    items = [{"id": str(at), "image": inline(each, "bmp"), "outlines": []} for at, each in enumerate(bitmaps, 1)]
    return items, {str(at): truth for at, truth in enumerate(both["truth"], 1)}
