"""New images from a trained generator, without Ray."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from infra import shards
from infra.shards import Row
from orchestrator.datasets import masks, pictures
from orchestrator.datasets.fingerprints import fingerprint
from orchestrator.datasets.layouts.names import IMAGE_SUFFIXES
from orchestrator.datasets.problems import refuse
from orchestrator.datasets.rows import SYNTHETIC
from orchestrator.datasets.sources import files_in
from orchestrator.handover.sets import refuse_only_copies
from orchestrator.plan import Plan
from orchestrator.report.samples import near_copies
from orchestrator.stages.decoded import decoded
from orchestrator.stages.synthetic import BLOCK, Sources, Stream
from trainables.errors import UserError
from trainables.examples import Examples

STRIP_FRAMES = 8


def sources_to_paint(plan: Plan, stream: Stream, mask_files: Path | None, scratch: Path) -> Sources | None:
    """The given masks, or else the set's own if it has any."""
    side = stream.generator.model.image_size
    if not stream.masks:
        if mask_files:
            raise UserError(f"The generator of '{stream.name}' takes no masks. Remove --masks.")
        return None
    if mask_files is None:
        record = plan.records[stream.masks.folder]
        return list(shards.read_listing(record)["id"]), decoded(record, side, scratch)
    if stream.sampling.reconstructs_real_images:
        raise UserError(
            f"'{stream.name}' encodes each mask's real image, so masks alone will not do. Use `latent: prior`."
        )
    return _read_masks(mask_files, side)


def painted(plan: Plan, stream: Stream, sources: Sources | None, count: int, keep_copies: bool) -> Iterator[Row]:
    from trainables.devices import best_device

    refuse_only_copies(stream.name, keep_copies or not stream.sampling.reconstructs_real_images)
    for label, quota in stream.quotas(count).items():
        for start in range(0, quota, BLOCK):
            rows = list(stream.paint(plan.store, sources, range(quota)[start : start + BLOCK], label, best_device()))
            copies = near_copies(plan, stream, pd.DataFrame(rows, columns=["fingerprint"]))
            for row in (row for row, is_copy in zip(rows, copies, strict=True) if keep_copies or not is_copy):
                origin = {"mask_of": json.loads(row["provenance"])["mask_of"]} if sources else {}
                yield row | {"metadata": json.dumps(SYNTHETIC | origin)}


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
    names = [name for name in files_in(path) if name.lower().endswith(IMAGE_SUFFIXES)]
    files = {path.name: path} if path.is_file() else {name: path / name for name in names}
    if not files:
        raise UserError(f"There is no mask at {path}. Name a mask file, or a folder of them.")
    found, problems = [], []
    for name, file in files.items():
        try:
            mask, _, _ = masks.clean(masks.binarise(pictures.Picture(file.read_bytes())))
            found.append(pictures.resize_mask(mask, side))
        except pictures.BadFile as problem:
            problems.append(f"{name} {problem}")
    refuse(problems, "Name a folder that holds only masks.")
    blank = np.broadcast_to(np.uint8(0), (len(found), side, side, 3))
    return [name.rpartition(".")[0] for name in files], Examples(blank, np.stack(found))
