"""Compiled passes against plain ones. A CPU checks the traced graphs, and a GPU the kernels that are made from them."""

from functools import partial

import pytest
import torch

from tests.models.helpers import learner, tiny
from trainables import fusing, registry
from trainables.run import LocalRun

NEEDS_A_GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
COMPILE = torch.compile


def steps(model, device):
    """For each step its losses, and the gradients of each update."""
    torch.manual_seed(0)
    trainee, found = learner(model, LocalRun(device)), []

    def note(optimiser):  # in place of the update, or rounding would grow from step to step
        weights = optimiser.param_groups[0]["params"]
        found.append(torch.cat([each.grad.flatten() for each in weights if each.grad is not None]))

    for optimiser in trainee.optimisers.values():
        optimiser.step = partial(note, optimiser)
    for step in range(4):
        found.append(torch.stack([*trainee.step(step).values()]).detach())
    return found


@pytest.mark.parametrize("name", ["fcvgan", "stylegan2", "stylegan3"])
@pytest.mark.parametrize("device, tolerance", [("cpu", 1e-3), pytest.param("cuda", 0.15, marks=NEEDS_A_GPU)])
def test_fused_steps_equal_plain_ones_and_compile_once(name, device, tolerance, monkeypatch):
    model, device = tiny(name), torch.device(device)
    plain, counts = steps(model, device), torch._dynamo.utils.counters
    monkeypatch.setattr(fusing, "LEAST_PIXELS", 0)
    monkeypatch.setattr(fusing, "has_fast_bfloat16", lambda _: True)
    monkeypatch.setenv("CC", "sh") if device.type == "cpu" else None
    options = {"backend": "eager", "mode": None} if device.type == "cpu" else {}
    monkeypatch.setattr(torch, "compile", lambda f, **given: COMPILE(f, fullgraph=True, **given | options))
    torch.compiler.reset()
    counts.clear()
    for mine, true in zip(steps(model, device), plain, strict=True):
        assert (mine - true).norm() <= tolerance * true.norm()
    assert counts["stats"]["unique_graphs"] == (3 if name == "fcvgan" else 4)


@pytest.mark.parametrize("name", ["fcvgan", "stylegan2", "stylegan3"])
def test_only_a_long_training_on_a_gpu_with_a_c_compiler_is_fused(name, monkeypatch):
    paper, cpu, gpu = registry.find(name, registry.GENERATORS)(model=name), torch.device("cpu"), torch.device("cuda")
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
    monkeypatch.setenv("CC", "sh")
    assert fusing.is_worth_fusing(paper, gpu)
    assert not fusing.is_worth_fusing(paper, cpu)
    assert not fusing.is_worth_fusing(paper.changed(steps=100), gpu)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert not fusing.is_worth_fusing(paper, gpu)
