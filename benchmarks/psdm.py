"""PSDM against stock diffusers code on the same weights: training that encodes every batch, and DDIM sampling.

Training is at Stable Diffusion 1.5's size, with random weights, which cost what the real ones do. It needs 20 GB.
Sampling needs a model that has learnt something, so it uses the small one of benchmarks/prompts.py.
"""

import tempfile
from collections import ChainMap
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks import prompts
from benchmarks.pipelines import SD_1_5, networks, save_pipeline
from benchmarks.timing import operations, race
from trainables.batches import as_batch
from trainables.devices import best_device, device_name
from trainables.examples import Examples
from trainables.features import Features
from trainables.generators.psdm.autoencoder import Autoencoder
from trainables.generators.psdm.denoiser import Condition, Prompt
from trainables.generators.psdm.layouts import one_hot
from trainables.generators.psdm.sampling import PsdmPainter, guided, mixing_weights
from trainables.generators.psdm.settings import Psdm, PsdmSampling
from trainables.generators.psdm.training import PsdmLearner
from trainables.generators.stream import Painter, Request, draw
from trainables.metrics.distributions import kid
from trainables.run import LocalRun

SAMPLES = 48


def training(batch: int, side: int) -> None:
    device = best_device()
    data = prompts.frames(2 * batch, 0, side)[:batch]
    with tempfile.TemporaryDirectory() as folder:
        save_pipeline(Path(folder), SD_1_5)
        model = Psdm(model="psdm", base=folder, image_size=side, batch=batch, language_model="none")
        prepared = dict(ChainMap(*(each.prepare(data, data[:0], device) for each in model.preparations().values())))
        learner, vae = PsdmLearner(model, data, data[:0], LocalRun(device), prepared), Autoencoder(folder, None, device)
    denoiser, optimiser = learner.denoiser, learner.optimisers["adamw"]

    def stock() -> None:
        assert data.masks is not None
        mean, deviation = vae.encode(as_batch(data, device).images)
        clean, noise = mean + deviation * torch.randn_like(mean), torch.randn_like(mean)
        times = torch.randint(1000, [batch], device=device)
        condition = Condition(
            denoiser.text.embedded(["polyp"] * batch), one_hot(list(data.masks), denoiser.side, device)
        )
        loss = F.mse_loss(denoiser(denoiser.schedule.add_noise(clean, noise, times), times, condition), noise)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(denoiser.parameters(), 1)
        optimiser.step()
        loss.item()

    entrants = {"polyplab": lambda: learner.step(0)["loss"].item(), "stock loop": stock}
    rounds, warm_up = (9, 3) if device.type == "cuda" else (2, 1)
    race(f"A step of {batch} at {side} px, {device_name(device)}", entrants, rounds, warm_up, trains=True)


def bound() -> None:
    """The most that encoding each image only once can gain at the paper's 256 px, by counting arithmetic."""
    with torch.device("meta"):
        unet, vae = networks(SD_1_5)
        text, image = torch.empty(1, 77, 768), torch.empty(1, 3, 256, 256)
        learning = operations(lambda: unet(torch.empty(1, 4, 32, 32), 1, text).sample.sum().backward())
        encoding = operations(lambda: vae.encoder(image))
    print(f"{learning / 1e9:.0f} GFLOP to learn, {encoding / 1e9:.0f} to encode: {1 + encoding / learning:.2f}×")


def a_pass_for_each_prompt(painter: PsdmPainter, request: Request) -> Tensor:
    latents, kinds, solver = painter.noise(request), painter.sampling.prompts, painter.solver()
    branches = [[Prompt()] * len(latents), *(painter.prompts(kind, request) for kind in kinds)]
    conditions = list(map(painter.denoiser.condition, branches))
    for time in solver.timesteps:
        unconditional, *prompted = (painter.denoiser(latents, time.to(latents.device), each) for each in conditions)
        mixture = guided(unconditional, prompted, mixing_weights(kinds, time.item() / 1000), painter.guidance)
        latents = solver.step(mixture, time, latents).prev_sample
    return painter.autoencoder.decode(latents)


def sampling(model: Psdm, weights: bytes) -> None:
    device, real, drawn = best_device(), prompts.frames(512, 3), {}

    def painter(**settings: Any) -> PsdmPainter:
        return PsdmPainter(model, weights, PsdmSampling(generator="", prompts=("mask", "text"), **settings), device)

    def paint(name: str, painter: Painter) -> None:
        drawn[name] = np.stack([each.image for each in draw(painter, real, range(SAMPLES), 0, device)])

    painters: dict[str, Painter] = {
        "polyplab": painter(),
        "DDIM, 20 steps": partial(a_pass_for_each_prompt, painter(solver="ddim", solver_steps=20)),
        "DDIM, 200 steps": partial(a_pass_for_each_prompt, painter(solver="ddim")),
    }
    entrants = {name: partial(paint, name, each) for name, each in painters.items()}
    race(
        f"{SAMPLES} samples under a mask and a text, {device_name(device)}",
        entrants,
        rounds=1,
        warm_up=int(device.type == "cuda"),
    )
    features = Features("inception_v3.tv_in1k", "features", device)
    truth = features.of(real[SAMPLES : 4 * SAMPLES]).cpu().numpy()
    for name, images in drawn.items():
        print(f"  {name:<16}KID {kid(truth, features.of(Examples(images)).cpu().numpy()):.4f}")


if __name__ == "__main__":
    bound()
    for size in [(16, 256)] if best_device().type == "cuda" else [(4, 128), (3, 256)]:
        training(*size)
    sampling(*prompts.trained())
