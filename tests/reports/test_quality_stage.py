"""What the quality stages find in sets whose faults are known, and filtering by their scores."""

import pytest

from infra import shards
from orchestrator import api
from orchestrator.stages.job import carry_out_here
from tests.helpers import generating, planned, run_here
from trainables.errors import ModelError, UserError

PLANTED = {f"drawn-{number:04}" for number in range(16)}


@pytest.fixture
def quality(judged):
    return judged[1].quality.set_index(["set", "metric"])


def kept(plan, tmp_path):
    return shards.read_listing(carry_out_here(plan.by_arm["", "kept"][0].added[0], plan.records, tmp_path))


def test_planted_copies_are_caught_and_held_out_images_are_not(judged, quality):
    plan = judged[0]
    (planted,) = (each for each in plan.assessments.values() if each.name == "planted")
    scores = planted.quality.sample.per_image(plan.records)
    assert set(scores.index[scores["is_copy"]]) == PLANTED
    assert quality.loc["planted", "near_copies"][["value", "real"]].tolist() == [0.5, 0]
    assert quality.loc["astray", "near_copies"]["value"] == 0
    assert scores["correlation"][["drawn-0003", "drawn-0007"]].min() > 0.98 > scores["correlation"][16:].max()
    assert "50.0% of the samples of planted are near copies of real images." in judged[1].caveats


def test_an_export_leaves_the_copies_out_and_counts_them(judged, tmp_path):
    assert api.export_set(judged[0], "planted", tmp_path / "out") == api.Written(16, 16)
    assert not PLANTED & {path.stem for path in (tmp_path / "out/images").iterdir()}
    assert api.export_set(judged[0], "planted", tmp_path / "all", keep_copies=True) == api.Written(32, 0)


def test_a_collapsed_class_is_named_and_the_other_is_not(judged, quality):
    red = quality.loc["classes", "diversity[red]"]
    assert quality.loc["classes", "diversity[blue]"]["value"] == pytest.approx(0, abs=1e-4)
    assert red["value"] == pytest.approx(red["real"], rel=0.4)
    (caveat,) = (each for each in judged[1].caveats if "of classes are much alike" in each)
    assert "class blue of classes" in caveat


def test_models_that_learnt_from_real_images_check_masks_and_classes(judged, quality):
    astray, planted = (quality.loc[name, "agreement"] for name in ("astray", "planted"))
    assert astray["value"] < 0.6 * planted["value"]
    assert quality.loc["classes", "class_agreement"][["value", "real"]].min() > 0.9
    assert [each[:21] for each in judged[1].caveats if "may not show" in each] == ["The samples of astray"]
    checkers = {check.trial.key for each in judged[0].assessments.values() for check, _ in each.checks.values()}
    assert len(checkers - {cell.trial.key for cell in judged[0].cells}) == 1  # the segmenter is the reference arm's


def test_every_distribution_measure_has_its_floor_at_the_same_n(judged, quality):
    assert set(quality["images"]["astray"]) == {judged[0].cells[0].real.count // 2}
    assert quality.loc["astray"].loc[["fid", "kid", "precision", "recall"], "real"].notna().all()
    assert quality.loc["astray", "fid"]["value"] > 2 * quality.loc["astray", "fid"]["real"]  # it has no blue frames


def test_no_stage_of_quality_reads_test_images(judged):
    plan = judged[0]
    tested = {
        each
        for part in plan.cells[0].tests.values()
        for each in shards.read_listing(plan.records[part.folder])["digest"]
    }
    for stage in (stage for stage in plan.stages() if stage.kind != "scores"):
        for part in (each for each in stage.inputs.values() if each.kind == "part"):
            assert not tested & set(shards.read_listing(plan.records[part.folder])["digest"])


def test_keep_leaves_out_copies(replan, tmp_path):
    plan = replan("synthetic.planted.keep={copies: false}", "arms.kept={add: planted}")
    assert len(ids := set(kept(plan, tmp_path)["id"])) == 16
    assert not ids & PLANTED


def test_keep_draws_until_enough_agree_with_their_masks(replan, tmp_path):
    plan = replan("synthetic.astray.keep={agreement: 0.4}", "arms.kept={add: astray, count: 60}")
    chosen, selection = kept(plan, tmp_path), plan.by_arm["", "kept"][0].added[0]
    passing = [
        id
        for piece in selection.needs(plan.records)
        for id, counts in piece.scorers["agreement"].read(plan.records).records.set_index("id").iterrows()
        if 2 * counts["overlap"] >= 0.4 * (counts["predicted"] + counts["true"])
    ]
    assert list(chosen["id"]) == passing[:60]
    assert plan.records[selection.folder].facts["classes"]["all"]["drawn"] > 128
    with pytest.raises(ModelError, match=r"only 0 of 128 .* loosen `keep`"):
        kept(replan("synthetic.astray.keep={max_correlation: -1}", "arms.kept={add: astray, count: 5}"), tmp_path)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("synthetic.classes.keep={agreement: 0.5}", "must come with masks or boxes"),
        ("synthetic.astray.keep={class_probability: 0.5}", "must have classes"),
        ("quality.segmenter={model: classifier}", "cannot serve as one"),
        ("quality.reference=rael", "Did you mean 'real'"),
    ],
)
def test_what_cannot_be_judged_is_refused(replan, override, message):
    with pytest.raises(UserError, match=message):
        replan(override)


def test_a_study_with_no_task_ranks_its_sets(judged, tmp_path):
    source = judged[0].study.folder
    planned(tmp_path, **generating(source / "real", steps=1) | {"arms": None})
    changes = [
        "task=null",
        f"synthetic.planted={{source: {source}/planted}}",
        "quality={features: none, segmenter: false, samples: 32}",
        "datasets.drawn.crop=true",
    ]
    run_here(api.plan(tmp_path / "study.yaml", tmp_path / "store", changes))
    assert "the sets rank: planted " in (tmp_path / "store/studies/test/report.html").read_text()
