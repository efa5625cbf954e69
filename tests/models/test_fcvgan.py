"""FCVGAN against the paper's counts and worked numbers, and against the plain form of SPADE."""

import math

import numpy as np
import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.plain_spade import plain_generator, plain_spade
from tests.models.helpers import TRAIN, learner, tiny, train
from trainables.batches import as_batch
from trainables.errors import UserError
from trainables.examples import Examples
from trainables.generators.fcvgan import losses
from trainables.generators.fcvgan.latent import Encoder, memberships
from trainables.generators.fcvgan.lookup import InBags, Lookup
from trainables.generators.fcvgan.networks import Discriminator, SpadeGenerator
from trainables.generators.fcvgan.perceptual import PerceptualLoss, feature_network
from trainables.generators.fcvgan.settings import Fcvgan, FcvganSampling
from trainables.generators.fcvgan.spade import Spade, distinct_patches
from trainables.generators.stream import Request, draw, randoms, usable
from trainables.run import LocalRun

PAPER, CPU = Fcvgan(model="fcvgan"), torch.device("cpu")


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


def multiply_adds(work):
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() // 2


@torch.no_grad()
def test_sizes_and_costs_are_the_papers():
    encoder, generator, discriminator = (kind(PAPER).eval() for kind in (Encoder, SpadeGenerator, Discriminator))
    images, masks, z = torch.zeros(1, 3, 256, 256), torch.zeros(1, 1, 256, 256), torch.zeros(1, 256)
    assert (count(encoder), count(generator), count(discriminator)) == (14_298_816, 96_200_131, 13_921_154)
    assert sum(isinstance(layer, Spade) for layer in generator.modules()) == 18
    assert multiply_adds(lambda: encoder(images, masks, z)) == 2_016_411_648 + 12 * 128  # and mixing the centres
    assert multiply_adds(lambda: discriminator(images, masks)) == 3_248_291_840
    assert multiply_adds(lambda: plain_generator(generator, z, masks)) == pytest.approx(130.08e9, rel=1e-4)
    sides = [[each.shape[-1] for each in scale] for scale in discriminator(images, masks)]
    assert sides == [[128, 64, 32, 16, 15, 14], [64, 32, 16, 8, 7, 6]]


def test_a_shallower_discriminator_gives_the_maps_of_the_papers_text():
    with torch.device("meta"):
        judged = Discriminator(PAPER.changed(discriminator_depth=3))(
            torch.empty(1, 3, 256, 256), torch.empty(1, 1, 256, 256)
        )
    assert [scale[-1].shape[-1] for scale in judged] == [30, 14]


def test_worked_fuzzy_numbers():
    centres = torch.tensor([[1.0], [-2.0]])
    u, d = memberships(torch.zeros(1, 1), centres)
    assert u[0].tolist() == pytest.approx([0.8, 0.2])
    assert (u @ centres).item() == pytest.approx(0.4)
    assert losses.compactness(u, d).item() == pytest.approx(0.36)
    assert losses.entropy(u).item() == pytest.approx(0.1927, abs=1e-4)
    assert losses.entropy(torch.full((3, 12), 1 / 12)).item() == pytest.approx(0, abs=1e-6)
    assert losses.entropy(torch.eye(12)[:1]).item() == pytest.approx(math.log(12), abs=1e-5)


def test_a_feature_on_a_centre_has_finite_gradients():
    centres = torch.tensor([[1.0], [-2.0]], requires_grad=True)
    losses.compactness(*memberships(torch.ones(1, 1), centres)).backward()
    assert centres.grad.isfinite().all()


def test_worked_kl_and_adversarial_numbers():
    zero, one = torch.zeros(2, 5), torch.ones(2, 5)
    assert (losses.kl(zero, zero).item(), losses.kl(one, zero).item()) == (0, 0.5)
    assert (losses.hinge([[zero], [zero]]).item(), losses.adversarial([[zero], [zero]]).item()) == (4, 0)
    assert losses.hinge([[torch.tensor([2.0, -2.0])]]).item() == 0  # a real image, then a fake one
    assert losses.feature_matching([[one, 2 * one, 9 * one]] * 2, [[zero] * 3] * 2).item() == 3


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 1), st.integers(0, 999))
def test_distinct_patches_equal_plain_spade_on_any_mask(height, width, density, seed):
    torch.manual_seed(seed)
    layer, x = Spade(3, 5).double(), torch.randn(2, 3, height, width).double()
    masks = (torch.rand(2, 1, height, width) < density).double()
    fast = layer(F.batch_norm(x, None, None, training=True), distinct_patches(masks))
    torch.testing.assert_close(fast, plain_spade(layer, x, masks))


@given(st.integers(1, 40), st.integers(0, 900), st.integers(0, 999))
def test_the_gpus_gradient_in_bags_is_the_sum_over_each_rows_pixels_also_in_bfloat16(rows, repeats, seed):
    torch.manual_seed(seed)
    index = torch.cat([torch.arange(rows), (rows * torch.rand(repeats) ** 8).long()])[torch.randperm(rows + repeats)]
    table, gradient = torch.zeros(rows, 3).bfloat16().requires_grad_(), torch.rand(len(index), 3).bfloat16()
    InBags.apply(table, Lookup(index[None, None], rows)).backward(gradient)
    torch.testing.assert_close(table.grad.float(), F.one_hot(index).T.float() @ gradient.float(), rtol=0.01, atol=0)


