"""Planning studies with StyleGAN, annotators and detectors."""

import shutil
from collections import Counter

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator import api
from orchestrator.analysis.results import questions
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.datasets.problems import without_names
from orchestrator.stages.synthetic import Stream
from tests.helpers import labelled, planned, save
from trainables.errors import UserError

GAN = {"model": "stylegan2", "preset": "tiny"}


@pytest.fixture(scope="module")
def sources(drawn, tmp_path_factory):
    """`real` has two classes of polyp and clear frames, `bare` no annotations, and `sorted` only class folders."""
    folder = tmp_path_factory.mktemp("sources")
    labelled(drawn, folder / "real")
    draw_dataset(folder / "other", 50, seed=1)
    shutil.copytree(folder / "other/images", folder / "bare")
    for number, image in enumerate(sorted((folder / "bare").iterdir())):
        save(folder / "sorted" / ("normal", "lesion")[number % 2] / image.name, "").write_bytes(image.read_bytes())
    return folder


@pytest.fixture
def plan(sources, tmp_path):
    def make(*overrides, added=None):
        extra = {"extra": {"source": sources / added, "annotations": "none", "split": "train"}} if added else {}
        return planned(
            tmp_path,
            "task={model: yolo, preset: tiny, steps: 8, train_on: real}",
            *overrides,
            datasets={"real": {"source": sources / "real"}} | extra,
            generators={"gan": GAN},
            synthetic={"fakes": {"generator": "gan"}},
            arms={"real": {}, "mixed": {"add": "fakes"}},
        )

    return make


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seeds=3", {"trial": 2, "scores": 2}),
        ("synthetic.fakes.classes={flat: 3, round: 1}", {"selection": 1, "trial": 2, "scores": 2}),
        ("synthetic.fakes.keep={consistency: 0.9}", {"annotate": 2, "selection": 1, "trial": 2, "scores": 2}),
        ("synthetic.fakes.annotator={model: unetpp}", {"annotate": 2, "selection": 1, "trial": 3, "scores": 2}),
        ("synthetic.fakes.annotator=real", {}),
        ("generators.gan.micro_batch=4", {}),
        ("generators.gan.clusters=9", {}),
        (
            "generators.gan.micro_batch=2",
            {"generator": 1, "block": 2, "annotate": 2, "selection": 1, "trial": 2, "scores": 2},
        ),
    ],
)
def test_a_change_runs_only_what_depends_on_it(plan, override, expected):
    known = {stage.key for stage in plan().stages()}
    assert Counter(stage.kind for stage in plan(override).stages() if stage.key not in known) == expected


def test_the_annotator_is_the_references_first_trial_and_sees_no_test_image(plan):
    study = plan()
    (selection,) = study.selections
    assert selection.teacher.trial.key == study.cells[0].trial.key
    test_part = study.cells[0].scores["real"].part.key
    assert {s.kind for s in study.stages() if test_part in (each.key for each in s.inputs.values())} == {"scores"}
    assert "fakes is model-labelled, by yolo as in the task, trained on real train" in " ".join(
        api.describe(study)["warnings"]
    )


def test_classes_with_a_polyp_get_equal_shares_and_clear_ones_are_known_from_the_data(plan):
    assert plan().selections[0].quotas == {"flat": 21, "round": 21}
    (selection,) = plan("synthetic.fakes.classes={Flat: 5, no polyp: 1}").selections
    assert (selection.quotas, selection.teacher.no_polyp) == ({"flat": 35, "no polyp": 7}, ("no polyp",))


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=8), st.integers(1, 5000))
def test_quotas_add_up_and_miss_no_share_by_a_whole_image(shares, count):
    quotas = Stream("", None, None, None, dict(enumerate(shares))).quotas(count)
    assert sum(quotas.values()) == count
    assert all(abs(quotas.get(n, 0) - count * share / sum(shares)) < 1 for n, share in enumerate(shares))


def test_an_ablation_grid_shares_its_clusters_its_guide_and_its_starting_point(plan):
    changes = "loss: {grid: [logistic, hinge]}, guidance: {grid: [0, 8]}, condition: {grid: [cluster, centroid]}"
    study = plan(
        "generators.first={model: stylegan2, preset: tiny, condition: none, train_on: extra}",
        f"generators.gan={{model: stylegan2, preset: tiny, init_from: first, clusters: {{flat: 2}}, {changes}}}",
        added="bare",
    )
    kinds = Counter(stage.kind for stage in study.stages())
    assert (kinds["generator"], kinds["prepared"]) == (8 + 1, 2)
    assert study.cells[1].arm.name == "mixed[gan.loss=logistic,gan.guidance=0,gan.condition=cluster]"
    assert "draws on 50 real images of extra train that real lacks" in " ".join(api.describe(study)["warnings"])


