"""Measures of image quality, against other libraries on the same features or pixels."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist, pdist

from tests.models.helpers import CPU, TRAIN, examples
from trainables.degradations import Degraded
from trainables.examples import Examples
from trainables.features import Features
from trainables.metrics import distributions, neighbours, pairs

RANDOM = np.random.default_rng(0)
REAL, FAKE = RANDOM.normal(0, 1, (200, 8)), RANDOM.normal(0.6, 0.7, (200, 8))


def as_tensor(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


def test_fid_kid_precision_recall_and_is_equal_torch_fidelitys():
    from torch_fidelity import metric_fid, metric_isc, metric_kid, metric_prc

    real, fake, quiet = torch.tensor(REAL), torch.tensor(FAKE), {"verbose": False}
    moments = map(metric_fid.fid_features_to_statistics, (real, fake))
    peer = metric_fid.fid_statistics_to_metric(*moments, False)
    peer |= metric_kid.kid_features_to_metric(real, fake, kid_subsets=1, kid_subset_size=200, **quiet)
    peer |= metric_isc.isc_features_to_metric(fake, splits=1)
    peer["both"] = metric_prc.calculate_precision_recall_full(fake, real, 3)
    assert distributions.fid(REAL, FAKE) == pytest.approx(peer["frechet_inception_distance"])
    assert distributions.kid(REAL, FAKE) == pytest.approx(peer["kernel_inception_distance_mean"])
    assert distributions.inception_score(fake.softmax(1).numpy()) == pytest.approx(peer["inception_score_mean"])
    assert neighbours.precision_and_recall(REAL, FAKE) == pytest.approx(peer["both"])
    assert peer["both"][0] > 0.9 > 0.6 > peer["both"][1]


@given(st.integers(1, 40), st.integers(0, 99))
def test_nearest_neighbours_and_correlation_equal_the_plain_search(tile, seed):
    images = np.random.default_rng(seed).integers(256, size=(30, 4, 4, 3), dtype=np.uint8)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "TILE", tile)
        distance, nearest = neighbours.nearest(FAKE[:9], REAL)
        correlation, partner = neighbours.highest_correlation(images[:9], images[9:])
    every, r = cdist(FAKE[:9], REAL), np.corrcoef(images.reshape(30, -1))[:9, 9:]
    assert (list(nearest), list(partner)) == (list(every.argmin(1)), list(r.argmax(1)))
    assert [*distance, *correlation] == pytest.approx([*every.min(1), *r.max(1)], abs=1e-5)


def test_spread_and_realism_worked():
    assert distributions.spread(FAKE) == pytest.approx(np.sqrt(np.mean(pdist(FAKE) ** 2)))
    # The third neighbours of 0, 1, 2, 3 and 10 are 3, 2, 2, 3 and 9 away. The ball around 10 is left out.
    real = np.array([[0.0], [1], [2], [3], [10]])
    assert list(neighbours.realism(np.array([[4.0], [9]]), real, neighbours.radii(real))) == [3, 0.5]


def test_ssim_and_psnr_equal_torchmetrics():
    from torchmetrics.functional import image as peer

    first, second = TRAIN.images[:3], TRAIN.images[3:6]
    tensors = as_tensor(first), as_tensor(second)
    maps = peer.structural_similarity_index_measure(*tensors, data_range=1, return_full_image=True)[1]
    assert pairs.ssim(first, second) == pytest.approx(maps[..., 5:-5, 5:-5].mean((1, 2, 3)).numpy(), abs=1e-4)
    psnr = peer.peak_signal_noise_ratio(*tensors, data_range=1, dim=(1, 2, 3), reduction="none")
    assert pairs.psnr(first, second) == pytest.approx(psnr.numpy(), abs=1e-4)
    assert list(pairs.psnr(first, first)) == [100] * 3


@pytest.mark.downloads
def test_lpips_equals_torchmetrics_on_the_same_vgg(monkeypatch):
    import torchvision
    from torchmetrics.functional.image import learned_perceptual_image_patch_similarity as peer

    from trainables.quality.lpips import Lpips

    ours, first, second = Lpips(CPU), TRAIN.images[:3], TRAIN.images[3:6]
    network = torch.nn.ModuleDict({"features": torch.nn.Sequential(*ours._layers[1:])})
    monkeypatch.setattr(torchvision.models, "vgg16", lambda **_: network)
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")  # for the peer's own copy of the calibration
    expected = peer(as_tensor(first), as_tensor(second), "vgg", "none", normalize=True)
    assert ours.between(first, second) == pytest.approx(expected.detach().flatten().numpy(), rel=1e-4)
    assert min(expected) > 0.1


@pytest.mark.downloads
def test_a_networks_probabilities_are_its_own():
    import timm

    ours, whole = Features("resnet18.a1_in1k", "", CPU, with_classes=True), timm.create_model("resnet18.a1_in1k", True)
    frames = examples(2, side=224)
    expected = whole.eval()(ours.network[0](as_tensor(frames.images))).softmax(1).detach().numpy()
    assert ours.probabilities(ours.of(frames).numpy()) == pytest.approx(expected, abs=1e-5)


def test_the_original_inception_gets_its_own_input_and_unbiased_logits(monkeypatch):
    """With random weights in place of the download."""
    from torch_fidelity import feature_extractor_inceptionv3 as library

    monkeypatch.setattr(library, "load_state_dict_from_url", lambda *_, **__: None)
    monkeypatch.setattr(library.FeatureExtractorInceptionV3, "load_state_dict", lambda *_: None)
    torch.manual_seed(0)
    peer = library.FeatureExtractorInceptionV3("", ["2048", "logits_unbiased"])
    torch.manual_seed(0)
    ours = Features("inception-2015", "", CPU, with_classes=True)
    features, logits = peer(torch.from_numpy(TRAIN.images[:1]).permute(0, 3, 1, 2))
    assert (found := ours.of(TRAIN[:1]).numpy()) == pytest.approx(features.numpy(), rel=1e-3, abs=1e-12)
    assert ours.probabilities(found) == pytest.approx(logits.softmax(1).numpy(), rel=1e-4)


def test_degradations_equal_pillows_and_scipys_and_noise_follows_the_image():
    def worse(kind, rows=slice(1)):
        return Examples(Degraded(TRAIN.images, kind))[rows].images.astype(float)

    frame = Image.fromarray(TRAIN.images[0])
    expected = {
        "brightness": ImageEnhance.Brightness(frame).enhance(0.75),
        "contrast": ImageEnhance.Contrast(frame).enhance(0.7),
        "blur": gaussian_filter(TRAIN.images[0].astype(float), (1.5, 1.5, 0), mode="mirror"),
    }
    assert max(np.abs(worse(kind)[0] - np.asarray(image)).max() for kind, image in expected.items()) <= 1
    noise = (worse("noise", slice(9)) - TRAIN.images[:9])[(TRAIN.images[:9] > 40) & (TRAIN.images[:9] < 215)]
    assert noise.std() == pytest.approx(0.03 * 255, rel=0.05)
    assert (worse("noise", slice(4, 5))[0] == worse("noise", slice(9))[4]).all()
