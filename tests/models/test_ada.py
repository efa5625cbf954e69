import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from tests.models.helpers import SavingRun, learner, tiny, train
from trainables.generators.stylegan import ada, losses
from trainables.generators.stylegan.discriminator import Discriminator
from trainables.run import LocalRun

SIDE = 32


def changes(p, count, seed=0):
    random = np.random.default_rng(seed)
    return torch.tensor(ada.geometry(random, p, count, SIDE)), torch.tensor(ada.colour(random, p, count))


def test_at_p_zero_nothing_changes(float64):
    images = torch.randn(2, 3, SIDE, SIDE)
    torch.testing.assert_close(ada.Augmentation(SIDE)(images, *changes(0, 2)), images, atol=1e-4, rtol=0)


def test_a_warp_gives_a_known_waves_value_at_the_moved_place_also_beyond_the_border(float64):
    def wave(x, y):  # mirrored about the outer pixels, it stays itself
        return (math.tau * x / (SIDE - 1)).cos() + (math.pi * y / (SIDE - 1)).sin()

    axis, geometry = torch.arange(SIDE) - (SIDE - 1) / 2, changes(1, 16)[0]
    points = torch.stack([*torch.meshgrid(axis, axis, indexing="xy"), torch.ones(SIDE, SIDE)])
    moved = torch.einsum("nij,jhw->inhw", geometry, points)
    warped = ada.Augmentation(SIDE)(wave(*points[:2]).expand(16, 3, -1, -1), geometry, torch.eye(3, 4).expand(16, 3, 4))
    assert moved.abs().max() > SIDE
    assert (warped[:, 0] - wave(*moved)).abs().max() < 0.05


def test_the_colour_matrix_is_the_five_operations_in_order():
    class Scripted:
        def __init__(self):
            self.normals = iter([0.1, -0.5, 0.7])

        def random(self, count):
            return np.zeros(count)

        def normal(self, mean, deviation, count):
            return np.array([next(self.normals)])

        def integers(self, high, size):
            return np.ones(size)

        def uniform(self, low, high, count):
            return np.array([1.2])

    grey, pixel = np.ones(3) / math.sqrt(3), np.array([0.3, -0.2, 0.9])
    x = (pixel + 0.1) * 2**-0.5
    x = Rotation.from_rotvec(1.2 * grey).apply(x - 2 * grey * (grey @ x))
    x = grey * (grey @ x) + 2**0.7 * (x - grey * (grey @ x))
    assert ada.colour(Scripted(), 1, 1)[0] @ [*pixel, 1] == pytest.approx(x)


def test_operations_fire_as_often_as_p_says():
    geometry, colour = (each.numpy() for each in changes(0.75, 40_000))
    left_alone = np.isclose(changes(0.1, 40_000)[1], np.eye(3, 4)).all((1, 2)).mean()
    assert left_alone == pytest.approx(0.9**4 * 0.95, abs=0.01)
    assert (np.linalg.det(geometry[..., :2]) < 0).mean() == pytest.approx(0.75 / 2, abs=0.01)
    assert (np.linalg.det(colour[..., :3]) < 0).mean() == pytest.approx(0.75 / 2, abs=0.01)
    along_the_axes = np.isclose(geometry[:, 0, 0] * geometry[:, 0, 1], 0).mean()
    assert along_the_axes == pytest.approx(0.5**2, abs=0.01)  # each rotation fires half the time


def test_r1_through_the_augmentation_matches_finite_differences(float64):
    network, augment = Discriminator(tiny("stylegan2"), 2), ada.Augmentation(SIDE)
    real, drawn, conditions = torch.randn(4, 3, SIDE, SIDE), changes(1, 4), torch.eye(2).repeat(2, 1)

    def judge(images):
        return network(augment(images, *drawn), conditions)

    def slope(function, at, direction):
        ends = []
        for step in (1e-7, -1e-7):
            at.data += step * direction
            ends.append(function().item())
            at.data -= step * direction
        return (ends[0] - ends[1]) / 2e-7

    (gradient,) = torch.autograd.grad(judge(real.requires_grad_()).sum(), real)
    (penalty := losses.r1(judge, real)).backward()
    assert slope(lambda: judge(real).sum(), real, gradient) == pytest.approx(2 * 4 * penalty.item(), rel=1e-4)
    for weight in (network.from_rgb.weight, network.blocks[0].skip.weight, network.blocks[1].second.weight):
        direction = torch.randn_like(weight)
        expected = (weight.grad * direction).sum().item()
        assert slope(lambda: losses.r1(judge, real), weight, direction) == pytest.approx(expected, rel=1e-4)


def test_p_moves_by_the_worked_step_and_stays_between_zero_and_its_cap():
    control = ada.Control(16, 500_000)
    for sign, p in ((0.5, 0), (0.7, 0.000128), (1, 0.000256), (0, 0.000128)):
        control.update(sign)
        assert control.p.item() == pytest.approx(p)
    trainee = learner(tiny("stylegan2", steps=400), LocalRun())
    for update in range(30):
        assert bool(trainee.warnings()) == (update >= 15)
        trainee.control.update(1)
    assert trainee.control.p == 0.85


def test_a_resume_keeps_p_and_a_capped_p_is_logged_and_reported(monkeypatch):
    monkeypatch.setattr(ada.Control, "TARGET", -2)  # so that p always rises, by a half
    model = tiny("stylegan2", steps=9, validate_every=9, ada_images=32)
    unbroken = train(model, first := SavingRun())
    assert list(first.curves["ada_p"].values()) == pytest.approx([0] * 3 + [0.5] * 4 + [0.85] * 2)
    assert "stayed at its cap" in unbroken.facts["warnings"][0]
    assert train(model, second := SavingRun(resume_from=first.checkpoints[5])) == unbroken
    assert second.checkpoints == first.checkpoints[6:]
