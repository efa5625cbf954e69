"""New images from a trained generator, without Ray."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from infra import shards
from infra.shards import Row
from orchestrator.copies import near_copies, refuse_only_copies
from orchestrator.datasets import masks, pictures
from orchestrator.datasets.fingerprints import fingerprint
from orchestrator.datasets.problems import refuse
from orchestrator.datasets.rows import SYNTHETIC, mask_of
from orchestrator.datasets.sources import pictures_in
from orchestrator.plan import Plan
from orchestrator.stages.decoded import decoded
from orchestrator.stages.synthetic import BLOCK, Sources, Stream
from trainables.errors import UserError
from trainables.examples import POLYP, Annotation, Boxes, Examples

STRIP_FRAMES = 8


def variants(stream: Stream, layout: Annotation | None, texts: Sequence[str]) -> list[tuple[Stream, str | None]]:
    """The stream for each text. They share their noise, so one mask can be compared under all of them."""
    try:
        asked = [(stream.sampling.asking(layout, text), text) for text in (texts if texts else (None,))]
    except ValueError as error:
        raise UserError(f"{stream.name}: {error}. Remove that option.") from error
    if layout and stream.sampling.reconstructs_real_images:
        raise UserError(
            f"'{stream.name}' encodes each mask's real image, so masks alone will not do. Use `latent: prior`."
        )
    as_given = {"deform": None} if layout and stream.sampling.deformation else {}
    return [(replace(stream, sampling=sampling.model_copy(update=as_given)), text) for sampling, text in asked]


def sources_to_paint(
    plan: Plan, stream: Stream, mask_files: Path | None, boxes: Sequence[str], scratch: Path
) -> Sources | None:
    """The given masks or boxes, or else the set's own if it has any."""
    side = stream.generator.model.image_size
    if mask_files:
        return _read_masks(mask_files, side)
    if boxes:
        lesions = Boxes(np.array(list(map(_corners, boxes))), np.full(len(boxes), POLYP))
        return ["boxes"], Examples(np.zeros((1, side, side, 3), np.uint8), boxes=np.fromiter([lesions], object))
    if not stream.masks:
        return None
    record = plan.records[stream.masks.folder]
    return list(shards.read_listing(record)["id"]), decoded(record, side, scratch)


def _corners(written: str) -> list[float]:
    with suppress(ValueError):
        x0, y0, x1, y1 = map(float, written.split(","))
        if 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1:
            return [x0, y0, x1, y1]
    raise UserError(f"'{written}' is no box. Write left, top, right and bottom as shares, such as 0.2,0.3,0.5,0.6.")


def painted(
    plan: Plan,
    stream: Stream,
    text: str | None,
    sources: Sources | None,
    count: int,
    keep_copies: bool,
    name_masks: bool,
) -> Iterator[Row]:
    """Only masks that the user gave are named, since the ids of real images may identify patients."""
    from trainables.devices import best_device

    refuse_only_copies(stream.name, keep_copies or not stream.sampling.reconstructs_real_images)
    numbers = range(0)
    for label, quota in stream.quotas(count).items():
        first = numbers.stop if name_masks else 0  # so that the classes share out the given masks
        numbers = range(first, first + quota)
        for start in range(0, quota, BLOCK):
            rows = list(stream.paint(plan.store, sources, numbers[start : start + BLOCK], label, best_device()))
            copies = near_copies(plan, stream, pd.DataFrame(rows, columns=["fingerprint"]))
            for row in (row for row, is_copy in zip(rows, copies, strict=True) if keep_copies or not is_copy):
                origin = {"mask_of": mask_of(row["provenance"])} if name_masks else {}
                yield row | {"text": text, "metadata": json.dumps(SYNTHETIC | origin)}


def strips(plan: Plan, stream: Stream, count: int, keep_copies: bool) -> list[np.ndarray]:
    """Rows of frames at equal steps between two points of the generator's latent space."""
    import torch

    from trainables.devices import best_device
    from trainables.generators.stream import Interpolating, as_pixels, randoms

    if not isinstance(painter := stream.painter(plan.store, best_device()), Interpolating):
        raise UserError(f"The generator of '{stream.name}' cannot interpolate. Remove --strip.")
    rows = []
    for label, quota in stream.quotas(count).items():
        for random in randoms(stream.sampling.seed, range(quota), label):
            with torch.no_grad():
                frames = as_pixels(painter.strip(random, label, STRIP_FRAMES))
            prints = pd.DataFrame({"fingerprint": map(fingerprint, frames)})
            rows += [np.hstack(list(frames))] if keep_copies or not near_copies(plan, stream, prints).any() else []
    refuse_only_copies(stream.name, len(rows))
    return rows


def _read_masks(path: Path, side: int) -> Sources:
    folder, names = pictures_in(path)
    if not names:
        raise UserError(f"There is no mask at {path}. Name a mask file, or a folder of them.")
    found, problems = [], []
    for name in names:
        try:
            mask, _, _ = masks.clean(masks.binarise(pictures.Picture((folder / name).read_bytes())))
            found.append(pictures.resize_mask(mask, side))
        except pictures.BadFile as problem:
            problems.append(f"{name} {problem}")
    refuse(problems, "Name a folder that holds only masks.")
    blank = np.broadcast_to(np.uint8(0), (len(found), side, side, 3))
    return [name.rpartition(".")[0] for name in names], Examples(blank, np.stack(found))
