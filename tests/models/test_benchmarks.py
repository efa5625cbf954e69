"""The benchmarks' own arithmetic. Nothing here looks at a time."""

import pytest
import torch

from benchmarks import stylegan
from benchmarks.timing import operations
from tests.models.helpers import learner, tiny
from trainables.generators.stylegan import layers
from trainables.run import LocalRun


def test_operations_are_counted_forward_and_backward():
    layer, x = torch.nn.Linear(3, 5), torch.ones(7, 3, requires_grad=True)
    assert operations(lambda: layer(x).sum().backward()) == 3 * 2 * 7 * 3 * 5


@pytest.mark.parametrize("name", ["fcvgan", "stylegan2"])
def test_a_gans_step_is_counted_and_grows_with_its_batch(name):
    small, large = (learner(tiny(name, batch=batch), LocalRun()) for batch in (4, 8))
    assert 1.5 < operations(lambda: large.step(0)) / operations(lambda: small.step(0)) < 2.1


def test_stylegans_peer_has_the_same_losses_in_a_gpus_precision(monkeypatch):
    monkeypatch.setattr("sys.argv", [])  # a benchmark reads its folder of images there
    monkeypatch.setattr(layers, "has_fast_bfloat16", lambda _: True)
    model, cpu = tiny("stylegan2", learning_rate=1e-9, discriminator_learning_rate=1e-9), torch.device("cpu")
    ours, plain = (stylegan.built(model, cpu, plain).step(0) for plain in (False, True))
    for name in ("generator", "discriminator", "path_length", "r1"):
        assert plain[name].item() == pytest.approx(ours[name].item(), rel=0.05)
