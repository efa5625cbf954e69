"""Real downloads, from the folder that POLYPLAB_TEST_DATA names."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator import api
from orchestrator.analysis import results
from tests.helpers import imported, planned, splits
from trainables.errors import UserError


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Its store is shared, so that each data set is imported once."""
    return tmp_path_factory.mktemp("public")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Kvasir-SEG", {"images": 1000, "with_polyp": 1000}),
        ("CVC-ClinicDB", {"images": 612, "groups": 29}),
        ("PolypGen", {"images": 483, "without_polyp": 86}),
        ("NeoPolyp", {"images": 1000, "labels": {"neoplastic": 743, "non-neoplastic": 257}}),
        ("layouts/colondb-flat", {"images": 2, "with_polyp": 2}),
        ("layouts/polypgen", {"images": 5, "without_polyp": 2}),
        ("layouts/neopolyp", {"images": 3, "with_polyp": 3}),
    ],
)
def test_counts_are_the_published_ones(real_data, folder, name, expected):
    found = api.inspect(str(real_data / name), folder / "store")
    assert {key: found[key] for key in expected} == expected


def test_clinicdbs_tiffs_keep_their_colours(real_data, folder):
    rows, _ = imported(real_data / "layouts/clinicdb-tif", folder / "store")
    assert len(rows) == 3
    for id, row in rows.items():
        assert (row["image"] == np.asarray(Image.open(real_data / f"layouts/clinicdb-tif-expected/{id}.png"))).all()
        assert (row["mask"] == (np.asarray(Image.open(real_data / f"CVC-ClinicDB/masks/{id}.png")) > 0)).all()


def test_neopolyps_colours_give_its_labels(real_data, folder):
    rows, _ = imported(real_data / "layouts/neopolyp", folder / "store")
    labels = pd.read_csv(real_data / "NeoPolyp/metadata.csv", index_col="file_name")["label"]
    assert [row["label"] for row in rows.values()] == [labels[f"{id}.jpg"] for id in rows]


def test_the_boxes_of_kvasirs_speckled_masks_fit_their_polyps(real_data, folder):
    rows, _ = imported(real_data / "Kvasir-SEG", folder / "store")
    speckled = 0
    for id, row in rows.items():
        truth = np.asarray(Image.open(real_data / f"Kvasir-SEG/masks/{id}.jpg").convert("L")) > 127
        if truth[0, 0] and truth[:2, :2].sum() == 1:
            speckled, truth[0, 0] = speckled + 1, False
            boxes = np.array(row["corners"])
            assert (*boxes.min(0)[:2], *boxes.max(0)[2:]) == Image.fromarray(truth).getbbox()
    assert speckled == 143
    published = json.loads((real_data / "Kvasir-SEG/kavsir_bboxes.json").read_text())
    assert sum(len(rows[id]["boxes"]) == len(entry["bbox"]) for id, entry in published.items()) > 990


@pytest.mark.parametrize("with_table", [True, False])
def test_no_clinicdb_sequence_spans_two_splits(real_data, folder, tmp_path, with_table):
    for name in ["images", "masks"] + ["metadata.csv"] * with_table:
        (tmp_path / name).symlink_to(real_data / "CVC-ClinicDB" / name)
    table = splits(folder, clinicdb={"source": tmp_path})
    sequences = pd.read_csv(real_data / "CVC-ClinicDB/metadata.csv", index_col="file_name")["group"]
    assert table.groupby(list(sequences[table["id"] + ".jpg"]))["split"].nunique().max() == 1
    assert table["split"].value_counts(normalize=True).to_dict() == pytest.approx(
        {"train": 0.7, "val": 0.15, "test": 0.15}, abs=0.04
    )


def test_the_pranet_split_works_for_kvasir_and_is_flagged_for_clinicdb(real_data, folder):
    def dataset(name):
        return {"source": real_data / name, "split": {"test": real_data / f"pranet-split/{name}-test.txt"}}

    assert (splits(folder, kvasir=dataset("Kvasir-SEG"))["split"] == "test").sum() == 100
    with pytest.raises(UserError, match=r"26 group\(s\) on two sides"):
        splits(folder, clinicdb=dataset("CVC-ClinicDB"))


def test_fifty_disguised_test_images_in_a_training_source_are_all_dropped(real_data, folder, tmp_path):
    kvasir, random = {"source": real_data / "Kvasir-SEG"}, np.random.default_rng(0)
    source = shutil.copytree(real_data / "PolypGen", tmp_path / "more", copy_function=shutil.copyfile)
    for directory in (source / "images", source / "masks"):
        directory.chmod(0o755)
    for number, id in enumerate(splits(folder, kvasir=kvasir).query("split == 'test'")["id"][:50]):
        size = tuple(random.integers(128, 700, 2).tolist())
        image, mask = (
            Image.open(real_data / f"Kvasir-SEG/{kind}/{id}.jpg").resize(size) for kind in ("images", "masks")
        )
        image.save(source / f"images/planted{number}.jpg", quality=int(random.integers(40, 90)))
        mask.save(source / f"masks/planted{number}.png")
    datasets = {"kvasir": kvasir, "more": {"source": source, "split": "train"}}
    plan = planned(folder, datasets=datasets, task={"train_on": "kvasir"}, arms={"real": {}, "more": {"add": "more"}})
    assert set(results.splits(plan).query("split == 'dropped'")["id"]) == {f"planted{number}" for number in range(50)}
