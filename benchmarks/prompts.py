"""Whether PSDM follows its prompts, on drawn frames with green or blue polyps, whose truth can be computed.

Half the training images have only a mask, and half only a colour. Arguments are settings, such as replay=0.
"""

import sys
from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.data import annotated
from orchestrator.datasets.drawn import draw_frame
from trainables.devices import best_device
from trainables.examples import Examples
from trainables.generators.psdm.settings import Psdm, PsdmSampling
from trainables.generators.stream import draw
from trainables.loop import fit
from trainables.metrics.masks import dice
from trainables.run import LocalRun

SIDE, SAMPLES = 32, 32
CHANNELS = {"green": [1, 0, 2], "blue": [2, 1, 0]}
"""The wall is red. Swapping a polyp's channels gives it another colour, and keeps its shading."""


def frames(count: int, seed: int, side: int = SIDE) -> Examples:
    images, masks = map(
        np.stack, zip(*(draw_frame(np.random.default_rng([seed, n]), side) for n in range(count)), strict=True)
    )
    colours = np.resize(list(CHANNELS), count)
    for image, mask, colour in zip(images, masks > 0, colours, strict=True):
        image[mask] = image[mask][:, CHANNELS[colour]]
    drawn, is_masked = annotated(images, masks), np.arange(count) < count / 2
    assert drawn.boxes is not None
    drawn.boxes[~is_masked] = None
    notes = np.array([{} if masked else {"colour": str(own)} for masked, own in zip(is_masked, colours, strict=True)])
    return replace(drawn, labels=np.full(count, "polyp"), is_masked=is_masked, notes=notes)


def trained(**changes: Any) -> tuple[Psdm, bytes]:
    model = Psdm.model_validate({"model": "psdm", "preset": "tiny", "image_size": SIDE, "steps": 1000} | changes)
    train, validation, run = frames(800, 0), frames(32, 1), LocalRun(best_device())
    prepared = dict(ChainMap(*(each.prepare(train, validation, run.device) for each in model.preparations().values())))
    model = model.changed(validate_every=model.steps // 3)
    weights = fit(lambda: model.learner(train, validation, run, prepared), model, 0, run).weights
    print({name: [round(each, 4) for each in curve.values()] for name, curve in run.curves.items() if "val_" in name})
    return model, weights


def obedience(model: Psdm, weights: bytes, prompts: list[str], **sampling: Any) -> dict[str, float]:
    """On unseen masks: the Dice of the polyp's pixels, and how often most of them have the colour asked for."""
    sources, device, dices, hits = frames(SAMPLES, 4), best_device(), [], []
    assert sources.masks is not None
    for seed, (colour, channels) in enumerate(CHANNELS.items()):
        texts = {"texts": [f"polyp with {colour} surface"]} if "text" in prompts else {}
        asked = PsdmSampling.model_validate({"generator": "", "prompts": prompts} | texts | sampling)
        for sample in draw(model.painter(weights, asked, device), sources, range(SAMPLES), seed, device):
            image, true = sample.image.astype(int), sources.masks[sample.source] > 0
            found = image[..., 1:].max(2) > image[..., 0] + 20
            dices.append(dice((found & true).sum(), found.sum(), true.sum()))
            hits.append(2 * (image[found].argmax(1) == channels.index(0)).sum() > found.sum())
    return {"dice": round(float(np.mean(dices)), 3), "colour": round(float(np.mean(hits)), 3)}


if __name__ == "__main__":
    settings, product = trained(**dict(each.split("=") for each in sys.argv[1:]))
    for kinds in (["mask"], ["text"], ["mask", "text"]):
        print(sys.argv[1:], kinds, obedience(settings, product, kinds), flush=True)
