"""The paper-size FCVGAN generator, with distinct patches against plain SPADE. Same weights, layout and precision."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.data import examples
from benchmarks.plain_spade import plain_generator
from benchmarks.timing import race
from trainables.batches import as_batch
from trainables.devices import best_device, device_name, mixed_precision, place
from trainables.generators.fcvgan.networks import SpadeGenerator
from trainables.generators.fcvgan.settings import Fcvgan


def main() -> None:
    device, settings = best_device(), Fcvgan(model="fcvgan")
    batch, rounds = (16, 20) if device.type == "cuda" else (4, 3)
    generator = place(SpadeGenerator(settings), device)
    masks = as_batch(examples(batch, settings.image_size), device).masks
    z = torch.randn(batch, settings.latent_size, device=device)

    def one_pass(forward: Callable[[Tensor, Tensor], Tensor], backward: bool) -> None:
        generator.zero_grad()
        with torch.set_grad_enabled(backward), mixed_precision(device):
            loss = forward(z, masks).float().square().mean()
        if backward:
            loss.backward()
        loss.item()  # waits for a GPU

    forms = {"distinct patches": partial(generator), "plain SPADE": partial(plain_generator, generator)}
    for backward, title in ((True, "forward and backward"), (False, "forward")):
        entrants = {name: partial(one_pass, forward, backward) for name, forward in forms.items()}
        race(f"FCVGAN generator, {title}, batch {batch}, {device_name(device)}", entrants, rounds, 1 + rounds // 10)


if __name__ == "__main__":
    main()
