from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orchestrator.analysis.interval import Estimate, over_seeds, over_seeds_and_groups
from orchestrator.analysis.results import _with_overall, judge
from search_spaces.datasets import View
from search_spaces.study import Setting


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 999))
def test_when_only_seeds_vary_it_is_the_bonferroni_corrected_paired_t_test(seeds, comparisons, seed):
    differences = np.random.default_rng(seed).normal(0.02, 0.02, seeds)
    judged = judge(over_seeds_and_groups(differences[:, None].repeat(9, 1), np.arange(9)), comparisons)
    peer = stats.ttest_1samp(differences, 0)
    assert (judged["low"], judged["high"]) == pytest.approx(tuple(peer.confidence_interval(1 - 0.05 / comparisons)))
    assert judged["p_adjusted"] == pytest.approx(min(1, peer.pvalue * comparisons))
    assert (judged["verdict"] != "undecided") == (judged["p_adjusted"] < 0.05)


def test_when_only_groups_vary_it_is_the_t_test_on_groups_however_many_frames_each_has():
    by_group = np.random.default_rng(0).normal(0.01, 0.05, 12)
    estimate = over_seeds_and_groups(np.tile(by_group.repeat(30), (3, 1)), np.arange(12).repeat(30))
    assert estimate.p == pytest.approx(stats.ttest_1samp(by_group, 0).pvalue)


def test_worked_two_way_example():
    # Mean squares: seeds 24, groups 14, residual 2. So the variance is (24 + 14 - 2) / 6.
    estimate = over_seeds_and_groups(np.array([[0.0, 2, 4], [4, 4, 10]]), np.array(["a", "b", "c"]))
    assert (estimate.difference, estimate.variance) == pytest.approx((4, 6))
    assert estimate.freedom == pytest.approx(36**2 / (24**2 / 1 + 14**2 / 2 + 2**2 / 2))


def test_folds_get_the_nadeau_bengio_correction():
    assert over_seeds(np.array([1.0, 2, 3, 4, 5]), overlap=1 / 4).variance == pytest.approx(2.5 * (1 / 5 + 1 / 4))


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize("group_spread", [0, 0.02, 0.1])
def test_equal_arms_rarely_get_a_verdict(seeds, group_spread):
    random, groups = np.random.default_rng(seeds), np.arange(30).repeat(np.arange(30) % 5 + 1)

    def verdict():
        luck = random.normal(0, 0.01, (seeds, 1)) + random.normal(0, group_spread, 30)[groups]
        return judge(over_seeds_and_groups(luck + random.normal(0, 0.05, luck.shape), groups), 1)["verdict"]

    assert 0.02 < np.mean([verdict() != "undecided" for _ in range(2000)]) <= 0.065


def test_one_seed_or_one_group_gives_no_interval_and_no_verdict():
    for differences, groups in ((np.ones((1, 4)), np.arange(4)), (np.ones((3, 4)), np.zeros(4))):
        judged = judge(over_seeds_and_groups(differences, groups), 1)
        assert judged["verdict"] == "undecided"
        assert np.isnan([judged["low"], judged["p_adjusted"]]).all()


def test_the_sign_gives_the_verdict():
    verdicts = [judge(Estimate(difference, 1e-6, 5), 1)["verdict"] for difference in (0.1, -0.1, 0)]
    assert verdicts == ["helps", "hurts", "undecided"]


def test_an_overwhelming_gain_always_gets_its_verdict():
    random = np.random.default_rng(0)
    estimates = (over_seeds_and_groups(random.normal(0.3, 0.03, (3, 10)), np.arange(10)) for _ in range(1000))
    assert {judge(estimate, 3)["verdict"] for estimate in estimates} == {"helps"}


def test_overall_dice_weighs_test_sets_by_their_images_as_paper_003_does():
    dices = {60: 88.22, 62: 90.83, 100: 90.72, 380: 71.24, 196: 62.25}
    scores = {str(images): Mock(part=Mock(count=images)) for images in dices} | {"pool": Mock(part=Mock(count=162))}
    by_test = {str(images): {"dice": dice, "iou": 1} for images, dice in dices.items()} | {
        "pool": {"dice": 91, "iou": 0}
    }
    setting = Setting("", dict.fromkeys(scores) | {"pool": View.model_validate({"from": ["62", "100"]})}, [], [], [])
    cell = Mock(scores=scores, setting=setting, arm=Mock(task=Mock(needs="mask")))
    overall = _with_overall(cell, by_test)["overall"]
    assert overall == pytest.approx({"dice": 74.27, "iou": 1}, abs=0.005)
