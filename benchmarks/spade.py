"""FCVGAN's whole step, and sampling, against plain SPADE. Same networks, losses, memory layout and precision.

Both go without the perceptual loss, which costs them the same.
"""

from typing import Any

import torch

from benchmarks.data import examples
from benchmarks.plain_spade import PlainFcvgan
from benchmarks.timing import race
from trainables.batches import as_batch
from trainables.devices import best_device, device_name, mixed_precision
from trainables.generators.fcvgan.settings import Fcvgan, FcvganSampling
from trainables.generators.fcvgan.training import FcvganLearner
from trainables.generators.stream import Request, randoms
from trainables.run import LocalRun
from trainables.weights import serialise

ROUNDS = 3
ON_A_CPU: dict[str, Any] = {"tiny": {"preset": "tiny"}, "the paper's size": {"batch": 2}}
ON_A_GPU: dict[str, Any] = {"the paper's size": {}}


def compare(title: str, settings: Fcvgan, device: torch.device) -> None:
    data = examples(settings.batch, settings.image_size)
    (images, masks), turns = as_batch(data, device), range(10 if device.type == "cuda" or settings.preset else 1)
    ours, plain = FcvganLearner(settings, data, data, LocalRun(device)), PlainFcvgan(settings, device)
    title = f"{title}, batch {settings.batch}, {device_name(device)}"
    steps: dict[str, Any] = {
        "polyplab": lambda: [ours.step(step) for step in turns][-1]["reconstruction"].item(),
        "plain SPADE": lambda: [plain.step(images * 2 - 1, masks) for _ in turns][-1]["kl"].item(),
    }
    race(f"{len(turns)} FCVGAN steps, {title}", steps, ROUNDS, trains=True)

    painter = settings.painter(serialise(ours.product.state_dict()), FcvganSampling(generator=""), device)

    @torch.no_grad()
    def paint() -> None:
        with mixed_precision(device):
            for _ in turns:
                painter(Request(randoms(0, range(len(data)), None), data)).sum().item()

    race(
        f"{len(turns)} batches of FCVGAN's samples, {title}",
        {"polyplab": paint, "plain SPADE": lambda: [plain.paint(masks).sum().item() for _ in turns]},
        ROUNDS,
    )


def main() -> None:
    for title, size in (ON_A_GPU if best_device().type == "cuda" else ON_A_CPU).items():
        compare(title, Fcvgan(model="fcvgan", perceptual="none", **size), best_device())


if __name__ == "__main__":
    main()
