import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tests.models.helpers import tiny, train
from trainables.errors import UserError
from trainables.metrics.masks import count_pixels, summarise
from trainables.tasks.segmentation.settings import UnetPlusPlus
from trainables.tasks.segmentation.training import dice_and_cross_entropy


def test_unetpp_has_the_sheets_size():
    network = UnetPlusPlus(model="unetpp").network(download=False)
    assert sum(parameter.numel() for parameter in network.parameters()) == 9_159_681


def test_worked_loss():
    masks = torch.tensor([1.0, 1, 0, 0]).view(1, 1, 2, 2)
    assert dice_and_cross_entropy(torch.zeros_like(masks), masks).item() == pytest.approx(1 - 3 / 5 + math.log(2))


@given(st.integers(0, 999))
def test_scores_equal_scikit_learns_at_the_masks_own_size(seed):
    random = np.random.default_rng(seed)
    probabilities, truth = random.random((8, 8), np.float32), (random.random((23, 37)) < 0.4).astype(np.uint8)
    enlarged = torch.nn.functional.interpolate(torch.tensor(probabilities)[None, None], (23, 37), mode="bilinear")
    pair = truth.ravel(), enlarged.numpy().ravel() > 0.5
    peers = {"dice": metrics.f1_score, "iou": metrics.jaccard_score}
    peers |= {"precision": metrics.precision_score, "recall": metrics.recall_score}
    scored = summarise(pd.DataFrame([count_pixels(probabilities, truth)]))
    assert scored == pytest.approx({name: peer(*pair) for name, peer in peers.items()})


def test_empty_masks_score_by_the_stated_rule_and_are_reported_apart():
    empty, full = np.zeros((4, 4), np.float32), np.ones((4, 4), np.float32)
    pairs = [(empty, empty), (full, empty), (empty, full), (full, full), (full * 0.49, empty)]
    scored = summarise(pd.DataFrame([count_pixels(*pair) for pair in pairs]))
    assert (scored["dice"], scored["dice_polyp_frames"]) == (3 / 5, 1 / 2)
    assert (scored["negative_frames"], scored["false_positive_rate"]) == (3, 1 / 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"architecture": "unett"}, "Did you mean 'unet'"), ({"encoder": "resnet35"}, "Did you mean 'resnet")],
)
def test_smp_names_the_nearest_choice(changes, message):
    with pytest.raises(UserError, match=message):
        tiny("smp", **changes).preflight()


@pytest.mark.downloads
def test_smp_starts_from_pretrained_weights():
    import safetensors.torch
    import timm

    model = tiny("smp", architecture="fpn", encoder="tu-resnet18", pretrained=True, steps=1, learning_rate=1e-9)
    kept = safetensors.torch.load(train(model).weights)["1.encoder.model.conv1.weight"]
    torch.testing.assert_close(kept, timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight)
