"""Splits, and that nothing which is scored can be learnt from."""

import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.stats import wasserstein_distance

from infra import shards
from orchestrator import api
from orchestrator.analysis import results
from orchestrator.datasets import fingerprints, pictures, preparation
from orchestrator.datasets.dealing import deal, nested_order
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.stages.stage import walk
from tests.helpers import frame, generating, planned, save, splits
from trainables.errors import UserError

SHARES = {"train": 0.7, "val": 0.15, "test": 0.15}


def table_of(group_sizes, seed):
    units = [f"g{number}" for number, size in enumerate(group_sizes) for _ in range(size)]
    shares = np.random.default_rng(seed).choice([0, 0.02, 0.1, 0.3], len(units))
    columns = {"unit": units, "polyp_share": shares, "boxes": None, "label": None, "width": 9, "height": 9}
    return pd.DataFrame({"id": [f"i{n}" for n in range(len(units))]} | columns)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=60), st.integers(0, 99))
def test_groups_stay_whole_no_part_is_empty_and_order_does_not_matter(sizes, seed):
    table = table_of(sizes, seed)
    parts = deal(table, SHARES, None, seed, {})
    assert parts.groupby(table["unit"]).nunique().max() == 1
    assert set(parts) == set(SHARES)
    assert deal(table.sample(frac=1, random_state=seed), SHARES, None, seed, {}).sort_index().equals(parts)


