from dataclasses import dataclass, field

import numpy as np

from orchestrator.datasets.drawn import draw_frame
from trainables import registry
from trainables.examples import Examples
from trainables.loop import fit
from trainables.run import LocalRun

MODELS = registry.GENERATORS | registry.TASKS


def examples(count=24, side=32, seed=0):
    frames = [draw_frame(np.random.default_rng([seed, number]), side) for number in range(count)]
    return Examples(*map(np.stack, zip(*frames, strict=True)))


TRAIN, VALIDATION = examples(), examples(7, seed=1)


def tiny(name, **changes):
    settings = {"model": name, "preset": "tiny", "image_size": 32, "steps": 6, "batch": 4, "validate_every": 2}
    return registry.find(name, MODELS).model_validate(settings | changes)


def learner(model, run, seed=0):
    if model.model in registry.GENERATORS:
        return model.changed(seed=seed).learner(TRAIN, VALIDATION, run)
    return model.learner([TRAIN], VALIDATION, seed, run)


def train(model, run=None, seed=0, start=None):
    run = run or LocalRun()
    return fit(lambda: learner(model, run, seed), model, seed, run, start)


@dataclass
class SavingRun(LocalRun):
    """Keeps the checkpoint of every step."""

    resume_from: bytes | None = None
    checkpoints: list = field(default_factory=list)

    def save(self, snapshot):
        self.checkpoints.append(snapshot())

    def restore(self):
        return self.resume_from
