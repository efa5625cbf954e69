"""StyleGAN's networks and numbers, against published figures and a plain version."""

import math

import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_stylegan import plain_block, plain_synthesis
from tests.models.helpers import learner, tiny
from trainables.generators.stylegan import losses
from trainables.generators.stylegan.discriminator import Block, Discriminator, with_deviation
from trainables.generators.stylegan.filters import resampler
from trainables.generators.stylegan.generator import Generator
from trainables.generators.stylegan.layers import Style
from trainables.generators.stylegan.settings import Stylegan2, Stylegan3
from trainables.generators.stylegan.synthesis2 import Synthesis2
from trainables.generators.stylegan.synthesis3 import Synthesis3, signals
from trainables.generators.stylegan.training import averaging_decay
from trainables.run import LocalRun


def shaken(network):
    """In float64, with no parameter left at 0."""
    for parameter in network.double().parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    return network


@pytest.mark.parametrize(
    ("kind", "settings", "condition", "sizes"),
    [
        (Stylegan2, {"image_size": 512, "mapping_layers": 2}, 0, [28_700_647, 28_982_849]),
        (Stylegan2, {"image_size": 512}, 0, [30_276_583, 28_982_849]),
        (Stylegan2, {"image_size": 256, "mapping_layers": 2}, 0, [23_191_522, 24_001_089]),
        (Stylegan2, {"image_size": 256}, 0, [24_767_458, 24_001_089]),
        (Stylegan2, {"image_size": 512}, 3, [30_540_775, 31_348_288]),
        (Stylegan2, {"image_size": 512, "mapping_layers": 2}, 768, [29_356_519, 31_739_968]),
        (Stylegan2, {"image_size": 512, "mapping_layers": 2, "style_split": True}, 768, [38_549_479, 31_739_968]),
        (Stylegan3, {"image_size": 512}, 0, [24_873_519, 28_982_849]),
        (Stylegan3, {"image_size": 256}, 0, [23_320_443, 24_001_089]),
    ],
)
def test_parameter_counts_are_nvidias(kind, settings, condition, sizes):
    with torch.device("meta"):
        networks = [each(kind(model="x", **settings), condition) for each in (Generator, Discriminator)]
    assert [sum(parameter.numel() for parameter in each.parameters()) for each in networks] == sizes


def test_worked_layouts():
    with torch.device("meta"):
        assert [Synthesis2(Stylegan2(model="x", image_size=side)).slots for side in (256, 512)] == [14, 16]
    plan = signals(Stylegan3(model="x", image_size=512))
    assert [each.size for each in plan] == [36, 36, 52, 52, 84, 84, 148, 148, 276, 276, 532, 532, 532, 512]
    assert [each.width for each in plan] == [512] * 7 + [483, 323, 215, 144, 96, 64, 64]
    assert [Style(4, 1, split)(torch.zeros(1, 4)).item() for split in (False, True)] == [1, 2]


def test_worked_rates_and_losses():
    groups = [each.param_groups[0] for each in learner(tiny("stylegan2"), LocalRun()).optimisers.values()]
    assert [n for each in groups for n in (each["lr"], each["betas"][1])] == pytest.approx(
        [0.002, 0.991992, 0.00235294, 0.990585], abs=1e-6
    )
    gammas = [Stylegan2(model="x", batch=16, r1=None, image_size=side).r1_weight for side in (256, 512)]
    assert gammas == pytest.approx([0.8192, 3.2768])
    assert averaging_decay(16, 10**7) == pytest.approx(0.997784, abs=1e-6)
    zero, kinds = torch.zeros(4), ("logistic", "hinge")
    assert [losses.of_discriminator(kind, zero, zero) for kind in kinds] == pytest.approx([2 * math.log(2), 2])
    assert [losses.of_generator(kind, zero) for kind in kinds] == pytest.approx([math.log(2), 0])
    sure = torch.full([4], 20.0)
    assert [losses.of_discriminator(kind, sure, -sure) for kind in kinds] == pytest.approx([0, 0], abs=1e-6)
    assert [losses.of_generator(kind, -sure) for kind in kinds] == pytest.approx([20, 20])


def test_the_path_length_of_a_map_that_repeats_w_is_worked_out():
    ws, direction = torch.ones(1, 2, 3, requires_grad=True), torch.ones(1, 12)
    length = losses.path_lengths(lambda at: at[:, 0, :, None, None].expand(-1, -1, 2, 2), ws, direction)
    assert length.item() == pytest.approx(math.sqrt((3 * (4 / 2) ** 2 + 0) / 2))


def second_derivatives(function, at, network):
    (gradient,) = torch.autograd.grad((output := function(at)).sin().sum(), at, create_graph=True)
    return output, gradient, torch.autograd.grad(gradient.square().sum(), [*network.parameters()])


def test_the_synthesis_equals_grouped_convolutions_to_the_second_derivative(float64):
    network = shaken(Synthesis2(tiny("stylegan2", style_split=True)))
    ws, noise = torch.randn(3, network.slots, 16, requires_grad=True), torch.randn(3, sum(network.noise_sizes))
    forms = (lambda at: network(at, noise), lambda at: plain_synthesis(network, at, noise))
    torch.testing.assert_close(*(second_derivatives(form, ws, network) for form in forms))


def test_a_discriminator_block_equals_the_plain_one_to_the_second_derivative(float64):
    block, x = shaken(Block(4, 6)), torch.randn(2, 4, 16, 16, requires_grad=True)
    torch.testing.assert_close(
        *(second_derivatives(form, x, block) for form in (block, lambda at: plain_block(block, at)))
    )


def test_the_deviation_is_that_of_each_group_of_neighbours():
    x = torch.tensor([1.0, 3, 5, 5]).view(4, 1, 1, 1)
    assert with_deviation(x, 2)[:, 1].flatten().tolist() == pytest.approx([1, 1, 0, 0], abs=2e-4)


@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 12))
def test_a_resampling_matrix_equals_scipys_upfirdn(up, down, length):
    random = np.random.default_rng(length)
    signal, taps = random.normal(size=9), random.normal(size=length)
    matrix = resampler(9, taps, up, down, (length - 1, length - up))
    assert matrix.numpy() @ signal == pytest.approx(up * scipy.signal.upfirdn(taps, signal, up, down), abs=1e-4)


def test_stylegan3_moves_its_whole_image_with_its_waves():
    """The point of StyleGAN3: no detail sticks to the grid of any layer."""
    torch.manual_seed(0)
    network, ws, images = Synthesis3(tiny("stylegan3", max_width=8)), torch.randn(1, 1, 16).expand(1, 16, 16), []
    with torch.no_grad():
        for pixels in (0.5, 3.5):
            network.waves.pose.bias[2] = pixels / 32
            images.append(network(ws, None))
    error = (images[0][..., 6:-6, 6:-9] - images[1][..., 6:-6, 9:-6]).std()
    assert error < 0.05 * (images[0] - images[1]).std()
