"""What every model in the registry must do."""

import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from tests.models.helpers import CPU, MODELS, SEGMENTERS, TRAIN, VALIDATION, SavingRun, samples, tiny, train
from trainables import registry
from trainables.examples import Examples


@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_training_equals_an_unbroken_one_bit_for_bit(name):
    model = tiny(name).changed(checkpoint="best")
    unbroken = train(model, first := SavingRun())
    for steps_done in (3, 6):
        resumed = train(model, second := SavingRun(resume_from=first.checkpoints[steps_done - 1]))
        assert resumed == unbroken
        assert second.checkpoints == first.checkpoints[steps_done:]


@pytest.mark.parametrize("name", MODELS)
def test_a_seed_repeats_and_another_differs(name):
    first, again, other = (train(tiny(name, steps=2), seed=seed).weights for seed in (1, 1, 2))
    assert first == again != other


def test_settings_load_without_torch():
    program = (
        f"import sys, pkgutil; [*map(pkgutil.resolve_name, {list(MODELS.values())})]; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"


@pytest.mark.parametrize("name", registry.GENERATORS)
def test_a_sample_depends_on_its_number_and_on_what_was_asked_for(name):
    model = tiny(name, **{"max_width": 16} if name == "stylegan3" else {})
    paints = model.sampling(generator="g").paints
    drawn = partial(samples, model, train(model).weights, label=None if paints else "flat")
    whole = drawn(range(48))
    assert len({sample.image.tobytes() for sample in whole}) == len(whole) > 16
    for alone, among_others in zip(
        drawn(range(16, 32)), [each for each in whole if 16 <= each.number < 32], strict=True
    ):
        assert (alone.image == among_others.image).all()
    if paints:
        assert sorted(sample.source for sample in whole[: len(TRAIN)]) == list(range(len(TRAIN)))
    other = drawn(range(16), sources=Examples(TRAIN.images, 1 - TRAIN.masks), label=None if paints else "round")
    assert (other[0].image != whole[0].image).any()


@pytest.mark.parametrize("name", SEGMENTERS)
def test_a_segmenter_learns_and_its_saved_weights_give_the_validation_score(name):
    model = tiny(name, steps=80, batch=8, validate_every=20, multi_scale=False, learning_rate=3e-3)
    trained = train(model)
    predicted = np.stack(list(model.predict(trained.weights, VALIDATION, CPU))) > 0.5
    true = VALIDATION.masks > 0
    dice = np.mean(2 * (predicted & true).sum((1, 2)) / (predicted.sum((1, 2)) + true.sum((1, 2))))
    assert dice == pytest.approx(trained.facts["best_val_dice"], abs=1e-5)
    assert dice > 1.5 * np.mean(2 * true.mean((1, 2)) / (1 + true.mean((1, 2))))  # what "all polyp" scores


def test_weights_that_do_not_match_are_an_error():
    with pytest.raises(RuntimeError, match="size mismatch"):
        next(tiny("unetpp", width=4).predict(train(tiny("unetpp", steps=1)).weights, VALIDATION, CPU))