@given(st.integers(20, 400), st.integers(0, 99))
def test_each_size_of_polyp_is_shared_out_evenly_also_in_subsets(count, seed):
    table = table_of([1] * count, seed)
    counts = pd.crosstab(table["polyp_share"], deal(table, SHARES, None, seed, {}))
    for part, share in SHARES.items():
        assert (counts[part] - share * counts.sum(axis=1)).abs().max() < 2
    third = table.loc[nested_order(table, None, seed)[: count // 3], "polyp_share"].value_counts()
    assert third.sub(table["polyp_share"].value_counts() / 3, fill_value=0).abs().max() < 2


def ids(table, split, dataset=None):
    return set(table["id"][(table["split"] == split) & (table["dataset"] == (dataset or table["dataset"]))])


@pytest.fixture
def source(drawn, root):
    """The drawn set, with a label and a centre for each patient."""
    shutil.copytree(drawn, root)
    table = pd.read_csv(root / "metadata.csv")
    patient = table.index // 2
    table.assign(centre=[f"C{p % 3}" for p in patient], label=np.where(patient % 5, "sessile", "flat")).to_csv(
        root / "metadata.csv", index=False
    )
    return root


def names(numbers):
    return [f"drawn-{number:04}" for number in numbers]


def test_the_default_split_follows_the_tables_groups_and_its_seed(source, tmp_path):
    table = splits(tmp_path, a={"source": source})
    assert table["split"].value_counts()["train"] == 42
    assert table.groupby("group")["split"].agg(["size", "nunique"]).drop_duplicates().to_numpy().tolist() == [[2, 1]]
    assert ids(splits(tmp_path, a={"source": source, "split_seed": 1}), "test") != ids(table, "test")


def test_stratifying_by_label(source, tmp_path):
    table = splits(tmp_path, a={"source": source, "stratify": "label", "split": [0.34, 0.33, 0.33]})
    flat = table[table["id"].isin(names(n for n in range(60) if n // 2 % 5 == 0))]
    assert flat["split"].value_counts().tolist() == [4, 4, 4]


def test_training_fractions_are_nested_and_validation_shrinks_to_twenty(tmp_path):
    draw_dataset(tmp_path / "many", 200, side=32)
    whole, half, tenth = (splits(tmp_path, a={"source": "many", "train_fraction": f}) for f in (1, 0.5, 0.1))
    assert ids(tenth, "train") < ids(half, "train") < ids(whole, "train")
    assert len(ids(tenth, "train")) == round(len(ids(whole, "train")) / 10)
    assert len(ids(tenth, "val")) == 20 < len(ids(whole, "val"))
    assert ids(tenth, "test") == ids(whole, "test")


def test_leaving_a_centre_out(source, tmp_path):
    table = splits(tmp_path, a={"source": source, "split": {"test": {"Centre": "c2"}}})
    assert ids(table, "test") == set(names(n for n in range(60) if n // 2 % 3 == 2))
    assert len(ids(table, "val")) == 6
    with pytest.raises(UserError, match=r"no image has centre 'C9'\. There are: C0, C1, C2"):
        splits(tmp_path, a={"source": source, "split": {"test": {"centre": "C9"}}})


def test_id_lists_are_followed_and_checked(source, tmp_path):
    dataset = {"source": source, "split": {"test": "test.txt"}}
    save(tmp_path / "test.txt", "\ufeffDRAWN-0000.jpg\r\n\r\ndrawn-0001\r\n")
    assert ids(splits(tmp_path, a=dataset), "test") == set(names([0, 1]))
    save(tmp_path / "test.txt", "drawn-0000\ndrawn-9999")
    with pytest.raises(UserError, match="match no image, or several: drawn-9999"):
        splits(tmp_path, a=dataset)


def test_a_split_through_a_group_needs_allow_overlap_and_marks_the_report(source, tmp_path):
    save(tmp_path / "test.txt", "drawn-0000")
    dataset = {"source": source, "split": {"test": "test.txt"}}
    with pytest.raises(UserError, match="allow_overlap: true"):
        splits(tmp_path, a=dataset)
    plan = planned(tmp_path, datasets={"a": dataset | {"allow_overlap": True}})
    assert not ids(results.splits(plan), "dropped")
    assert any("overlaps" in warning for warning in api.describe(plan)["warnings"])


def test_ready_made_splits_are_kept_and_get_validation_data(source, tmp_path):
    table = pd.read_csv(source / "metadata.csv")
    table.assign(split=np.where(table.index < 10, "Test", "training")).to_csv(source / "metadata.csv", index=False)
    found = splits(tmp_path, a={"source": source})
    assert ids(found, "test") == set(names(range(10)))
    assert len(ids(found, "val")) == 8


def test_each_fold_tests_other_groups_and_has_its_own_generator(source, tmp_path):
    sections = generating(source)
    sections["datasets"]["drawn"]["split"] = {"folds": 3}
    plan = planned(tmp_path, **sections, seeds=None)
    table = results.splits(plan)
    assert sorted(table["id"][table["split"] == "test"]) == names(range(60))
    assert table.groupby(["fold", "group"])["split"].nunique().max() == 1
    assert set(table.groupby("fold")["split"].nunique()) == {3}
    assert sum(stage.kind == "generator" for stage in plan.stages()) == 3


def plant(source, id, target, name):
    """A copy that is renamed, resized and re-encoded."""
    for kind, suffix, how in (("images", "jpg", Image.BICUBIC), ("masks", "png", Image.NEAREST)):
        save(
            target / kind / f"{name}.{suffix}",
            np.asarray(Image.open(source / kind / f"{id}.png").resize((150, 120), how)),
        )


def test_copies_within_a_source_form_one_group(source, tmp_path):
    plant(source, "drawn-0007", source, "copy")
    table = splits(tmp_path, a={"source": source}).set_index("id")
    assert table.loc[["copy", "drawn-0006", "drawn-0007"], ["group", "split"]].nunique().tolist() == [1, 1]


def test_copies_of_test_images_are_dropped_from_data_sets_and_brought_sets(source, tmp_path):
    draw_dataset(tmp_path / "outside", 6, seed=1)
    draw_dataset(tmp_path / "fakes", 6, seed=2)
    plant(tmp_path / "outside", "drawn-0001", source, "copy")
    plant(tmp_path / "outside", "drawn-0002", tmp_path / "fakes", "copy")
    plan = planned(
        tmp_path,
        datasets={"a": {"source": source, "split": "train"}, "b": {"source": "outside", "split": "test"}},
        synthetic={"mine": {"source": "fakes"}},
        arms={"real": {}, "mixed": {"add": "mine"}},
    )
    dropped = results.splits(plan).query("split == 'dropped'")[["dataset", "id", "reason"]]
    assert dropped.to_numpy().tolist() == [
        ["a", "copy", "copy of b:drawn-0001"],
        ["mine", "copy", "copy of b:drawn-0002"],
    ]
    assert list(shards.read_listing(plan.records[plan.cells[1].added[0].folder])["id"]) == names(range(6))


def test_the_shareable_report_counts_dropped_images_without_naming_them(source, tmp_path):
    draw_dataset(tmp_path / "outside", 2, seed=1)
    plant(tmp_path / "outside", "drawn-0001", source, "jane-doe")
    plan = planned(
        tmp_path, datasets={"a": {"source": source, "split": "train"}, "b": {"source": "outside", "split": "test"}}
    )
    assert "jane-doe" in " ".join(api.report(plan).caveats)
    report = (tmp_path / "store/studies/test/report.html").read_text()
    assert "1 images of a are dropped" in report
    assert "jane-doe" not in report


def test_a_patient_holds_across_the_data_sets_of_a_cohort(source, tmp_path):
    draw_dataset(tmp_path / "later", 60, seed=1)
    shutil.copy(source / "metadata.csv", tmp_path / "later")

    def study(first, second):
        return splits(tmp_path, a={"source": source} | first, b={"source": "later"} | second)

    for first in ({}, {"cohort": "oslo"}):
        with pytest.raises(UserError, match="same `cohort`"):
            study(first, {})
    together = study({"cohort": "oslo"}, {"cohort": "Oslo", "split_seed": 5})
    assert together.groupby("group")["split"].nunique().max() == 1
    held_out = study({"cohort": "oslo", "split": "train"}, {"cohort": "oslo", "split": {"test": {"centre": "C1"}}})
    assert ids(held_out, "dropped", "a") == ids(held_out, "test", "b")
    assert not ids(study({"cohort": "oslo"}, {"cohort": "lyon"}), "dropped")


def test_a_view_pools_and_filters_inherits_splits_and_counts_copies_once(source, tmp_path):
    shutil.copytree(source, tmp_path / "twin")
    datasets = {
        "a": {"source": source},
        "b": {"source": "twin"},
        "flat": {"from": ["a", "b"], "where": {"label": "flat"}},
    }
    table = splits(tmp_path, **datasets).set_index(["dataset", "id"])["split"]
    assert list(table["flat"].index) == names(n for n in range(60) if n // 2 % 5 == 0)
    assert table["flat"].equals(table["a"][table["flat"].index])


@pytest.mark.parametrize("preparation", [{}, {"match_histogram": True, "crop": True}])
def test_replacing_the_test_images_changes_no_training(source, tmp_path, preparation):
    """A stage is a function of what its key hashes, so equal keys mean equal weights."""
    save(tmp_path / "test.txt", "\n".join(names(range(10))))
    sections = generating(source)
    sections["datasets"]["drawn"] |= {"split": {"test": "test.txt"}} | preparation

    def keys():
        stages = planned(tmp_path, **sections).stages()
        return [
            {each.key for each in stages if each.kind in kinds}
            for kinds in (("generator", "block", "trial"), ["scores"])
        ]

    trained, scored = keys()
    draw_dataset(tmp_path / "others", 10, seed=3)
    for kind in ("images", "masks"):
        shutil.copytree(tmp_path / "others" / kind, source / kind, dirs_exist_ok=True)
    assert keys()[0] == trained
    assert not keys()[1] & scored


def test_histogram_matching_brings_a_tinted_test_set_to_the_training_colours(source, tmp_path):
    draw_dataset(tmp_path / "tinted", 4, seed=1)
    for file in (tmp_path / "tinted/images").iterdir():
        save(file, np.asarray(Image.open(file))[..., ::-1].copy())
    datasets = {"a": {"source": source}, "b": {"source": "tinted", "split": "test", "match_histogram": True}}
    plan = planned(tmp_path, datasets=datasets)

    def lit_pixels(part):
        rows = shards.read_rows(plan.store, shards.read_listing(plan.records[part.folder]))
        pixels = np.concatenate([pictures.stored_image(row["image"]).reshape(-1, 3) for row in rows])
        return pixels[pixels.max(1) > preparation.LIT]

    training, test = lit_pixels(plan.cells[0].real), lit_pixels(plan.cells[0].scores["b"].part)
    assert max(wasserstein_distance(training[:, channel], test[:, channel]) for channel in range(3)) < 2


def test_the_search_for_copies_equals_comparing_every_pair(monkeypatch):
    monkeypatch.setattr(fingerprints, "TILE", 7)
    prints = [fingerprints.fingerprint(frame(number % 17)[0]) for number in range(40)]
    expected = [[i, j] for i in range(40) for j in range(i + 1, 40) if i % 17 == j % 17]
    assert fingerprints.matches(prints).tolist() == expected
    assert fingerprints.matches(prints[:3], prints[10:20]).tolist() == [[0, 7], [1, 8], [2, 9]]


def test_copies_of_real_frames_are_known_also_when_displaced_and_other_frames_are_not(real_data):
    files = sorted((real_data / "Kvasir-SEG/images").iterdir())[:160]
    frames = [cv2.resize(cv2.imread(file, cv2.IMREAD_COLOR_RGB), (128, 128)) for file in files]
    real, others = (list(map(fingerprints.fingerprint, each)) for each in (frames[:100], frames[100:]))
    moved = [fingerprints.fingerprint(np.roll(each, (2, -2), (0, 1))[:, ::-1].copy()) for each in frames[:100]]
    assert fingerprints.reproduce(moved, real).mean() > 0.95
    assert not fingerprints.reproduce(others, real).any()


def test_a_split_of_frames_with_no_known_patient_gets_a_warning(source, tmp_path):
    pd.read_csv(source / "metadata.csv")[:40].to_csv(source / "metadata.csv", index=False)
    warnings = api.describe(planned(tmp_path, datasets={"a": {"source": source}}))["warnings"]
    assert "a names no patient or video for 20 images" in " ".join(warnings)


def test_a_training_fraction_holds_for_generator_masks_annotator_and_filters(source, tmp_path):
    sections = generating(source) | {"quality": {"features": "none"}}
    sections["datasets"]["drawn"]["train_fraction"] = 0.5
    sections["generators"]["style"] = {"model": "stylegan2", "preset": "tiny"}
    sections["synthetic"]["prior"]["keep"] = {"agreement": 0.5, "realism": 0.5, "copies": False}
    sections["synthetic"]["bare"] = {"generator": "style"}
    sections["arms"]["mixed"]["add"] = ["prior", "bare"]
    plan = planned(tmp_path, **sections)
    table, behind = results.splits(plan), list(walk(plan.cells[1].added, plan.records))
    assert {"generator", "annotate", "agreement", "likeness"} <= {stage.kind for stage in behind}
    seen = {id for each in behind if each.kind == "part" for id in shards.read_listing(plan.records[each.folder])["id"]}
    assert seen == ids(table, "train") | ids(table, "val")
    assert len(ids(table, "train")) == 21


@pytest.mark.parametrize("edited", ["mask", "label"])
def test_an_edited_annotation_trains_anew(source, tmp_path, edited):
    def trial():
        return planned(tmp_path, datasets={"a": {"source": source, "split": {"test": "test.txt"}}}).cells[0].trial

    save(tmp_path / "test.txt", "\n".join(names(range(10))))
    parts = {key: each.key for key, each in trial().inputs.items()}
    if edited == "mask":  # turned, it keeps its area, and so its place in the split
        for file in (source / "masks").iterdir():
            save(file, np.asarray(Image.open(file))[::-1].copy())
    else:
        save(source / "metadata.csv", (source / "metadata.csv").read_text().replace("flat", "flax"))
    assert all(each.key != parts[key] for key, each in trial().inputs.items())
