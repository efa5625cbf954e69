"""A step must not wait for a GPU, or the GPU then waits for Python. torch's `meta` device stands in for one."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models.helpers import MODELS, learner, tiny
from trainables import registry
from trainables.randomness import Draws
from trainables.run import LocalRun

META = torch.device("meta")
MAY_WAIT = {"fcvgan", "yolo"}
"""The sizes of SPADE's tables, and Ultralytics' assignment of boxes, depend on values."""


class Copies(TorchDispatchMode):
    """Those that block. To read a value of a `meta` tensor is an error anyway."""

    def __init__(self):
        super().__init__()
        self.blocking = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options, (first, *rest) = options or {}, arguments or [None]
        if operation is torch.ops.aten._to_copy.default and first.is_cpu and options.get("device") == META:
            self.blocking += [] if options.get("non_blocking") else [first.shape]
        if operation in (torch.ops.aten.index.Tensor, torch.ops.aten.index_put_.default) and first.is_meta:
            self.blocking += [each.shape for each in rest[0] if each is not None and each.is_cpu]
        return operation(*arguments, **options)


def test_copies_that_block_are_noticed():
    values = torch.empty(5, device=META)
    with Copies() as copies:
        torch.zeros(2).to(META), torch.zeros(3).to(META, non_blocking=True), values[torch.arange(4)]
    assert copies.blocking == [(2,), (4,)]


@pytest.mark.parametrize("name", sorted(MODELS.keys() - MAY_WAIT))
def test_a_step_does_not_wait_for_the_device(name, monkeypatch):
    model = tiny(name, **{"augment": "classical"} if name in registry.TASKS else {})
    training = learner(model, LocalRun(META))
    # These three do not know `meta`.
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(Draws, "noise", lambda _, count: torch.empty(model.batch, count, device=META))
    for optimiser in training.optimisers.values():
        monkeypatch.setattr(optimiser, "step", lambda: None)
    training.step(0)  # it may move constants
    with Copies() as copies:
        for step in (0, 1):
            training.step(step)
    assert not copies.blocking
