"""Which changes to a study make new work, and which make none."""

import hashlib
import json
import shutil
from collections import Counter

import pytest
import safetensors.numpy

from orchestrator import api
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.stages.part import Part
from orchestrator.stages.synthetic import Block
from orchestrator.stages.trial import Trial
from tests.helpers import generating, planned, run_here
from trainables.errors import UserError
from trainables.tasks.segmentation.settings import UnetPlusPlus


@pytest.fixture
def plan(drawn, tmp_path):
    return lambda *overrides, **sections: planned(tmp_path, *overrides, **generating(drawn) | sections)


@pytest.fixture
def new_work(plan):
    known = {stage.key for stage in plan().stages()}
    return lambda changed: Counter(stage.kind for stage in changed.stages() if stage.key not in known)


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("seeds=3", {"trial": 2, "scores": 2}),
        ("arms.mixed.count=300", {"block": 2, "selection": 1, "trial": 2, "scores": 2}),
        ("arms.mixed.ratio=0.5", {"selection": 1, "trial": 2, "scores": 2}),
        ("arms.mixed.ratio=0", {}),
        ("task.steps=9", {"trial": 4, "scores": 4}),
        ("generators.gan.steps=9", {"generator": 1, "block": 1, "selection": 1, "trial": 2, "scores": 2}),
        ("generators.gan.per_seed=true", {"generator": 1, "block": 1, "selection": 1, "trial": 1, "scores": 1}),
        ("generators.gan.workers=2", {}),
        ("task.gpus=0.25", {}),
        ("task.validate_every=50", {}),
        ("name=other", {}),
    ],
)
def test_a_change_runs_only_what_depends_on_it(plan, new_work, override, expected):
    assert new_work(plan(override)) == expected


def test_another_test_set_runs_only_scoring(plan, new_work, tmp_path):
    draw_dataset(tmp_path / "outside", 4, seed=1)
    assert new_work(plan("datasets.outside={source: outside, split: test}")) == {"part": 1, "scores": 4}


def test_renaming_and_moving_run_nothing(plan, new_work, drawn, tmp_path):
    renamed = plan(
        datasets={"x": {"source": shutil.copytree(drawn, tmp_path / "moved")}},
        generators={"y": generating(drawn)["generators"]["gan"]},
        synthetic={"z": {"generator": "y"}},
        arms={"a": {}, "b": {"add": "z"}},
    )
    assert not new_work(renamed)


def test_the_resolved_study_file_plans_the_same_work(plan, new_work, tmp_path):
    api.describe(plan())
    resolved = tmp_path / "store/studies/test/study.yaml"
    assert "learning_rate: 0.003" in resolved.read_text()
    assert not new_work(api.plan(resolved, tmp_path / "store"))


def test_what_each_use_trains_on(plan):
    arms = {use: {"add": "prior", "use": use, "ratio": 2} for use in ("mix", "only", "pretrain")}
    mix, only, pretrain = (cell.trial for cell in plan("arms.pretrain.pretrain_steps=3", arms=arms).cells[:3])

    def diet(trial):
        return trial.steps, [(each.kind, each.count) for each in trial.train]

    assert diet(mix) == (8, [("part", 42), ("selection", 84)])
    assert diet(only) == (8, [("selection", 84)])
    assert (diet(pretrain.start), diet(pretrain)) == ((3, [("selection", 84)]), (5, [("part", 42)]))


def test_only_scoring_depends_on_test_data_and_validation_only_not_even_that(plan, tmp_path):
    whole = plan()
    test_part = whole.cells[0].scores["drawn"].part.key
    readers = {stage.kind for stage in whole.stages() if test_part in (each.key for each in stage.inputs.values())}
    assert readers == {"scores"}
    exploring = api.plan(tmp_path / "study.yaml", tmp_path / "store", validation_only=True)
    assert test_part not in {stage.key for stage in exploring.stages()}


def test_transfer_paints_the_tasks_masks_and_is_named(plan, tmp_path):
    draw_dataset(tmp_path / "public", 20, seed=1)
    changes = [
        "datasets.public={source: public, split: train}",
        "task.train_on=drawn",
        "generators.gan.train_on=public",
    ]
    transfer = plan(*changes)
    (stream,) = transfer.streams.values()
    assert (stream.generator.train.name, stream.masks.name) == ("public train", "drawn train")
    assert "real images of public train that real lacks" in " ".join(api.describe(transfer)["warnings"])