def test_the_resolved_study_file_plans_the_same_work(plan, tmp_path):
    study = plan(
        "synthetic.fakes={generator: gan, classes: [flat], annotator: {model: unetpp}, keep: {confidence: 0.9}}"
    )
    again = api.describe(study), api.describe(api.plan(tmp_path / "store/studies/test/study.yaml", tmp_path / "store"))
    assert again[0]["stages"] == again[1]["stages"]


def test_unannotated_frames_are_added_through_the_annotator(plan):
    (selection,) = plan("arms.mixed={add: extra}", added="bare").cells[1].added
    assert (selection.source.count, selection.count, selection.teacher.no_polyp) == (50, 42, ())
    (selection,) = plan("arms.mixed={add: extra, no_polyp: normal}", added="sorted").cells[1].added
    assert selection.teacher.no_polyp == ("normal",)


def test_pooling_frames_for_the_generator_changes_neither_the_reference_nor_the_test_sets(plan):
    pooled = plan("datasets.pool={from: [real, extra]}", "generators.gan.train_on=pool", added="bare")
    assert pooled.generators[0].train.count == 42 + 50
    assert {name: each.key for name, each in pooled.cells[0].scores.items()} == {
        "real": plan().cells[0].scores["real"].key
    }


def test_a_segmenter_that_annotates_for_a_detector_keeps_its_own_recipe(plan):
    study = plan(
        "task.learning_rate=0.01", "task.augment=[mosaic, colour]", "synthetic.fakes.annotator={model: unetpp}"
    )
    model = study.selections[0].teacher.trial.model
    assert (model.learning_rate, model.augment, model.steps) == (0.003, ("colour",), 8)


def test_folders_of_patients_are_no_classes_and_their_names_stay_out_of_shared_text(plan):
    warnings = api.describe(plan(added="sorted"))["warnings"]
    assert "lesion, normal" in " ".join(warnings)
    assert "normal" not in " ".join(map(without_names, warnings))
    grouped = plan("datasets.extra.group=folder", "generators.gan.train_on=extra", added="sorted")
    assert grouped.selections[0].quotas == {"unlabelled": 42}


def test_a_test_set_with_no_polyp_takes_no_share_of_the_error_rate(plan):
    study = plan("datasets.extra.annotations=negative", "datasets.extra.split=test", added="bare")
    assert list(study.cells[0].scores) == ["real", "extra"]
    assert [each.test_set for each in questions(study)] == ["real"]


def test_balancing_fills_each_class_up_to_the_largest_and_asks_no_annotator(plan):
    study = plan("task.model=classifier", "arms.mixed.use=balance")
    real = study.cells[0].catalogue.rows("real", "train")["label"].fillna("no polyp").value_counts()
    (selection,) = study.selections
    assert {count + selection.quotas.get(name, 0) for name, count in real.items()} == {real.max()}
    assert (selection.teacher, study.cells[1].trial.model.classes) == (None, ("flat", "no polyp", "round"))


@pytest.mark.parametrize(
    "change", ["generators.gan.condition=none", "generators.gan.model=fcvgan", "synthetic.fakes.annotator=real"]
)
def test_a_classifier_labels_samples_that_have_no_class_or_checks_them_if_asked(plan, change):
    study = plan("task.model=classifier", change)
    assert study.selections[0].teacher.trial.key == study.cells[0].trial.key


@pytest.mark.parametrize(
    ("prompts", "task", "needs_annotator"),
    [
        ("mask", "unetpp", False),
        ("box", "yolo", False),
        ("box", "unetpp", True),
        ("class", "yolo", True),
        ("[mask, class]", "classifier", False),
    ],
)
def test_psdms_samples_are_annotated_only_where_their_prompts_fall_short(plan, prompts, task, needs_annotator):
    study = plan("generators.gan.model=psdm", f"synthetic.fakes.prompts={prompts}", f"task.model={task}")
    assert bool(study.selections[0].teacher) == needs_annotator


