"""Replayed CUDA graphs against the same networks called from Python."""

import gc
from copy import deepcopy

import pytest
import torch
from torch import nn

from tests.models.helpers import learner, tiny, train
from trainables import registry
from trainables.graphs import Graphed
from trainables.randomness import seed_layers
from trainables.run import LocalRun

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
GPU = torch.device("cuda")


def flat(tensors):
    return torch.cat([each.detach().double().flatten() for each in tensors])


def steps(model, replayed):
    """For each step its losses, gradients and buffers."""
    torch.manual_seed(0)
    trainee, found = learner(model, LocalRun(GPU)), []
    trainee.forward._enabled = replayed
    for optimiser in trainee.optimisers.values():
        optimiser.step = lambda: None  # or rounding would grow from step to step
    for step in range(5):
        seed_layers(0, step, 0)
        losses = flat(trainee.step(step).values())
        gradients = flat(each.grad for each in trainee.networks.parameters() if each.grad is not None)
        found.append((losses, gradients, flat(trainee.networks.buffers())))
    assert any(trainee.forward.recordings.values()) == replayed
    return found


@pytest.mark.parametrize(
    "name, changes", [*((name, {}) for name in [*registry.TASKS, "psdm"]), ("yolo", {"network": "yolo26n"})]
)
def test_replayed_steps_equal_plain_ones(name, changes):
    model = tiny(name, **changes)
    for replayed, plain in zip(steps(model, True), steps(model, False), strict=True):
        for mine, true, tolerance in zip(replayed, plain, (1e-3, 0.05, 1e-4), strict=True):
            assert (mine - true).norm() <= tolerance * true.norm()


@pytest.mark.parametrize("is_skipped", [lambda x: x.mean() > 0, lambda x: torch.rand(()) > 0.5])
def test_a_network_that_decides_on_the_host_is_not_replayed(is_skipped):
    class Skipping(nn.Linear):
        def forward(self, x):
            return super().forward(x) * (not is_skipped(x))

    network = Skipping(4, 4).to(GPU)
    graphed, plain = Graphed(network, GPU), Graphed(deepcopy(network), GPU, enabled=False)
    for seed in range(8):
        x, found = torch.full((2, 4), seed % 2 - 0.5, device=GPU), []
        for each in (graphed, plain):
            torch.manual_seed(seed)
            found.append(each(x))
        assert found[0].equal(found[1])


def test_a_finished_training_gives_its_memory_back_without_the_garbage_collector():
    model, held = tiny("unetpp", width=64), []
    gc.disable()
    try:
        for _ in range(4):
            train(model, LocalRun(GPU))
            torch.cuda.empty_cache()
            held.append(torch.cuda.memory_reserved())
    finally:
        gc.enable()
    assert held[3] <= held[1]
