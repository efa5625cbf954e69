"""What can differ on a GPU: kernels, precision, and data that stays on the device."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

from benchmarks.plain_spade import plain_spade
from tests.models.helpers import (
    MODELS,
    SEGMENTERS,
    TRAIN,
    VALIDATION,
    SavingRun,
    examples,
    learner,
    samples,
    tiny,
    train,
)
from trainables import batches, registry
from trainables.devices import mixed_precision
from trainables.distributed import _Normalise
from trainables.generators.fcvgan.spade import Spade, distinct_patches
from trainables.run import LocalRun

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
CPU, GPU = torch.device("cpu"), torch.device("cuda")


def error(value, truth):
    return ((value.double() - truth).norm() / truth.norm()).item()


def test_distinct_patches_in_mixed_precision_stay_close_to_plain_float64():
    torch.manual_seed(0)
    layer, masks = Spade(64, 128).to(GPU), batches.as_batch(TRAIN, GPU).masks.repeat(1, 1, 8, 8)
    x = torch.randn(len(masks), 64, 256, 256, device=GPU)
    with mixed_precision(GPU):
        fast = layer(F.batch_norm(x, None, None, training=True).bfloat16(), distinct_patches(masks))
    fast_gradients = torch.autograd.grad(fast.float().square().mean(), list(layer.parameters()))
    plain = plain_spade(layer.double(), x.double(), masks.double())
    assert error(fast, plain) < 0.01
    for mine, true in zip(
        fast_gradients, torch.autograd.grad(plain.square().mean(), list(layer.parameters())), strict=True
    ):
        assert error(mine, true) < 0.02


def test_the_workers_batch_norm_equals_torchs_in_bfloat16():
    x = (3 + torch.randn(8, 16, 32, 32, device=GPU)).bfloat16().requires_grad_()
    weights, exact = torch.randn_like(x), x.detach().double().requires_grad_()
    (_Normalise.apply(x, *torch.batch_norm_update_stats(x.detach(), None, None, 0.0), 1e-5) * weights).sum().backward()
    (F.batch_norm(exact, None, None, training=True) * weights).sum().backward()
    assert error(x.grad, exact.grad) < 0.01


@pytest.mark.parametrize("share", [0, 0.1])
def test_batches_equal_the_cpus_whether_or_not_the_data_fits(share, monkeypatch):
    monkeypatch.setattr(batches, "GPU_SHARE_FOR_DATA", share)
    parts = ["flips", "rotation", "scale", "colour"]
    here, there = (batches.Batches([TRAIN, VALIDATION], 8, parts, 0, LocalRun(d)).at(3)[0] for d in (CPU, GPU))
    torch.testing.assert_close(there.images.cpu(), here.images, atol=1e-4, rtol=0)
    assert (there.masks.cpu() != here.masks).float().mean() < 1e-3


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("first_device", [CPU, GPU])
def test_a_checkpoint_from_either_device_resumes_on_a_gpu(name, first_device):
    model = tiny(name, checkpoint="last")
    unbroken = train(model, first := SavingRun(first_device))
    resumed = train(model, second := SavingRun(GPU, resume_from=first.checkpoints[3]))
    weights = [safetensors.torch.load(each.weights) for each in (resumed, unbroken)]
    flat = [torch.cat([each[key].flatten().double() for key in sorted(each)]) for each in weights]
    assert len(second.checkpoints) == 2
    assert error(*flat) < 0.05


@pytest.mark.parametrize("name", registry.GENERATORS)
def test_samples_are_close_to_the_cpus(name):
    model = tiny(name, steps=30)
    weights = train(model, LocalRun(GPU)).weights
    here, there = (np.stack([s.image for s in samples(model, weights, range(16), device)]) for device in (CPU, GPU))
    assert np.abs(here.astype(int) - there).mean() < 2


@pytest.mark.parametrize("name", SEGMENTERS)
def test_predictions_are_close_to_the_cpus(name):
    model = tiny(name, steps=60)
    weights = train(model, LocalRun(GPU)).weights
    here, there = (np.stack(list(model.predict(weights, VALIDATION, device))) for device in (CPU, GPU))
    assert np.abs(here - there).mean() < 0.02


def test_a_detector_learns_with_loader_workers_and_detects_as_on_the_cpu():
    model = tiny("yolo", image_size=64, steps=240, batch=16, validate_every=120, cpus=3, augment="flips")
    trained = train(model, LocalRun(GPU), data=examples(96, 64), validation=(held := examples(16, 64, seed=1)))
    here, there = ([each.scores[:1] for each in model.predict(trained.weights, held, d)] for d in (CPU, GPU))
    assert np.concatenate(there) == pytest.approx(np.concatenate(here), abs=0.02)
    assert trained.facts["best_val_map50"] > 0.2


@pytest.mark.parametrize("name", ["stylegan2", "stylegan3"])
def test_stylegans_losses_in_bfloat16_are_close_to_the_cpus(name):
    """The first step's, in which the noise that differs between devices still has a strength of 0."""
    model, terms = tiny(name, condition="centroid", guidance=1, guidance_after=0, learning_rate=1e-9), []
    for device in (CPU, GPU):
        torch.manual_seed(0)
        trainee = learner(model.changed(discriminator_learning_rate=1e-9), LocalRun(device))
        trainee.control.p.fill_(0.5)
        step = trainee.step(0)
        terms.append({key: step[key].item() for key in ("generator", "discriminator", "guidance", "r1")})
    assert terms[1] == pytest.approx(terms[0], rel=0.1)
