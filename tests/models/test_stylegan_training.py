"""What StyleGAN's settings do, on drawn frames in two plainly different colours."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import scipy.linalg
import torch
from sklearn.metrics.pairwise import polynomial_kernel

from tests.models.helpers import CPU, coloured, learner, samples, tiny, train
from trainables.errors import ModelError
from trainables.generators.stream import Request, as_pixels, randoms
from trainables.generators.stylegan import losses
from trainables.generators.stylegan.guidance import GUIDE, Guide, fit_guide
from trainables.generators.stylegan.monitor import ACROSS, OWN_STREAM
from trainables.metrics.distributions import fid, kid
from trainables.run import LocalRun
from trainables.weights import serialise

COLOURED = coloured()
IS_BLUE = COLOURED.labels == "blue"
MODEL = tiny("stylegan2", steps=300, batch=8, validate_every=60, fid_samples=64, ada=False)


@pytest.fixture(scope="module")
def trained():
    return train(MODEL, run := LocalRun(), data=COLOURED), run


def drawn(trained, label, **sampling):
    return np.stack([each.image for each in samples(MODEL, trained[0].weights, range(32), label=label, **sampling)])


def redness(images):
    return (images[..., 0] - images[..., 2].astype(float)).mean((1, 2))


def test_samples_show_the_class_that_was_asked_for(trained):
    assert (redness(drawn(trained, "red")) > 0).mean() > 0.8
    assert (redness(drawn(trained, "blue")) < 0).mean() > 0.8


def test_fid_falls_and_picks_the_checkpoint_and_each_has_kid_and_a_grid(trained):
    result, run = trained
    curve = run.curves["fid"]
    assert result.facts["kept_step"] == min(curve, key=curve.get)
    assert result.facts["best_fid"] < curve[60]
    assert list(curve) == list(run.curves["kid"]) == list(run.pictures) == [60, 120, 180, 240, 300]


def test_truncation_trades_variety_and_keeps_the_class(trained):
    spreads = [drawn(trained, "blue", truncation=psi).std(0).mean() for psi in (0, 0.5, 1)]
    assert spreads == sorted(set(spreads))
    assert (redness(drawn(trained, "blue", truncation=0)) < -20).all()


def test_interpolation_and_the_strip_lead_towards_the_other_class(trained):
    mixed = redness(drawn(trained, "blue", interpolation=1, towards="red"))
    assert mixed.min() < -20 < 20 < mixed.max()
    painter = MODEL.painter(trained[0].weights, MODEL.sampling(generator="g", towards="red"), CPU)
    with torch.no_grad():
        strip = redness(painter.strip(randoms(0, range(1), "blue")[0], "blue", 5).permute(0, 2, 3, 1).numpy())
    assert list(strip) == sorted(strip)
    assert strip[0] < 0 < strip[-1]


@pytest.mark.parametrize("condition", ["label", "none", "centroid"])
def test_a_generator_starts_from_another_whatever_its_condition(trained, condition):
    trainee = learner(MODEL.changed(condition=condition), LocalRun(), data=COLOURED)
    trainee.start_from(trained[0].weights)
    earlier, now = safetensors.torch.load(trained[0].weights), trainee.networks.state_dict()
    assert torch.equal(now["generator.synthesis.constant"], earlier["average.synthesis.constant"])
    assert torch.equal(now["discriminator.from_rgb.weight"], earlier["discriminator.from_rgb.weight"])
    assert trainee.step(0)["generator"].isfinite()


def test_a_generator_that_gains_a_condition_keeps_what_each_z_meant():
    earlier, later = (learner(tiny("stylegan2", condition=each), LocalRun()) for each in ("none", "label"))
    later.start_from(serialise(earlier.product.state_dict()))
    z, conditions = torch.randn(8, 16), torch.eye(2).repeat(4, 1)
    before, after = (each.generator.mapping(z, conditions) for each in (earlier, later))
    assert 0 < (after - before).norm() < 0.2 * before.norm()


def test_one_loss_that_is_not_finite_does_not_end_a_training_but_a_lasting_one_does(monkeypatch):
    model, calls, sound = tiny("stylegan2", steps=200, validate_every=200), itertools.count(), losses.of_generator
    monkeypatch.setattr(losses, "of_generator", lambda *given: sound(*given) * (1 if 0 < next(calls) < 5 else np.nan))
    with pytest.raises(ModelError, match="diverged by step 8"):
        train(model)


@pytest.mark.parametrize(
    "change",
    [
        *({"loss": "hinge"}, {"guidance": 8}, {"style_split": True}, {"oversample": True}, {"ada": False}),
        *({"condition": "cluster"}, {"path_length": 0}, {"r1": 0}, {"style_mixing": 0}),
    ],
    ids=str,
)
def test_each_setting_changes_the_training_on_its_own(change):
    def constant(**changes):
        torch.manual_seed(0)
        trainee = learner(tiny("stylegan2", **changes), LocalRun(), data=COLOURED)
        trainee.control.p.fill_(0.5)
        for step in range(2):
            trainee.step(step)
        return trainee.generator.synthesis.constant

    assert not torch.equal(constant(), constant(**change))


@pytest.mark.parametrize(("oversample", "share"), [(False, 16 / 64), (True, 48 / 96), ({"blue": 6}, 96 / 144)])
def test_oversampling_gives_the_small_class_its_share(oversample, share):
    batches = learner(tiny("stylegan2", oversample=oversample), LocalRun(), data=COLOURED).batches
    assert np.mean([IS_BLUE[batches.rows(step)] for step in range(144)]) == pytest.approx(share)


def test_clusters_find_the_looks_inside_each_class_and_are_no_more_than_its_images():
    data = replace(COLOURED, labels=np.where(np.arange(64) < 62, "common", "rare"))
    trainee = learner(tiny("stylegan2", condition="centroid", clusters={"common": 2, "rare": 9}), LocalRun(), data=data)
    assert trainee.conditions.owners.tolist() == [0, 0, 1, 1]
    assert ((trainee.members[:62] == trainee.members[0]) == IS_BLUE[:62]).all()
    assert trainee.conditions.vectors.norm(dim=1).tolist() == pytest.approx([1] * 4, abs=0.05)


@pytest.mark.parametrize(
    "vit", ["none", pytest.param("vit_tiny_patch16_224.augreg_in21k_ft_in1k", marks=pytest.mark.downloads)]
)
def test_the_guide_knows_the_classes_of_unseen_images_and_gives_gradients(vit):
    guide = Guide(vit, fit_guide(vit, COLOURED[:24], CPU)[GUIDE], CPU)
    images = (torch.from_numpy(COLOURED.images[-4:]).permute(0, 3, 1, 2) / 127.5 - 1).requires_grad_()
    right = torch.from_numpy(~IS_BLUE[-4:]).long()
    assert guide(images, right) < 0.5 < 1 < guide(images, 1 - right)
    assert torch.autograd.grad(guide(images, right), images)[0].any()


@pytest.mark.parametrize(("count", "size"), [(200, 8), (50, 300)])
def test_fid_and_kid_equal_their_textbook_forms_also_with_fewer_images_than_features(count, size):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(count, size)), random.normal(0.3, 1.5, size=(count + 7, size))
    a, b = np.cov(x.T), np.cov(y.T)
    roots = np.sqrt(scipy.linalg.eigvals(a @ b).real.clip(0)).sum()
    assert fid(x, y) == pytest.approx(np.square(x.mean(0) - y.mean(0)).sum() + np.trace(a + b) - 2 * roots, rel=1e-5)
    assert 0 <= fid(x, x) < 1e-8
    within = [polynomial_kernel(each)[~np.eye(len(each), dtype=bool)].mean() for each in (x, y)]
    assert kid(x, y) == pytest.approx(sum(within) - 2 * polynomial_kernel(x, y).mean())


def test_kid_of_large_sets_is_the_mean_over_subsets():
    x, y = np.random.default_rng(0).normal(size=(2, 2000, 4))
    assert kid(x[:500], y + 1) == pytest.approx((kid(x[:500], y[:1000] + 1) + kid(x[:500], y[1000:] + 1)) / 2)


def test_reloaded_weights_give_the_samples_that_the_training_showed_and_others_are_an_error(trained):
    result, run = trained
    painter = MODEL.painter(result.weights, MODEL.sampling(generator="g"), CPU)
    with torch.no_grad():
        again = as_pixels(painter(Request(randoms(0, range(ACROSS), OWN_STREAM), None, "blue")))
    assert (again == run.pictures[result.facts["kept_step"]][0]).all()
    with pytest.raises(RuntimeError, match="size mismatch"):
        samples(MODEL.changed(max_width=8), result.weights, range(1))
