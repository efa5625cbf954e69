from collections import ChainMap
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from benchmarks.data import annotated
from orchestrator.datasets.drawn import draw_frame
from trainables import registry
from trainables.generators.stream import draw
from trainables.loop import fit
from trainables.run import LocalRun

MODELS = registry.GENERATORS | registry.TASKS
SEGMENTERS = [name for name in registry.TASKS if registry.find(name, MODELS).needs == "mask"]
CPU = torch.device("cpu")
STYLEGAN = {"channel_base": 256, "max_width": 16, "latent_size": 16, "fid_samples": 8, "ada_images": 100}
SMALLER = {
    "stylegan2": STYLEGAN,
    "stylegan3": STYLEGAN | {"max_width": 4},
    "psdm": {"width": 8, "warmup_steps": 0},
    "yolo": {"warmup_steps": 4},
    "classifier": {"classes": ["round", "flat"]},
}


def examples(count=24, side=32, seed=0):
    frames = [draw_frame(np.random.default_rng([seed, number]), side) for number in range(count)]
    return annotated(*map(np.stack, zip(*frames, strict=True)))


def coloured():
    """64 frames in two plainly different classes: every fourth is blue."""
    frames, is_blue = examples(64), np.arange(64) % 4 == 0
    images = np.where(is_blue[:, None, None, None], frames.images[..., ::-1], frames.images)
    return replace(frames, images=images, labels=np.where(is_blue, "blue", "red"))


TRAIN, VALIDATION = examples(), examples(7, seed=1)


def tiny(name, **changes):
    settings = {"model": name, "preset": "tiny", "image_size": 32, "steps": 6, "batch": 4, "validate_every": 2}
    return registry.find(name, MODELS).model_validate(settings | SMALLER.get(name, {}) | changes)


def learner(model, run, seed=0, data=TRAIN, validation=VALIDATION):
    if model.model in registry.TASKS:
        return model.learner([data], validation, seed, run, None)
    device = CPU if run.device.type == "meta" else run.device  # preparing needs values
    prepared = [each.prepare(data, validation, device) for each in model.preparations().values()]
    return model.changed(seed=seed).learner(data, validation, run, dict(ChainMap(*prepared)))


def samples(model, weights, numbers, device=CPU, sources=TRAIN, label=None, **sampling):
    chosen = model.sampling(generator="g", **({"solver_steps": 3} if model.model == "psdm" else {}) | sampling)
    painter = model.painter(weights, chosen, device)
    return list(draw(painter, sources if chosen.paints else None, numbers, 0, device, label))


def train(model, run=None, seed=0, start=None, data=TRAIN, validation=VALIDATION):
    run = run or LocalRun()
    return fit(lambda: learner(model, run, seed, data, validation), model, seed, run, start)


@dataclass
class SavingRun(LocalRun):
    """Keeps the checkpoint of every step."""

    resume_from: bytes | None = None
    checkpoints: list = field(default_factory=list)

    def save(self, snapshot):
        self.checkpoints.append(snapshot())

    def restore(self):
        return self.resume_from
