"""PSDM's numbers, its curriculum, and its use of a pipeline in Stable Diffusion's format."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from diffusers import AutoencoderKL, StableDiffusionPipeline, UNet2DConditionModel

from benchmarks import prompts
from benchmarks.pipelines import SD_1_5, save_pipeline
from benchmarks.psdm import a_pass_for_each_prompt
from tests.models.helpers import CPU, TRAIN, SavingRun, learner, samples, tiny, train
from trainables.errors import ModelError, UserError
from trainables.examples import Examples
from trainables.generators.psdm.autoencoder import Autoencoder
from trainables.generators.psdm.denoiser import Denoiser
from trainables.generators.psdm.layouts import ellipses
from trainables.generators.psdm.sampling import guided, mixing_weights
from trainables.generators.psdm.text import TextEncoder
from trainables.generators.stream import Request, randoms
from trainables.run import LocalRun

SMALL = {
    "unet": {
        "block_out_channels": (8, 8, 16, 16),
        "layers_per_block": 1,
        "norm_num_groups": 4,
        "attention_head_dim": 2,
        "cross_attention_dim": 16,
    },
    "vae": {"block_out_channels": (8,) * 4, "norm_num_groups": 4},
    "text": {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1},
}


@pytest.fixture(scope="module", params=["epsilon", "v_prediction"])
def base(request, tmp_path_factory):
    """As Stable Diffusion 1.x, and as 2.x."""
    torch.manual_seed(0)
    sizes = SMALL | {"unet": SMALL["unet"] | {"use_linear_projection": request.param == "v_prediction"}}
    save_pipeline(folder := tmp_path_factory.mktemp("pipeline"), sizes, request.param)
    return str(folder)


def untrained(model, **sampling):
    weights = train(
        model.changed(steps=1, learning_rate=1e-12, new_learning_rate=1e-12), data=prompts.frames(8, 0)
    ).weights
    return model.painter(weights, model.sampling(generator="g", **sampling), CPU)


def test_worked_weights_and_guidance():
    text = [mixing_weights(["mask", "text"], time / 1000)[1] for time in range(0, 1001, 250)]
    assert text == pytest.approx([1, 0.853553, 0.5, 0.146447, 0], abs=1e-6)
    assert mixing_weights(["box", "text", "class"], 0.5) == pytest.approx([0.5, 0.25, 0.25])
    assert mixing_weights(["mask"], 0.1) == mixing_weights(["text"], 0.9) == [1]
    none, mask, words = torch.tensor([0.5, 1, 3])
    assert [guided(none, [mask, words], [0.5, 0.5], scale) for scale in (7.5, 1)] == [11.75, 2]


def test_worked_sizes_on_stable_diffusion_1_5(monkeypatch):
    with torch.device("meta"):
        monkeypatch.setattr(
            UNet2DConditionModel, "from_pretrained", lambda *_, **__: UNet2DConditionModel(**SD_1_5["unet"])
        )
        monkeypatch.setattr("diffusers.DDPMScheduler.from_pretrained", lambda *_, **__: None)
        monkeypatch.setattr(
            TextEncoder, "__init__", lambda self, *_: setattr(self, "encode", lambda _: torch.zeros(77, 768))
        )
        networks = [
            Denoiser(tiny("psdm", base="sd", mask_route=each), (4, 32, 32), torch.device("meta"))
            for each in ("channels", "tokens")
        ]
    assert [sum(each.numel() for each in n.parameters()) - 859_520_964 for n in networks] == [5_760, 787_200]


def test_worked_schedule_and_ddim_step(base):
    solver = untrained(tiny("psdm", base=base), solver="ddim").solver()
    assert solver.alphas_cumprod[[0, 499, 999]].tolist() == pytest.approx([0.99915, 0.277670, 0.004660], abs=2e-6)
    assert solver.timesteps.tolist() == list(range(996, 0, -5))
    solver.alphas_cumprod[[996, 991]] = torch.tensor([0.25, 0.64])
    v = 0.5 * 0.5 - 0.75**0.5 * 1.133975
    step = solver.step(torch.tensor([0.5 if solver.config.prediction_type == "epsilon" else v]), 996, torch.ones(1))
    assert (step.pred_original_sample.item(), step.prev_sample.item()) == pytest.approx((1.133975, 1.207180), abs=1e-5)


def test_before_training_a_text_gives_the_image_that_diffusers_own_pipeline_gives(base):
    painter = untrained(tiny("psdm", base=base), prompts="text", texts="red polyp", solver_steps=4)
    pipeline = StableDiffusionPipeline.from_pretrained(base, scheduler=painter.solver())
    noise = painter.noise(Request(randoms(0, range(1), None)))
    expected = pipeline("red polyp", 32, 32, 4, latents=noise, output_type="pt").images
    with torch.no_grad():
        torch.testing.assert_close(
            painter(Request(randoms(0, range(1), None))).clamp(0, 1), expected, atol=2e-3, rtol=0
        )


@pytest.mark.parametrize("route", ["channels", "tokens"])
def test_adapters_and_mask_layers_are_all_that_is_trained_kept_and_resumed(base, route):
    model = tiny(
        "psdm",
        base=base,
        lora_rank=2,
        gradient_checkpointing=route == "tokens",
        mask_route=route,
        steps=3,
        validate_every=3,
        condition_dropout=0,
    )
    unbroken = train(model, first := SavingRun())
    assert train(model, SavingRun(resume_from=first.checkpoints[0])) == unbroken
    kept = safetensors.torch.load(unbroken.weights)
    assert all("lora_" in key or "mask:" in key for key in kept.keys() - {"vocabulary"})
    blank = safetensors.torch.save({key: value * ("lora_B" not in key) for key, value in kept.items()})
    assert (samples(model, unbroken.weights, range(1))[0].image != samples(model, blank, range(1))[0].image).any()
    with pytest.raises(RuntimeError, match="Missing key"):
        samples(model.changed(lora_rank=None), unbroken.weights, range(1))


def test_images_and_texts_are_encoded_once(base, monkeypatch):
    trainee = learner(tiny("psdm", base=base), LocalRun(), data=prompts.frames(8, 0))
    monkeypatch.setattr(AutoencoderKL, "encode", None)
    for step in range(6):
        trainee.step(step)
    assert trainee.denoiser.text.encode.cache_info().misses <= 3  # none, green and blue


def test_a_missing_pipeline_is_an_error(tmp_path):
    with pytest.raises(UserError, match="Cannot load the VAE"):
        tiny("psdm", base=str(tmp_path)).preflight()


@pytest.mark.parametrize("route", ["channels", "tokens"])
def test_one_batch_for_all_branches_equals_a_pass_for_each(route):
    model = tiny("psdm", mask_route=route)
    painter = model.painter(
        train(model, data=prompts.frames(8, 0)).weights,
        model.sampling(generator="g", prompts=["box", "text"], solver_steps=3),
        CPU,
    )
    with torch.no_grad():
        together = painter(Request(randoms(0, range(2), None), TRAIN[:2]))
        torch.testing.assert_close(
            together, a_pass_for_each_prompt(painter, Request(randoms(0, range(2), None), TRAIN[:2])), atol=1e-3, rtol=0
        )


def kinds(model, data, steps):
    """The share of each kind of prompt, after checking that it suits its image."""
    timetable, seen = learner(model, LocalRun(), data=data).timetable, Counter()
    for step in steps:
        for row, prompt in zip(*timetable.batch(step, np.random.default_rng(step)), strict=True):
            kind = (
                "layout"
                if prompt.mask is not None
                else "classes"
                if "*" in prompt.text
                else "text"
                if prompt.text
                else "none"
            )
            seen[kind] += 1 / (len(steps) * model.batch)
            assert kind != "text" or data.notes[row]["colour"] in prompt.text
            assert kind != "layout" or (prompt.mask == data.masks[row]).all() == data.is_masked[row]
            assert kind != "classes" or prompt.text == f"a v{row % 2}* polyp"
    return dict(seen)


def test_each_stage_replays_the_earlier_ones_and_drops_some_prompts():
    data = replace(prompts.frames(16, 0), labels=np.resize(["flat", "round"], 16))
    data.is_masked[:2] = False  # these have only boxes
    model = tiny("psdm", steps=400, batch=32, curriculum={"layout": 2})
    assert kinds(model, data, range(200)) == pytest.approx({"layout": 0.9, "none": 0.1}, abs=0.02)
    assert kinds(model, data, range(200, 300)) == pytest.approx(
        {"text": 0.675, "layout": 0.225, "none": 0.1}, abs=0.025
    )
    last = {"classes": 0.675, "text": 0.1125, "layout": 0.1125, "none": 0.1}
    assert kinds(model, data, range(300, 400)) == pytest.approx(last, abs=0.025)
    assert kinds(model.changed(replay=0, condition_dropout=0), data, range(200, 300)) == pytest.approx({"text": 1})


def test_validation_is_by_kind_of_prompt_and_repeats():
    data = prompts.frames(8, 0)
    trainee = learner(tiny("psdm"), LocalRun(), data=data, validation=data)
    assert list(scores := trainee.validate()) == ["val_loss_layout", "val_loss_text", "val_loss"]
    assert trainee.validate() == scores


def test_a_prompt_that_was_never_trained_is_refused():
    with pytest.raises(ModelError, match="learnt no text prompt"):
        samples(model := tiny("psdm", steps=1), train(model).weights, range(1), prompts="text")


def test_a_class_is_painted_on_its_own_masks_and_an_empty_mask_gets_no_text():
    data = replace(prompts.frames(8, 0), labels=np.resize(["flat", "round"], 8))
    weights = train(model := tiny("psdm", validate_every=6), data=data).weights
    drawn = samples(model, weights, range(12), label="round", prompts=["mask", "class"])
    assert sorted(each.source for each in drawn) == list(range(1, 24, 2))
    painter = model.painter(weights, model.sampling(generator="g", prompts=["mask", "text"], texts="red"), CPU)
    sources = Examples(TRAIN.images[:2], TRAIN.masks[:2] * np.uint8([0, 1])[:, None, None])
    assert [each.text for each in painter.prompts("text", Request(randoms(0, range(2), None), sources))] == ["", "red"]


def test_an_ellipse_is_centred_in_its_box_and_has_most_of_its_size():
    for seed in range(20):
        down, across = np.nonzero(ellipses(np.array([[0.1, 0.2, 0.5, 1]]), 200, np.random.default_rng(seed)))
        assert (across.mean(), down.mean()) == pytest.approx((59.5, 119.5))
        assert 0.8 * 80 - 2 <= np.ptp(across) < 80 and 0.8 * 160 - 2 <= np.ptp(down) < 160
        assert len(down) == pytest.approx(np.pi / 4 * (np.ptp(across) + 1) * (np.ptp(down) + 1), rel=0.04)


def test_a_short_training_begins_to_follow_masks():
    trained = prompts.trained(steps=240, batch=8, width=16, curriculum={"text": 0})
    assert prompts.obedience(*trained, ["mask"], solver_steps=4)["dice"] > 0.4  # ignoring them gives up to 0.25


@pytest.mark.downloads
def test_a_real_text_encoder_gives_like_prompts_like_tokens():
    encode = TextEncoder(tiny("psdm", text_encoder="sentence-transformers/all-MiniLM-L6-v2"), CPU).encode
    red, reddish, other = (encode(each).mean(0) for each in ("red polyp", "reddish polyp", "located at top left"))
    assert (red - reddish).norm() < (red - other).norm() / 1.5


@pytest.mark.parametrize("route", ["channels", "tokens"])
def test_under_the_same_noise_another_mask_gives_another_image(route):
    weights = train(model := tiny("psdm", mask_route=route, steps=2, condition_dropout=0)).weights
    first, again, other = (
        samples(model, weights, range(1), sources=Examples(TRAIN.images[:1], TRAIN.masks[row : row + 1]))[0].image
        for row in (0, 0, 1)
    )
    assert (first == again).all() and (first != other).any()


def test_a_pipeline_saved_in_half_precision_trains_in_float32_and_its_vae_ignores_autocast(base, tmp_path):
    StableDiffusionPipeline.from_pretrained(base).to(torch.float16).save_pretrained(tmp_path)
    denoiser = Denoiser(tiny("psdm", base=str(tmp_path), lora_rank=2), (4, 4, 4), CPU)
    assert {each.dtype for each in (*denoiser.trained().values(), denoiser.text.encode("red"))} == {torch.float32}
    autoencoder, images = Autoencoder(str(tmp_path), None, CPU), torch.rand(1, 3, 32, 32)
    exact = autoencoder.decode(autoencoder.encode(images)[0])
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(autoencoder.decode(autoencoder.encode(images)[0]), exact)
