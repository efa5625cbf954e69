from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from orchestrator.analysis.classical import Anova, bootstrap, seeds_for_wilcoxon, wilcoxon
from orchestrator.analysis.comparing import judge
from orchestrator.analysis.interval import Estimate, Source, over_seeds, over_seeds_and_groups
from orchestrator.analysis.results import _with_overall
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
    # Mean squares: seeds 24, groups 14, residual 2. So the seeds give 24 / 6, and the groups (14 - 2) / 6.
    estimate = over_seeds_and_groups(np.array([[0.0, 2, 4], [4, 4, 10]]), np.array(["a", "b", "c"]))
    assert (estimate.difference, *np.ravel(estimate.sources)) == pytest.approx((4, 4, 1, 2, 2))
    assert estimate.half_width(0.05) == pytest.approx(np.sqrt(4 * 12.7062**2 + 2 * 4.30265**2), rel=1e-5)
    assert estimate.half_width(estimate.p) == pytest.approx(4)


def test_folds_get_the_nadeau_bengio_correction():
    assert over_seeds(np.array([1.0, 2, 3, 4, 5]), folds=5).error ** 2 == pytest.approx(2.5 * (1 / 5 + 1 / 4))


@pytest.mark.parametrize("seeds", [3, 5, 10])
@pytest.mark.parametrize(("seed_spread", "group_spread"), [(0.01, 0), (0.01, 0.02), (0.03, 0.02), (0.01, 0.1)])
def test_null_studies_rarely_get_a_verdict(seeds, seed_spread, group_spread):
    random, groups = np.random.default_rng(seeds), np.arange(30).repeat(np.arange(30) % 5 + 1)

    def estimate():
        luck = random.normal(0, seed_spread, (seeds, 1)) + random.normal(0, group_spread, 30)[groups]
        return over_seeds_and_groups(luck + random.normal(0, 0.05, luck.shape), groups)

    studies = [[estimate() for _ in range(4)] for _ in range(2000)]
    for count in (1, 4):
        false = [any(abs(e.difference) > e.half_width(0.05 / count) for e in study[:count]) for study in studies]
        assert 0.005 < np.mean(false) <= 0.065


def test_one_seed_or_one_group_gives_no_interval_and_no_verdict():
    for differences, groups in ((np.ones((1, 4)), np.arange(4)), (np.ones((3, 4)), np.zeros(4))):
        judged = judge(over_seeds_and_groups(differences, groups), 1)
        assert judged["verdict"] == "undecided"
        assert np.isnan([judged["low"], judged["p_adjusted"]]).all()


def test_the_sign_gives_the_verdict():
    verdicts = [judge(Estimate(difference, (Source(1e-6, 5),)), 1)["verdict"] for difference in (0.1, -0.1, 0)]
    assert verdicts == ["helps", "hurts", "undecided"]


def test_an_overwhelming_gain_always_gets_its_verdict():
    random = np.random.default_rng(0)
    estimates = (over_seeds_and_groups(random.normal(0.3, 0.03, (3, 10)), np.arange(10)) for _ in range(1000))
    assert {judge(estimate, 3)["verdict"] for estimate in estimates} == {"helps"}


def test_overall_dice_weighs_test_sets_by_their_images_as_paper_003_does():
    dices = {60: 88.22, 62: 90.83, 100: 90.72, 380: 71.24, 196: 62.25}
    tests = {str(images): Mock(count=images) for images in dices} | {"pool": Mock(count=162)}
    by_test = {str(images): {"dice": dice, "iou": 1} for images, dice in dices.items()} | {
        "pool": {"dice": 91, "iou": 0}
    }
    setting = Setting(
        "", dict.fromkeys(tests) | {"pool": View.model_validate({"from": ["62", "100"]})}, [], [], [], None
    )
    cell = Mock(tests=tests, setting=setting, arm=Mock(task=Mock(needs="mask")))
    overall = _with_overall(cell, by_test)["overall"]
    assert overall == pytest.approx({"dice": 74.27, "iou": 1}, abs=0.005)


@pytest.mark.parametrize("seeds", [3, 5, 10])
def test_when_only_seeds_vary_real_differences_are_found_as_often_as_by_t_tests(seeds):
    random, gain = np.random.default_rng(seeds), 0.01 * stats.t.isf(0.05 / 6, seeds - 1) / seeds**0.5
    studies = random.normal(gain, 0.01, (2000, seeds, 1)) + random.normal(0, 0.01, (2000, seeds, 40))
    ours = np.mean([judge(over_seeds_and_groups(each, np.arange(40)), 3)["verdict"] == "helps" for each in studies])
    theirs = np.mean(stats.ttest_1samp(studies.mean(2), 0, axis=1).pvalue < 0.05 / 3)
    assert 0.4 < theirs < 0.7
    assert ours == pytest.approx(theirs, abs=0.02)


@pytest.mark.parametrize(
    ("negative", "w", "p", "r"),
    [
        ([], 0, 0.0625, 1),
        ([1], 1, 0.125, 0.867),
        ([1, 2], 3, 0.3125, 0.6),
        ([5], 5, 0.625, 0.333),
        ([3, 4], 7, 1, 0.067),
    ],
)
def test_wilcoxon_gives_paper_000s_table(negative, w, p, r):
    differences = np.array([-rank if rank in negative else rank for rank in range(1, 6)]) / 100
    assert list(wilcoxon(differences).values()) == pytest.approx([w, p, r], abs=5e-4)


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9).filter(lambda values: np.count_nonzero(values) > 1))
def test_wilcoxon_with_ties_and_zeros_equals_trying_every_sign(values):
    peer = stats.wilcoxon([each for each in values if each], method=stats.PermutationMethod(n_resamples=np.inf))
    noisy = (0.7 + np.array(values) / 100) - 0.7
    assert (wilcoxon(noisy)["wilcoxon_w"], wilcoxon(noisy)["wilcoxon_p"]) == pytest.approx(tuple(peer))


def test_six_seeds_can_reach_significance_and_nine_after_twelve_comparisons():
    assert (seeds_for_wilcoxon(1), seeds_for_wilcoxon(12)) == (6, 9)


def test_the_bootstrap_agrees_with_scipys():
    differences = np.random.default_rng(0).normal(0.02, 0.02, 12)
    peer = stats.bootstrap([differences], np.mean, method="percentile", rng=1).confidence_interval
    assert list(bootstrap(differences).values()) == pytest.approx(tuple(peer), abs=5e-4)


def test_anova_and_tukey_give_the_worked_numbers_and_scipys_with_a_seed_missing():
    scores = pd.DataFrame({"a": [1.0, 2, 3], "b": [2, 3, 4], "c": [5, 6, 7]})
    assert list(Anova(scores).with_tukey("a", "b").values()) == pytest.approx([13, 0.00659, 0.4827], abs=5e-5)
    assert [Anova(scores).with_tukey(arm, "c")["tukey_p"] for arm in "ab"] == pytest.approx([0.0065, 0.0242], abs=5e-5)
    scores.loc[0, "a"], groups = np.nan, ([2, 3], [2, 3, 4], [5, 6, 7])
    expected = [*stats.f_oneway(*groups), stats.tukey_hsd(*groups).pvalue[0, 2]]
    assert list(Anova(scores).with_tukey("a", "c").values()) == pytest.approx(expected)
