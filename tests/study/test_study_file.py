"""What a study file means, and what its mistakes are answered with."""

import pytest

from search_spaces.loading import load_study
from tests.helpers import save
from trainables.errors import UserError

STUDY = """\
name: example
seeds: 2
datasets:
  kvasir: {source: data}
  clinic: {source: more, split: test}
generators:
  gan: {model: fcvgan, preset: tiny, workers: 2}
synthetic:
  prior: {generator: gan}
  encoded: {generator: gan, latent: encoder}
task:
  model: unetpp
  learning_rate: 1e-3
arms:
  real: {}
  mixed: {add: prior, ratio: {grid: [0.5, 1]}}
  both: {add: [prior, encoded], use: pretrain, versus: [real, mixed]}
"""


@pytest.fixture
def load(tmp_path):
    return lambda *overrides, text=STUDY: load_study(save(tmp_path / "study.yaml", text), overrides)


def test_grids_in_arms_multiply_them_and_versus_names_a_whole_family(load):
    (setting,) = load().settings
    assert [(arm.name, reference.name) for arm, reference in setting.pairs] == [
        ("mixed[ratio=0.5]", "real"),
        ("mixed[ratio=1]", "real"),
        ("both", "real"),
        ("both", "mixed[ratio=0.5]"),
        ("both", "mixed[ratio=1]"),
    ]


def test_a_generators_grid_multiplies_only_the_arms_that_use_it_and_each_once(load):
    (setting,) = load("generators.gan.variant={grid: [full, cvae]}", "arms.mixed.ratio=1").settings
    assert [arm.name for arm in setting.arms] == [
        "real",
        "mixed[gan.variant=full]",
        "mixed[gan.variant=cvae]",
        "both[gan.variant=full]",
        "both[gan.variant=cvae]",
    ]
    assert [each.generator.model.variant for each in setting.arms[-1].additions] == ["cvae", "cvae"]


def test_grids_in_task_and_datasets_multiply_the_whole_comparison(load):
    study = load("task.steps={grid: [5, 9]}", "datasets.kvasir.train_fraction={grid: [0.1, 1]}")
    assert [setting.name for setting in study.settings] == [
        f"kvasir.train_fraction={fraction},steps={steps}" for fraction in (0.1, 1) for steps in (5, 9)
    ]
    assert {arm.task.steps for arm in study.settings[1].arms} == {9}


def test_own_settings_beat_presets_and_arms_beat_the_task(load):
    study = load("generators.gan.width=5", "arms.mixed.model=smp", "task.width=3", "arms.real.augment=[colour, flips]")
    real, mixed = study.settings[0].arms[:2]
    generator = mixed.additions[0].generator.model
    assert (generator.width, generator.max_width, generator.train_on) == (5, 128, "kvasir")
    assert (real.task.width, real.task.augment, mixed.task.augment) == (3, ("flips", "colour"), ("flips",))
    assert (mixed.task.encoder, mixed.task.learning_rate) == ("resnet34", 0.001)


def test_a_file_from_windows_in_other_letter_case_means_the_same(load):
    text = (
        STUDY.replace("task:", "Task:")
        .replace("model: unetpp", "MODEL: UNetPP")
        .replace("use: pretrain", "Use: Pretrain")
    )
    assert load(text="\ufeff\n\n" + text.replace("\n", "\r\n")).settings == load().settings


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ("learning_rate", "lerning_rate", "line 13: task.lerning_rate: unknown key. Did you mean 'learning_rate'?"),
        ("ratio:", "ration:", "line 16: arms.mixed.ration: unknown key. Did you mean 'ratio'?"),
        ("seeds:", "seed:", "line 2: seed: unknown key. Did you mean 'seeds'?"),
        ("source: data", "sorce: data", "line 4: datasets.kvasir.sorce: unknown key. Did you mean 'source'?"),
        ("latent:", "latnt:", "line 10: synthetic.encoded.latnt: unknown key. Did you mean 'latent'?"),
        ("model: unetpp", "model: unet", "line 12: task.model: unknown model 'unet'. Did you mean 'unetpp'?"),
        ("add: prior,", "add: prio,", "line 16: arms.mixed.add: no synthetic set or data set is called 'prio'"),
        ("1e-3", "fast", "line 13: task.learning_rate: should be a valid number"),
        ("[0.5, 1]", "[0.5, -1]", "line 16: arms.mixed.ratio: should be greater than or equal to 0, but is -1"),
        ("workers: 2", "workers: 3", "line 7: generators.gan: a batch of 16 cannot be shared equally among 3"),
        ("workers: 2", "variant: gan", "line 10: synthetic.encoded: the variant 'gan' has no encoder"),
        ("preset: tiny", "preset: small", "line 7: generators.gan: unknown preset 'small'. Choose from: tiny."),
        ("real: {}", "real: {ratio: 2}", "line 15: arms.real: `ratio` has no effect without `add`"),
        ("real: {}", "real: {steps: {grid: [1, 2]}}", "line 15: arms.real: the first arm is the reference"),
        ("  both:", "  real:", 'line 17: not valid YAML: found duplicate key "real"'),
        ("split: test", "split: [70, 15, 15]", "line 5: datasets.clinic.split: the shares must add up to 1"),
        ("split: test", "split: {folds: 5}", "say which data set it learns from"),
        ("source: data", "source: data, split: {folds: 5}", "line 2: seeds: with 5 folds there are 5 seeds"),
        ("name: example", "name: ../up", "line 1: name: this names a folder"),
        ("seeds: 2", "seeds: [1, 1]", "line 2: seeds: give a count"),
        ("seeds: 2", "seeds: " + "[" * 50 + "]" * 50, "nested 20 deep"),
    ],
)
def test_a_mistake_gets_its_line_its_cause_and_a_fix(load, before, after, message):
    with pytest.raises(UserError) as refusal:
        load(text=STUDY.replace(before, after))
    assert message in str(refusal.value)


def test_a_mistake_in_an_override_points_at_the_override(load):
    with pytest.raises(UserError, match=r"--set task\.stepz=5: task\.stepz: unknown key"):
        load("task.stepz=5")


def test_aliases_that_would_fill_the_memory_are_refused(load):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}' if n else 'x'] * 9)}]" for n in range(12)]
    with pytest.raises(UserError, match="100,000 values"):
        load(text="\n".join(levels))
