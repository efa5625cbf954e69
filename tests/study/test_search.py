"""Searches, with scripted scores in place of training."""

import math

import pytest

from infra.records import Attempt
from orchestrator import api
from orchestrator.analysis.outcome import gather
from orchestrator.analysis.searches import candidates
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.stages.candidate import record_failures
from tests.helpers import generating, planned
from trainables.errors import UserError

RATE = "task.learning_rate={search: {low: 0.0001, high: 1, log: true}}"


@pytest.fixture
def plan(drawn, tmp_path):
    return lambda *overrides: planned(tmp_path, *overrides, **generating(drawn), search={"candidates": 10, "round": 3})


def searched(plan):
    """The best rate is 0.01."""
    while open_ := [each for each in plan.candidates if not plan.is_done(each)]:
        for each in open_:
            score = 1 / (1 + abs(2 + math.log10(each.scores.trial.model.learning_rate)))
            plan.records.commit(Attempt(plan.store, each.folder), {"score": score})
        plan = plan.again()
    return plan


def test_every_arm_gets_the_budget_and_its_winner_runs_on_all_seeds(plan):
    first = plan(RATE)
    assert [len(each.candidates) for each in first.searches] == [3, 3]
    assert not any(cell.scores for cell in first.cells)
    table = candidates(last := searched(first))
    assert table.groupby("arm")["round"].agg(list).tolist() == [[1, 1, 1, 2, 2, 2, 3, 3, 3, 4]] * 2
    for cell in last.cells:
        best = table.query("arm == @cell.arm.name").nlargest(1, "score").iloc[0]
        assert (best["values"], best["outcome"]) == (f"task.learning_rate={cell.trial.model.learning_rate:g}", "winner")
        assert cell.scores and 0.003 < cell.trial.model.learning_rate < 0.03


def test_it_repeats_from_the_store_and_one_more_seed_searches_nothing_anew(plan):
    keys = [each.key for each in searched(plan(RATE)).candidates]
    assert [each.key for each in plan(RATE, "seeds=3").candidates] == keys
    assert plan(RATE, "search.seed=1").candidates[0].key not in keys


def test_it_sees_validation_images_only_with_a_seed_of_its_own_and_anew_in_each_fold(plan):
    folded = plan(RATE, "datasets.drawn.split={folds: 2}", "seeds=[4294967295, 1]")
    assert len(folded.searches) == 4
    for search in folded.searches:
        (cell,) = (c for c in folded.by_arm["", search.arm] if c.fold == search.fold)
        for scores in (each.scores for each in search.candidates):
            assert (scores.part.key, scores.trial.train[0].key) == (cell.trial.validation.key, cell.real.key)
            assert scores.trial.seed not in folded.study.seeds
    assert not {cell.tests["drawn"].key for cell in folded.cells} & {stage.key for stage in folded.stages()}


def test_a_generators_keys_are_searched_for_the_arms_that_use_it_and_unequal_tuning_is_said(plan):
    first = plan("generators.gan.steps={search: {low: 2, high: 50}}", "arms.mixed.ratio={search: {low: 1, high: 2}}")
    assert [each.arm for each in first.searches] == ["mixed"] and not first.streams
    assert any(each.shown["arms.mixed.ratio"] % 1 for each in first.candidates)
    assert "mixed is the best of 10 candidates, and real has nothing to search" in " ".join(
        api.describe(first)["warnings"]
    )
    last = searched(first)
    steps = last.searches[0].winner.shown["generators.gan.steps"]
    assert [(each.name, each.generator.steps) for each in last.streams.values()] == [
        (f"prior[gan.steps={steps}]", steps)
    ]


def test_only_a_models_own_failure_counts_as_an_answer(plan):
    first = plan(RATE, "arms={real: {}}", "synthetic={}", "search={candidates: 2, round: 2}")
    trials = [each.scores.trial.key for each in first.candidates]
    record_failures(
        first.candidates, first.records, dict(zip(trials, ["ModelError: NaN", "its worker died"], strict=True))
    )
    assert list(candidates(first)["outcome"]) == ["failed", "to run"]
    assert trials[0] not in {stage.key for stage in first.missing()}
    record_failures(first.candidates, first.records, dict.fromkeys(trials, "ModelError: NaN."))
    outputs = gather(first.again(), {})
    assert outputs.unfinished == 1 and "Every candidate of real failed (ModelError)" in " ".join(outputs.caveats)


def test_helpers_learn_with_defaults_and_a_brought_sets_limits_can_be_searched(plan, tmp_path):
    draw_dataset(tmp_path / "mine", 20, seed=1)
    brought = "synthetic.prior={source: mine, keep: {agreement: {search: [0.1, 0.2]}}}"
    last = searched(plan(RATE, brought))
    checkers = [each.sieve.scorers["agreement"](each.source).trial for each in last.selections]
    assert {each.model.learning_rate for each in checkers} == {3e-3}
    with pytest.raises(UserError, match="asks for 42 images of prior, which has 20"):
        plan(brought, "arms.mixed.ratio={search: {low: 0.1, high: 1}}")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("datasets.drawn.train_fraction={search: [0.5, 1]}", "Use a grid"),
        ("task.model={search: [unetpp, smp]}", "says what is compared"),
        ("task.learning_rate={search: {low: 0, high: 1, log: true}}", "above 0 with `log`"),
        ("task.batch={search: [4, 1]}", "task.batch: should be greater than or equal to 2"),
        ("task.batch={search: {low: 2, hihg: 4}}", "Did you mean 'high'"),
        ("synthetic.idle={generator: gan, seed: {search: [1, 2]}}", "no arm depends on this value"),
    ],
)
def test_a_search_that_cannot_work_is_refused(plan, override, message):
    with pytest.raises(UserError, match=message):
        plan(override)