def test_the_whole_generator_equals_the_plain_form_in_outputs_and_gradients():
    generator = SpadeGenerator(tiny("fcvgan")).double()
    for layer in generator.modules():
        if hasattr(layer, "parametrizations"):
            layer.parametrizations.eval()  # or each pass would move the spectral norms
    z, masks = torch.randn(4, 256).double(), as_batch(TRAIN[:4], CPU).masks.double()
    fast, plain = generator(z, masks), plain_generator(generator, z, masks)
    torch.testing.assert_close(fast, plain)
    gradients = [torch.autograd.grad(each.square().sum(), list(generator.parameters())) for each in (fast, plain)]
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize(
    ("variant", "terms"),
    [
        ("full", "kl compactness entropy adversarial feature_matching discriminator"),
        ("fcm_gan", "compactness entropy adversarial feature_matching discriminator"),
        ("cvae_gan", "kl adversarial feature_matching discriminator"),
        ("cvae", "kl"),
        ("gan", "adversarial feature_matching discriminator"),
    ],
)
def test_each_ablation_has_its_terms_and_trains_all_its_weights(variant, terms):
    trainee = learner(tiny("fcvgan", variant=variant), LocalRun())
    assert set(trainee.step(0)) == {"reconstruction", *terms.split()}
    assert all(parameter.grad is not None for parameter in trainee.networks.parameters())
    assert count(trainee.product.generator) == count(SpadeGenerator(tiny("fcvgan")))


def test_only_the_encoder_latent_looks_at_the_real_image():
    model = tiny("fcvgan")
    weights = train(model).weights

    def sample(latent, sources):
        painter = model.painter(weights, FcvganSampling(generator="g", latent=latent), CPU)
        return np.stack([each.image for each in draw(painter, sources, range(8), 0, CPU)])

    inverted = Examples(255 - TRAIN.images, TRAIN.masks)
    assert (sample("prior", TRAIN) == sample("prior", inverted)).all()
    assert (sample("encoder", TRAIN) != sample("encoder", inverted)).any()
    assert (sample("centres", TRAIN) != sample("prior", TRAIN)).any()


def test_fitted_codes_have_the_mean_and_covariance_of_the_encoders():
    model = tiny("fcvgan", latent_size=4, variant="fcm_gan")  # whose encoder draws no noise
    painter = model.painter(train(model).weights, FcvganSampling(generator="g", latent="fitted"), CPU)
    painter.fit(lambda: TRAIN)
    images, masks = as_batch(TRAIN, CPU)
    codes, drawn = painter.network.encoder(images * 2 - 1, masks, torch.zeros(24, 4))[0].detach().numpy(), []
    painter.network.generator.forward = lambda z, masks: drawn.append(z) or z
    painter(Request(randoms(0, range(20_000), None), TRAIN))
    scale = float(codes.std(0).max())
    assert drawn[0].mean(0).numpy() == pytest.approx(codes.mean(0), abs=0.03 * scale)
    assert np.cov(drawn[0].T) == pytest.approx(np.cov(codes.T), abs=0.05 * scale**2)


def test_the_defaults_are_the_papers_and_a_summed_kl_is_the_mean_times_its_dimensions():
    paper = Fcvgan(model="fcvgan")
    assert (paper.learning_rate, paper.discriminator_learning_rate, paper.clusters) == (1e-4, 4e-4, 12)
    assert [weight for _, weight in paper.loss_weights] == [1, 10, 10, 10, 0.05, 0.5, 0.01]
    terms = []
    for kl in ("mean", "sum"):
        torch.manual_seed(0)
        terms.append(learner(tiny("fcvgan", kl=kl), LocalRun()).step(0)["kl"].item())
    assert terms[1] == pytest.approx(128 * terms[0])


def test_a_size_that_is_no_power_of_two_works():
    model = tiny("fcvgan", image_size=96)
    masks = torch.zeros(2, 1, 96, 96)
    assert (
        SpadeGenerator(model)(Encoder(model)(masks.repeat(1, 3, 1, 1), masks, torch.randn(2, 256))[0], masks).shape[-1]
        == 96
    )


def test_black_flat_and_non_finite_images_are_unusable():
    images = torch.rand(4, 3, 8, 8)
    images[1], images[2], images[3, 0, 0, 0] = images[1] * 0.02, torch.tensor([0.9, 0.4, 0.3])[:, None, None], math.nan
    assert usable(images).tolist() == [True, False, False, False]


def test_the_perceptual_loss_on_vgg19_equals_the_sheets_taps_in_torchvision():
    features, reference = feature_network("vgg19", pretrained=False), torchvision.models.vgg19().features
    for mine, theirs in zip(features.parameters(), reference.parameters(), strict=False):
        theirs.data.copy_(mine)
    images = torch.rand(2, 1, 3, 32, 32)
    fake, real = torchvision.transforms.functional.normalize(images, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    taps = {1: 1 / 32, 6: 1 / 16, 11: 1 / 8, 20: 1 / 4, 29: 1}
    expected = sum(w * F.l1_loss(reference[: i + 1](fake), reference[: i + 1](real)) for i, w in taps.items())
    assert PerceptualLoss(features)(*(images * 2 - 1)).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.downloads
def test_a_pretrained_perceptual_network_shapes_training():
    with_it = train(tiny("fcvgan", perceptual="resnet18.a1_in1k", steps=1), run := LocalRun())
    assert run.curves["perceptual"][1] > 0
    assert with_it.weights != train(tiny("fcvgan", steps=1)).weights


def test_an_unknown_perceptual_network_is_refused_with_the_way_out():
    with pytest.raises(UserError, match="perceptual: none"):
        tiny("fcvgan", perceptual="no_such_network").preflight()
