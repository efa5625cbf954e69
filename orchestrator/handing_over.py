"""A study's sets as files: exporting stored ones, and generating new images without Ray."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from infra import shards
from infra.shards import Row
from orchestrator.datasets import masks, pictures
from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from orchestrator.datasets.problems import refuse
from orchestrator.datasets.rows import SYNTHETIC
from orchestrator.datasets.sources import files_in
from orchestrator.plan import Plan
from orchestrator.report.samples import near_copies
from orchestrator.stages.decoded import decoded
from orchestrator.stages.synthetic import BLOCK, Selection, Stream
from search_spaces.datasets import Dataset, Source
from search_spaces.study import BroughtSet
from trainables.errors import UserError, choices
from trainables.examples import Examples


def card(title: str, summary: str, facts: dict[str, Any]) -> str:
    """The README of an export."""
    details = json.dumps(facts | {"polyplab": version("polyplab")}, indent=2, ensure_ascii=False)
    body = "\n".join(f"    {line}" for line in details.splitlines())  # indented, so that names stay text
    return f"# {title}\n\n{summary} The terms and the credit of the real data apply to these files too.\n\n{body}\n"


def origin(source: Source) -> dict[str, Any]:
    """Without the folders above it, or an address's password and query."""
    name = source.source.split("?")[0].rstrip("/").rpartition("/")[2].rpartition("@")[2]
    return {"source": name} | source.model_dump(mode="json", exclude_defaults=True, exclude={"source", "metadata"})


def _real_data(plan: Plan, name: str) -> dict[str, Any]:
    dataset = plan.study.settings[0].datasets[name]
    if isinstance(dataset, Dataset):
        return {name: origin(dataset)}
    return {key: value for parent in dataset.parents for key, value in _real_data(plan, parent).items()}


def stream_card(plan: Plan, stream: Stream) -> str:
    model = stream.generator.model
    facts = {
        "study": plan.study.name,
        "set": stream.name,
        "generator": {"key": stream.generator.key} | stream.generator.settings,
        "sampling": stream.settings,
        "trained_on": _real_data(plan, str(model.train_on)),
        "training_images": stream.generator.train.count,
        "masks_from": _real_data(plan, str(stream.sampling.masks)),
    }
    return card(
        "Synthetic colonoscopy images",
        "A generator made these images. Each mask is the one it was asked to paint.",
        facts,
    )


def find_stream(plan: Plan, name: str) -> Stream:
    if name not in plan.stream_names:
        raise UserError(f"The study generates no set called '{name}'. {choices(name, plan.stream_names)}")
    stream, *others = plan.stream_names[name].values()
    if others:
        raise UserError(f"'{name}' differs by setting or seed. Name one, such as '{stream.name}'.")
    if not plan.is_done(stream.generator):
        raise UserError(
            f"The generator behind '{name}' is not trained yet. Run `polyplab run` with the same --store first."
        )
    return stream


def stored_set(plan: Plan, name: str, keep_copies: bool) -> tuple[pd.DataFrame, str, int]:
    """A set's listing, its card, and how many near copies of real images were left out."""
    tables = next(iter(plan.catalogues.values())).tables
    if name in tables:
        table = tables[name][tables[name]["split"] != "dropped"]
        brought = [
            each.source for each in plan.study.settings[0].sets if isinstance(each, BroughtSet) and each.name == name
        ]
        marks = [SYNTHETIC if brought else {"split": split} for split in table["split"]]
        columns = [json.dumps(json.loads(own) | mark) for own, mark in zip(table["metadata"], marks, strict=True)]
        facts = {"study": plan.study.name, "origin": origin(brought[0]) if brought else _real_data(plan, name)}
        title = "Synthetic images made elsewhere" if brought else "Real colonoscopy images"
        return table.assign(metadata=columns), card(title, "They are as the study used them.", facts), 0

    if name not in (known := [*tables, *plan.stream_names]):
        raise UserError(f"The study has no set called '{name}'. {choices(name, known)}")
    stream = find_stream(plan, name)
    used = [
        each
        for cell in plan.cells
        for each in cell.added
        if isinstance(each, Selection) and each.stream.key == stream.key
    ]
    candidates = [*sorted(used, key=lambda each: -each.count), stream.block(0)]
    record = next(filter(None, (plan.records.find(each.folder) for each in candidates)), None)
    if not record:
        raise UserError(f"No images of '{name}' are stored yet. Run `polyplab run` first.")
    listing = shards.read_listing(record)
    kept = listing if keep_copies else listing[~near_copies(plan, stream, listing)]
    _refuse_only_copies(name, len(kept))
    return kept, stream_card(plan, stream), len(listing) - len(kept)


def _refuse_only_copies(name: str, kept: int) -> None:
    if not kept:
        raise UserError(
            f"The images of '{name}' are near copies of patients' images. To write them anyway, add --keep-copies."
        )


def sources_to_paint(plan: Plan, stream: Stream, mask_files: Path | None, scratch: Path) -> tuple[list[str], Examples]:
    """The given masks, or else the set's own, with their ids."""
    side = stream.generator.model.image_size
    if mask_files is None:
        record = plan.records[stream.masks.folder]
        return list(shards.read_listing(record)["id"]), decoded(record, side, scratch)
    if stream.sampling.reconstructs_real_images:
        raise UserError(
            f"'{stream.name}' encodes each mask's real image, so masks alone will not do. Use `latent: prior`."
        )
    return _read_masks(mask_files, side)


def painted(
    plan: Plan, stream: Stream, ids: list[str], sources: Examples, count: int, keep_copies: bool
) -> Iterator[Row]:
    from trainables.devices import best_device

    _refuse_only_copies(stream.name, keep_copies or not stream.sampling.reconstructs_real_images)
    for start in range(0, count, BLOCK):
        rows = list(stream.paint(plan.store, sources, ids, range(count)[start : start + BLOCK], best_device()))
        copies = near_copies(plan, stream, pd.DataFrame(rows, columns=["fingerprint"]))
        for row in (row for row, is_copy in zip(rows, copies, strict=True) if keep_copies or not is_copy):
            yield row | {"metadata": json.dumps(SYNTHETIC | {"mask_of": json.loads(row["provenance"])["mask_of"]})}


def _read_masks(path: Path, side: int) -> tuple[list[str], Examples]:
    names = [name for name in files_in(path) if name.lower().endswith(IMAGE_SUFFIXES)]
    files = {path.name: path} if path.is_file() else {name: path / name for name in names}
    if not files:
        raise UserError(f"There is no mask at {path}. Name a mask file, or a folder of them.")
    found, problems = [], []
    for name, file in files.items():
        try:
            found.append(
                pictures.resize_mask(masks.clean(masks.binarise(pictures.Picture(file.read_bytes())))[0], side)
            )
        except pictures.BadFile as problem:
            problems.append(f"{name} {problem}")
    refuse(problems, "Name a folder that holds only masks.")
    blank = np.broadcast_to(np.uint8(0), (len(found), side, side, 3))
    return [name.rpartition(".")[0] for name in files], Examples(blank, np.stack(found))
