"""A training cycle of StyleGAN2 and its sampling, against grouped convolutions. Same weights, ADA and precision.

A cycle is 16 steps, which hold four path-length phases and one of R1.
"""

from functools import partial
from typing import Any

import torch

from benchmarks.data import examples
from benchmarks.plain_stylegan import plain_block, plain_synthesis
from benchmarks.timing import race
from trainables.devices import best_device, device_name
from trainables.generators.stream import Request, randoms
from trainables.generators.stylegan.phases import R1_INTERVAL
from trainables.generators.stylegan.sampling import StyleganPainter
from trainables.generators.stylegan.settings import Stylegan2, StyleganSampling
from trainables.generators.stylegan.training import StyleganLearner
from trainables.run import LocalRun

ROUNDS = 2
ON_A_CPU = {
    "tiny, 64 px": Stylegan2(model="stylegan2", preset="tiny"),
    "narrow, 256 px": Stylegan2(model="stylegan2", preset="tiny", image_size=256, channel_base=2048, batch=4),
}
ON_A_GPU = {"paper's widths, 256 px": Stylegan2(model="stylegan2", batch=32, fid_features="none")}


def built(settings: Stylegan2, device: torch.device, plain: bool) -> StyleganLearner:
    torch.manual_seed(0)
    learner: Any = StyleganLearner(settings, examples(32, settings.image_size), LocalRun(device), {})
    learner.control.p.fill_(0.5)
    if plain:
        learner.networks.to(memory_format=torch.contiguous_format)
        for generator in (learner.generator, learner.average):
            generator.synthesis.forward = partial(plain_synthesis, generator.synthesis)
        for block in learner.discriminator.blocks:
            block.forward = partial(plain_block, block)
    return learner


def cycle(learner: StyleganLearner) -> None:
    for step in range(R1_INTERVAL):
        terms = learner.step(step)
    terms["generator"].item()  # waits for a GPU


@torch.no_grad()
def sample(learner: StyleganLearner) -> None:
    painter = StyleganPainter(learner.average, learner.conditions, StyleganSampling(generator=""))
    painter(Request(randoms(0, range(16), None))).sum().item()


def main() -> None:
    device = best_device()
    for title, settings in (ON_A_GPU if device.type == "cuda" else ON_A_CPU).items():
        learners = {"polyplab": built(settings, device, False), "grouped": built(settings, device, True)}
        for work in (cycle, sample):
            entrants = {name: partial(work, learner) for name, learner in learners.items()}
            race(
                f"StyleGAN2 {work.__name__}, {title}, batch {settings.batch}, {device_name(device)}",
                entrants,
                ROUNDS,
                trains=work is cycle,
            )


if __name__ == "__main__":
    main()