@pytest.mark.parametrize(
    ("overrides", "caveat"),
    [
        ([], "One trained generator (gan) serves all seeds"),
        (["seeds=1"], "One seed gives no interval"),
        (["seeds=5"], "Wilcoxon p below 0.05 needs 6 seeds"),
        (["datasets.drawn.split=[0.7, 0.2, 0.1]"], "drawn is scored on 3 test group(s)"),
        (["arms.real.augment=none"], "No arm trains on real images alone with augmentation"),
        (["arms.mixed.epochs=2"], "mixed trains for 42 steps and real for 8"),
        (["arms.mixed.epochs=2", "task.multi_scale=true"], "mixed trains for 126 steps and real for 8"),
        (["synthetic.prior.latent=encoder"], "noisy reconstructions of real training images"),
    ],
)
def test_what_could_mislead_is_said(plan, overrides, caveat):
    assert caveat in " ".join(api.describe(plan(*overrides))["warnings"])


def test_a_sound_design_gets_none_of_those_warnings(plan):
    sound = plan("seeds=6", "generators.gan.per_seed=true", "datasets.drawn.split=[0.5, 0.1, 0.4]")
    assert api.describe(sound)["warnings"] == []


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["datasets.drawn.split=train"], "No data set has a test part"),
        (["datasets.drawn.split=test", "task.train_on=drawn"], "drawn has no training images"),
        (["arms.mixed={add: prior, use: only, ratio: 0}"], "would get no images to add"),
        (["arms.mixed.ratio=0.001"], "would get no images to add"),
        (["task={grid: [unetpp, smp]}"], "put the grid on one of its keys"),
        (["arms.mixed={add: prior, use: pretrain, pretrain_steps: 8}"], "come out of the 8 steps"),
    ],
)
def test_a_study_that_cannot_work_is_refused(plan, overrides, message):
    with pytest.raises(UserError, match=message):
        plan(*overrides)


def test_a_source_that_is_gone_resolves_through_its_last_import(plan, new_work, drawn, tmp_path):
    shutil.copytree(drawn, tmp_path / "laptop")
    plan("datasets.drawn.source=laptop")
    shutil.rmtree(tmp_path / "laptop")
    assert not new_work(later := plan("datasets.drawn.source=laptop"))
    assert "laptop is not on this machine" in " ".join(later.notes)
    with pytest.raises(UserError, match="first run `polyplab plan"):
        plan("datasets.drawn.source=laptop", "name=someone-elses")


def test_new_sampling_code_makes_new_trials(plan, new_work, monkeypatch):
    monkeypatch.setattr(Block, "version", 99)
    assert new_work(plan()) == {"block": 1, "selection": 1, "trial": 2, "scores": 2}


def test_a_sets_plain_name_serves_until_it_is_ambiguous(plan, tmp_path):
    with pytest.raises(UserError, match="not trained yet"):
        api.generate(plan("task.steps={grid: [4, 8]}"), "prior", tmp_path / "out")
    with pytest.raises(UserError, match="such as 'prior seed 0'"):
        api.generate(plan("generators.gan.per_seed=true"), "prior", tmp_path / "out")


def test_keys_follow_the_stores_format():
    """If this fails, stores of earlier versions would train again. See docs/architecture.md, "Stages"."""

    def key(*described):
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()[:32]

    part, part_key = Part("any name", "abc", 5), key("part", 1, {"rows": "abc"}, {})
    settings = {"model": "unetpp", "image_size": 256, "steps": 6500, "batch": 16, "schedule": "plateau"}
    settings |= {"checkpoint": "best", "augment": ["flips"], "learning_rate": 1e-4, "width": 32, "seed": 7}
    settings |= {"loss": "dice", "multi_scale": False}
    trial = Trial("any name", UnetPlusPlus(model="unetpp", train_on="x", gpus=0.5), 7, (part,), part)
    assert trial.key == key("trial", 1, settings, {"train 0": part_key, "validation": part_key})


def test_arms_share_the_first_training_that_init_from_names_and_start_from_its_weights(drawn, tmp_path):
    draw_dataset(tmp_path / "other", 20, seed=5)
    datasets = {"a": {"source": drawn}, "b": {"source": tmp_path / "other", "split": "train"}}
    task = {"train_on": "a", "steps": 2, "init_from": {"train_on": "b", "steps": 3}}
    arms = {"real": {}, "plain": {"init_from": None}, "again": {"steps": 1}}
    outputs = run_here(plan := planned(tmp_path, datasets=datasets, task=task, arms=arms, seeds=1))
    real, plain, again = (cell.trial for cell in plan.cells)
    assert real.start.key == again.start.key and plain.start is None
    assert (real.start.steps, [each.name for each in real.start.train]) == (3, ["b train"])
    weights = (safetensors.numpy.load(plan.records[t.folder].read("weights.safetensors")) for t in (real, plain))
    assert [each["1.nodes.0,0.1.num_batches_tracked"] for each in weights] == [5, 2]
    assert "plain and real differ in `init_from`" in " ".join(outputs.caveats)
    with pytest.raises(UserError, match="init_from: no data set is called 'c'"):
        planned(tmp_path, datasets=datasets, task=task | {"init_from": "c"})
