"""Each model for some hundred steps at its paper's size. For a GPU; it needs neither Ray nor MLflow."""

import time
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.data import examples
from trainables.devices import best_device, device_name, place
from trainables.generators.fcvgan.perceptual import PerceptualLoss, feature_network
from trainables.generators.fcvgan.settings import Fcvgan, FcvganSampling
from trainables.generators.fcvgan.training import FcvganLearner
from trainables.generators.stream import draw
from trainables.learner import Learner
from trainables.loop import Trained, fit
from trainables.run import LocalRun
from trainables.settings import Model
from trainables.tasks.segmentation.settings import Smp, UnetPlusPlus

STEPS, WARM_UP, SAMPLES = 400, 10, 256


def train(name: str, model: Model, build: Callable[[LocalRun], Learner]) -> Trained:
    run = LocalRun(best_device())
    fit(lambda: build(run), model.changed(steps=WARM_UP), 0, run)  # cuDNN chooses its kernels here
    run = LocalRun(run.device)
    learner = build(run)
    torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    trained = fit(lambda: learner, model, 0, run)
    pace, curve = (time.perf_counter() - started) / model.steps, list(run.curves[learner.validation_metric].values())
    print(
        f"{name:<16}{1000 * pace:6.1f} ms a step with validation, {torch.cuda.max_memory_allocated() / 1e9:4.1f} GB, "
        f"{learner.validation_metric} {curve[0]:.3f} to {curve[-1]:.3f}",
        flush=True,
    )
    return trained


def main() -> None:
    device, data = best_device(), examples(300, 256)
    training, validation = data[: len(data) * 5 // 6], data[len(data) * 5 // 6 :]
    print(f"{STEPS} steps of 16 on {len(training)} images at 256 px, {device_name(device)}")
    gan = Fcvgan(model="fcvgan", steps=STEPS, perceptual="none")

    def gan_learner(run: LocalRun) -> Learner:
        learner = FcvganLearner(gan, training, validation, run)
        # Random VGG19 weights cost what the real ones do, and need no download.
        learner.perceptual = place(PerceptualLoss(feature_network("vgg19", pretrained=False)), device)
        return learner

    painter = gan.painter(train("fcvgan", gan, gan_learner).weights, FcvganSampling(generator="gan"), device)
    list(draw(painter, training, range(32), 0, device))
    started = time.perf_counter()
    usable = len(list(draw(painter, training, range(SAMPLES), 0, device)))
    print(
        f"{'fcvgan sampling':<16}{1000 * (time.perf_counter() - started) / SAMPLES:6.1f} ms an image, {usable} usable"
    )

    tasks = {
        "unetpp": UnetPlusPlus(model="unetpp", steps=STEPS),
        "smp": Smp(model="smp", steps=STEPS, pretrained=False),
    }
    for name, task in tasks.items():
        train(name, task, partial(task.learner, [training], validation, 0))


if __name__ == "__main__":
    main()