def test_psdms_key_follows_its_columns_and_its_bases_content_but_not_their_places(plan, sources, tmp_path):
    def keys(colour, weights, folder="base"):
        table = pd.read_csv(sources / "real/metadata.csv").assign(colour=colour)
        save(tmp_path / "table.csv", table.to_csv(index=False)), save(tmp_path / folder / "unet/weights", weights)
        study = plan("generators.gan.model=psdm", f"generators.gan.base={folder}", "datasets.real.metadata=table.csv")
        return study.generators[0].key, study.cells[0].trial.key

    generators, references = zip(
        keys("red", "a"), keys("red", "a", "moved"), keys("tan", "a"), keys("red", "b"), strict=True
    )
    assert generators[0] == generators[1]
    assert (len(set(generators)), len(set(references))) == (3, 1)


def test_a_network_file_counts_by_content_and_is_stored_by_planning(plan, tmp_path):
    text = "nc: 1\nbackbone: [[-1, 1, Conv, [{}, 3, 8]]]\nhead: [[[0], 1, Detect, [nc]]]"

    def trial(width):
        save(tmp_path / "mine.yaml", text.format(width)) if width else (tmp_path / "mine.yaml").unlink()
        study = plan("task.network=mine.yaml")
        assert study.is_done(study.cells[0].trial.borrowed)
        return study.cells[0].trial.key

    assert trial(16) != trial(32) == trial(None)


@pytest.mark.parametrize(
    ("overrides", "added", "message"),
    [
        (["task.model=unetpp", "synthetic.fakes.annotator={model: yolo}"], None, "gives only boxes"),
        (["arms.mixed.model=unetpp"], None, "cannot be compared"),
        (["synthetic.fakes.annotator=mixed"], None, "no arm that trains on real images alone"),
        (["arms.mixed.keep={confidence: 0.5}"], None, "move it to that set"),
        (["generators.gan.model=fcvgan", "synthetic.fakes.annotator=real"], None, "come with their masks"),
        (["synthetic.fakes.classes=[flatt]"], None, "Did you mean 'flat'"),
        (["synthetic.fakes.towards=normal"], None, "no training image has that class"),
        (["generators.gan.clusters={sessile: 3}"], None, "`clusters` names 'sessile'"),
        (["generators.gan.condition=none", "synthetic.fakes.classes=[flat]"], None, "knows no classes"),
        (["generators.gan.image_size=96"], None, "power of two"),
        (["generators.gan.init_from=gan"], None, "in a circle"),
        (["generators.first={model: stylegan2}", "generators.gan.init_from=first"], None, "cannot start from first"),
        (["task.model=classifier", "synthetic.fakes.annotator={model: unetpp}"], None, "gives only masks"),
        (["synthetic.fakes.annotator={model: classifier}"], None, "gives only classes"),
        (["task.model=classifier", "task.classes=[flat, round]"], None, "has images of the class no polyp"),
        (["task.model=classifier", "task.train_on=extra"], "bare", "extra has no labels"),
        (["arms.mixed.use=balance", "generators.gan.model=fcvgan"], None, "needs a generator that takes a class"),
        (["arms.mixed={add: fakes, use: balance, ratio: 2}"], None, "works out how many"),
        (["arms.mixed.use=balance", "generators.gan.train_on=extra"], "bare", "`use: balance` needs images of flat"),
        (["generators.gan.model=psdm", "synthetic.fakes.prompts=text"], None, "learns no text prompt"),
        (
            ["generators.gan.model=psdm", "generators.gan.train_on=extra", "datasets.extra.split=[0.8, 0.2, 0]"],
            "bare",
            "learns no mask prompt",
        ),
        (["generators.gan.model=psdm", "arms.mixed.use=balance"], None, "is not drawn by class"),
        (["generators.gan.model=psdm", "synthetic.fakes.texts=red"], None, "no effect unless `prompts` has text"),
        (["generators.gan.batch=7"], None, "groups of 4"),
        (["arms.mixed.classes=[flat, round]"], None, "scores cannot be compared"),
        (["task.classes=[flat]"], None, "has lesions of the class round"),
        (
            ["task.classes=[flat, round]", "generators.gan.model=fcvgan"],
            None,
            "fakes ×42 has lesions of the class polyp",
        ),
        (["task.network=lost.pt"], None, "lost.pt does not exist"),
        (["task.train_on=extra"], "bare", "extra has no boxes"),
        (["arms.mixed={add: extra}"], "sorted", "cannot tell which have a polyp"),
        (["generators.gan.train_on=extra"], "sorted", "cannot tell which have a polyp"),
        (["generators.gan.train_on=extra", "generators.gan.guidance=8"], "bare", "needs two classes"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(plan, overrides, added, message):
    with pytest.raises(UserError, match=message):
        plan(*overrides, added=added)
