"""The benchmarks' own arithmetic. Nothing here looks at a time."""

import pytest
import torch

from benchmarks.timing import operations
from tests.models.helpers import learner, tiny
from trainables.run import LocalRun


def test_operations_are_counted_forward_and_backward():
    layer, x = torch.nn.Linear(3, 5), torch.ones(7, 3, requires_grad=True)
    assert operations(lambda: layer(x).sum().backward()) == 3 * 2 * 7 * 3 * 5


@pytest.mark.parametrize("name", ["fcvgan", "stylegan2"])
def test_a_gans_step_is_counted_and_grows_with_its_batch(name):
    small, large = (learner(tiny(name, batch=batch), LocalRun()) for batch in (4, 8))
    assert 1.5 < operations(lambda: large.step(0)) / operations(lambda: small.step(0)) < 2.1
