"""Each model for some hundred steps at its paper's size. For a GPU; it needs neither Ray nor MLflow.

Arguments after the folder of images choose among the models.
"""

import os
import sys
import tempfile
import time
from collections import ChainMap
from pathlib import Path
from typing import Any

import torch

from benchmarks.data import examples
from trainables import registry
from trainables.devices import best_device, device_name, place
from trainables.examples import Examples
from trainables.generators.fcvgan.perceptual import PerceptualLoss, feature_network
from trainables.generators.settings import Generator
from trainables.generators.stream import draw
from trainables.learner import Learner
from trainables.loop import fit
from trainables.run import LocalRun

WARM_UP, SAMPLES = 4, 128
STYLEGAN = {"image_size": 512, "batch": 16, "fid_features": "none", "fid_samples": 64}
MODELS: dict[str, dict[str, Any]] = {
    "fcvgan": {"steps": 300, "perceptual": "none"},
    "stylegan2": {"steps": 200} | STYLEGAN,
    "stylegan3": {"steps": 100} | STYLEGAN,
    "psdm": {"steps": 100, "language_model": "none", "warmup_steps": 10},
    "unetpp": {"steps": 300},
    "smp": {"steps": 300, "pretrained": False},
    **{name: {"steps": 150, "pretrained": False} for name in ("pranet", "polyp_pvt", "cascade")},
    "classifier": {"steps": 300, "pretrained": False, "classes": ["flat", "round"]},
    "yolo": {"steps": 300, "image_size": 512, "pretrained": False, "augment": "classical", "cpus": os.cpu_count()},
}


def learner(model: Any, train: Examples, validation: Examples, run: LocalRun) -> Learner:
    if not isinstance(model, Generator):
        return model.learner([train], validation, 0, run, None)
    prepared = [each.prepare(train, validation, run.device) for each in model.preparations().values()]
    built: Any = model.learner(train, validation, run, dict(ChainMap(*prepared)))
    if model.model == "fcvgan":  # random VGG19 weights cost what the real ones do, and need no download
        built.perceptual = place(PerceptualLoss(feature_network("vgg19", pretrained=False)), run.device)
    return built


def measure(name: str, **settings: Any) -> None:
    model = registry.find(name, registry.GENERATORS | registry.TASKS)(model=name, **MODELS[name], **settings)
    model = model.changed(validate_every=model.steps // 2)
    data, run = examples(300, model.image_size), LocalRun(best_device())
    train, validation = data[: len(data) * 5 // 6], data[len(data) * 5 // 6 :]
    fit(lambda: learner(model, train, validation, run), model.changed(steps=WARM_UP), 0, LocalRun(run.device))
    trainee = learner(model, train, validation, run)  # by now cuDNN has chosen its kernels
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    weights = fit(lambda: trainee, model, 0, run).weights
    pace, (halfway, last) = (
        (time.perf_counter() - started) / model.steps,
        run.curves[trainee.validation_metric].values(),
    )
    print(
        f"{name:<10}{model.steps} steps of {model.batch} at {model.image_size} px: {1000 * pace:6.1f} ms a step with "
        f"validation, {torch.cuda.max_memory_allocated() / 1e9:4.1f} GB, {trainee.validation_metric} {halfway:.3f} "
        f"halfway and {last:.3f} at the end",
        flush=True,
    )
    if isinstance(model, Generator):
        sampling = model.sampling(generator=name)
        painter, masks = model.painter(weights, sampling, run.device), train if sampling.paints else None
        list(draw(painter, masks, range(16), 0, run.device))
        started = time.perf_counter()
        usable = len(list(draw(painter, masks, range(SAMPLES), 0, run.device)))
        print(f"{'':<10}sampling: {1000 * (time.perf_counter() - started) / SAMPLES:.1f} ms an image, {usable} usable")


if __name__ == "__main__":
    print(device_name(best_device()))
    for each in sys.argv[2:] or MODELS:
        if each != "psdm":
            measure(each)
            continue
        from benchmarks.pipelines import SD_1_5, save_pipeline

        with tempfile.TemporaryDirectory() as folder:
            save_pipeline(Path(folder), SD_1_5)
            measure(each, base=folder)
