import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tests.models.helpers import CPU, MODELS, VALIDATION, learner, tiny, train
from trainables import registry
from trainables.errors import UserError
from trainables.metrics.masks import count_pixels, summarise
from trainables.run import LocalRun
from trainables.tasks.segmentation.losses import dice_and_cross_entropy, structure
from trainables.tasks.segmentation.settings import UnetPlusPlus


def test_unetpp_has_the_sheets_size():
    network = UnetPlusPlus(model="unetpp").network(download=False)
    assert sum(parameter.numel() for parameter in network.parameters()) == 9_159_681


def test_worked_loss():
    masks = torch.tensor([1.0, 1, 0, 0]).view(1, 1, 2, 2)
    assert dice_and_cross_entropy(torch.zeros_like(masks), masks).item() == pytest.approx(1 - 3 / 5 + math.log(2))


@pytest.mark.parametrize(
    ("name", "backbone", "decoder", "maps"),
    [
        ("pranet", 23_669_352, 6_828_967, 4),
        ("polyp_pvt", 24_849_856, 257_748, 2),
        ("cascade", 24_849_856, 10_422_927, 4),
    ],
)
def test_paper_003s_segmenters_have_the_sheets_sizes_and_maps(name, backbone, decoder, maps):
    network = registry.find(name, MODELS)(model=name).network(download=False)
    counts = [sum(parameter.numel() for parameter in each.parameters()) for each in (network.backbone, network)]
    assert counts == [backbone, backbone + decoder]
    assert network(torch.rand(2, 3, 64, 64)).shape == (2, maps, 64, 64)
    assert network.eval()(torch.rand(1, 3, 96, 96)).shape == (1, 1 if name == "pranet" else maps, 96, 96)


def test_worked_structure_loss():
    zeros = torch.zeros(1, 1, 8, 8)
    assert structure(zeros, zeros).item() == pytest.approx(1.662844)
    assert structure(zeros, zeros + 1).item() == pytest.approx(1.191772)
    assert structure(zeros.repeat(3, 4, 1, 1), zeros.repeat(3, 1, 1, 1)).item() == pytest.approx(4 * 1.662844)


def test_weighted_cross_entropy_counts_errors_at_the_border_more_and_the_plain_one_does_not():
    masks, at_border, far_off = torch.zeros(3, 1, 1, 64, 64)
    masks[..., 40:50, 40:50], at_border[..., 39, 45], far_off[..., 0, 0] = 1, 9, 9

    def excess(logits):
        return (structure(logits, masks) - structure(logits, masks, plain_bce=True)).item()

    assert excess(at_border) > 0 > excess(far_off)


def test_multi_scale_training_shows_each_batch_at_three_sizes():
    trainee = learner(tiny("pranet").changed(image_size=352), LocalRun())
    batches = [trainee._at_scale(step).images for step in range(4)]
    assert [each.shape[2] for each in batches] == [256, 352, 448, 256]
    gaps = [(torch.nn.functional.interpolate(each, 256) - batches[0]).abs().mean() for each in batches]
    assert max(gaps[:3]) < 0.01 < gaps[3]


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


@pytest.mark.parametrize(("encoder", "side"), [("resnet18", 64), ("resnet18", 44), ("mit_b0", 64)])
def test_the_folded_unet_equals_smps_in_outputs_and_gradients(encoder, side):
    """At 44 px not every step doubles. The transformer has a skip with no channels."""
    import segmentation_models_pytorch as smp

    fast, plain = tiny("smp", encoder=encoder).network(False).double(), smp.Unet(encoder, encoder_weights=None).double()
    plain.load_state_dict(fast.state_dict())
    images = torch.randn(2, 3, side, side).double()
    with torch.profiler.profile() as profile:
        outputs = [each.eval()(images) for each in (fast, plain)]
    assert "aten::conv_transpose2d" in {each.key for each in profile.key_averages()}
    torch.testing.assert_close(*outputs)
    pairs = zip(outputs, (fast, plain), strict=True)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), [*each.decoder.parameters()]) for y, each in pairs)
    )


def test_the_folded_unet_exports_to_onnx_for_any_number_of_images():
    import onnxruntime

    weights, images = train(model := tiny("smp", steps=1)).weights, VALIDATION.images.transpose(0, 3, 1, 2)
    session = onnxruntime.InferenceSession(model.deployed(weights)["model.onnx"])
    found = session.run(["output"], {"images": images / np.float32(255)})[0]
    assert found == pytest.approx(np.stack(list(model.predict(weights, VALIDATION, CPU))), abs=1e-4)


@pytest.mark.downloads
def test_smp_starts_from_pretrained_weights():
    import safetensors.torch
    import timm

    model = tiny("smp", architecture="fpn", encoder="tu-resnet18", pretrained=True, steps=1, learning_rate=1e-9)
    kept = safetensors.torch.load(train(model).weights)["1.encoder.model.conv1.weight"]
    torch.testing.assert_close(kept, timm.create_model("resnet18.a1_in1k", pretrained=True).conv1.weight)
