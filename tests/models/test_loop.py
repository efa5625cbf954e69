"""The shared loop, driven by a learner whose validation scores are scripted."""

import math

import pytest
import safetensors.torch
import torch

from tests.models.helpers import SavingRun
from trainables.errors import ModelError
from trainables.learner import Learner, descend
from trainables.loop import fit
from trainables.settings import Model


class Walker(Learner):
    """Its one weight starts at 0 and falls by the learning rate in each step."""

    validation_metric = "score"

    def __init__(self, scores, breaks_at=None):
        self.networks = self.product = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(self.product.weight)
        self.optimisers = {"sgd": torch.optim.SGD(self.product.parameters(), lr=1)}
        self.scores, self.breaks_at = iter(scores), breaks_at

    def step(self, step):
        descend(self.optimisers["sgd"], [self.product.weight.sum() * (math.nan if step == self.breaks_at else 1)])
        return {"number": torch.tensor(float(step))} | ({"lazy": torch.tensor(7.0)} if step % 3 == 0 else {})

    def validate(self):
        return {"score": next(self.scores)}


def walk(scores, run=None, start=None, breaks_at=None, **settings):
    model = Model(**{"model": "walker", "steps": len(scores), "validate_every": 1} | settings)
    trained = fit(lambda: Walker(scores, breaks_at), model, 0, run or SavingRun(), start)
    return -safetensors.torch.load(trained.weights)["weight"].item(), trained


def test_the_best_weights_are_kept_unless_the_last_are_asked_for():
    assert walk([1, 5, 5, 2])[0] == 2
    assert walk([1, 5, 5, 2], checkpoint="last")[0] == 4


def test_patience_counts_validations_since_the_best():
    assert walk([1, 0, 2, 0, 0, 9], patience=2)[1].facts["steps"] == 5


def test_plateau_halves_the_rate_after_each_five_stale_validations():
    assert walk([1] + [0] * 12, schedule="plateau", checkpoint="last")[0] == 6 + 5 / 2 + 2 / 4


def test_cosine_equals_torchs_schedule():
    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1)
    schedule, distance = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 7), 0
    for _ in range(7):
        distance += schedule.get_last_lr()[0]
        optimiser.step()
        schedule.step()
    assert walk([0] * 7, schedule="cosine", checkpoint="last")[0] == pytest.approx(distance)


def test_linear_falls_towards_a_hundredth_and_step_to_a_tenth_halfway():
    assert walk([0] * 4, schedule="step", checkpoint="last")[0] == pytest.approx(2.2)
    assert walk([0] * 2, schedule="linear", checkpoint="last")[0] == pytest.approx(1 + 0.505)


def test_training_can_start_from_other_weights():
    assert walk([1, 2], start=walk([1, 2, 3])[1].weights)[0] == 5


def test_curves_hold_means_also_across_a_resume():
    walk([0], first := SavingRun(), steps=400, validate_every=400)
    walk([0], second := SavingRun(resume_from=first.checkpoints[5]), steps=400, validate_every=400)
    assert first.curves["number"][8] == second.curves["number"][8] == (4 + 5 + 6 + 7) / 4
    assert set(first.curves["lazy"].values()) == set(second.curves["lazy"].values()) == {7}


def test_divergence_stops_the_run_and_leaves_the_last_good_checkpoint():
    with pytest.raises(ModelError, match="diverged"):
        walk([0] * 9, run := SavingRun(), breaks_at=3)
    assert len(run.checkpoints) == 3


def test_a_resume_keeps_the_plateau_rate_and_the_count_towards_patience():
    scores, settings = [1] + [0] * 19, {"steps": 20, "schedule": "plateau", "patience": 12, "checkpoint": "last"}
    walk(scores, first := SavingRun(), **settings)
    distance, resumed = walk(scores[8:], SavingRun(resume_from=first.checkpoints[7]), **settings)
    assert (distance, resumed.facts["steps"]) == (6 + 5 / 2 + 2 / 4, 13)


def test_weights_that_diverge_between_two_points_of_a_curve_are_never_saved():
    with pytest.raises(ModelError, match="no longer finite"):
        walk([0], run := SavingRun(), breaks_at=3, steps=1000, validate_every=1000)
    assert len(run.checkpoints) == 3
