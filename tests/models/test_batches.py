import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.models.helpers import TRAIN
from trainables.augment import flip, warp
from trainables.batches import Batches
from trainables.examples import Examples
from trainables.run import LocalRun


def numbered(numbers):
    images = np.array(numbers, np.uint8)[:, None, None, None] * np.ones((1, 4, 4, 3), np.uint8)
    return Examples(images, np.zeros(images.shape[:3], np.uint8))


@given(st.integers(1, 20), st.integers(1, 20), st.integers(2, 7), st.integers(0, 99))
def test_every_image_of_the_union_is_drawn_equally_often(real, added, size, seed):
    batches = Batches([numbered(range(real)), numbered(range(real, real + added))], size, (), seed, LocalRun())
    seen = torch.cat([batches.at(step)[0].images[:, 0, 0, 0] for step in range(real + added)])
    assert (seen * 255).round().long().bincount().tolist() == [size] * (real + added)


@pytest.mark.parametrize("parts", [["flips"], ["rotation"], ["scale"], ["flips", "rotation", "scale"]])
def test_geometry_moves_image_and_mask_together(parts):
    painted = Examples(TRAIN.masks[..., None].repeat(3, 3) * 255, TRAIN.masks)
    (images, masks), _ = Batches([painted], 16, parts, 0, LocalRun()).at(0)
    assert torch.equal(images[:, :1].round(), masks)
    assert not torch.equal(masks, Batches([painted], 16, (), 0, LocalRun()).at(0)[0].masks)


def test_colour_changes_images_and_leaves_masks():
    plain, coloured = (Batches([TRAIN], 8, parts, 0, LocalRun()).at(0)[0] for parts in ((), ["colour"]))
    assert torch.equal(plain.masks, coloured.masks)
    assert 0.005 < (plain.images - coloured.images).abs().mean() < 0.2


def test_flips_are_the_eight_symmetries_of_the_square():
    square, coins = np.arange(4).reshape(2, 2), torch.cartesian_prod(*[torch.tensor([False, True])] * 3)
    flipped = flip(torch.tensor(square).expand(8, 1, 2, 2), coins)
    expected = {tuple(np.rot90(each, turns).flat) for each in (square, square.T) for turns in range(4)}
    assert {tuple(each.flatten().tolist()) for each in flipped} == expected


def test_a_warp_by_a_right_angle_is_a_quarter_turn():
    pixels = torch.rand(1, 4, 8, 8).round()
    turned = warp(pixels, torch.tensor([torch.pi / 2]), torch.ones(1), torch.zeros(1, 2))
    torch.testing.assert_close(turned, pixels.rot90(1, (2, 3)))
