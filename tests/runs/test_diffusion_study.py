"""PSDM on pooled data, and a classifier that it balances, on a real Ray."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from orchestrator import api
from orchestrator.datasets.drawn import draw_dataset
from tests.helpers import labelled, polyplab, save, write_study
from trainables.errors import UserError

pytestmark = pytest.mark.papers


@pytest.fixture(scope="module")
def folder(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diffusion")
    draw_dataset(folder / "described", 20, seed=1)
    shutil.rmtree(folder / "described/masks")
    table = pd.read_csv(folder / "described/metadata.csv").assign(colour="red", size=np.resize(["small", "large"], 20))
    save(folder / "described/metadata.csv", table.to_csv(index=False))
    datasets = {
        "real": {"source": labelled(drawn, folder / "real")},
        "described": {"source": "described", "annotations": "none"},
    }
    write_study(
        folder,
        datasets=datasets | {"pool": {"from": ["real", "described"]}},
        generators={
            "psdm": {"model": "psdm", "preset": "tiny", "width": 8, "steps": 8, "batch": 4, "train_on": "pool"}
        },
        synthetic={"fakes": {"generator": "psdm", "prompts": ["mask", "class"], "solver_steps": 2}},
        task={"model": "classifier", "train_on": "real"},
        arms={"real": {}, "balanced": {"add": "fakes", "use": "balance"}},
    )
    assert "AUC points" in polyplab("run", cwd=folder).stdout
    return folder


@pytest.fixture
def plan(folder):
    return api.plan(folder / "study.yaml", folder / "polyplab-store")


def test_both_data_sets_train_it_and_columns_become_prompts(plan):
    (generator,) = plan.generators
    prompts = json.loads(plan.records[generator.prepared["captions"].folder].read("captions.json"))
    fine = "polyp with red surface"
    assert set(map(tuple, prompts)) == {("", ""), ("small polyp", fine), ("large polyp", fine)}
    assert generator.train.count > plan.cells[0].real.count


def test_the_balanced_arm_has_equal_classes_and_confusion_agrees_with_accuracy(folder, plan):
    largest = plan.cells[0].catalogue.rows("real", "train")["label"].value_counts().max()
    assert plan.records[plan.cells[1].trial.folder].facts["images"] == 3 * largest
    results, confusion = (
        pd.read_csv(folder / f"polyplab-store/studies/test/{n}.csv") for n in ("results", "confusion")
    )
    right = confusion.query("true == predicted")["value"].sum() / confusion["value"].sum()
    assert results.query("metric == 'accuracy'")["value"].mean() == pytest.approx(right)
    assert "flat → round" in (folder / "polyplab-store/studies/test/report.html").read_text()


def test_generate_draws_one_mask_under_several_texts_and_takes_boxes(folder, plan, drawn, tmp_path):
    mask = drawn / "masks/drawn-0000.png"
    polyplab(
        "generate",
        "study.yaml:fakes",
        "--masks",
        mask,
        "--text",
        "red",
        "--text",
        "=pale",
        "--out",
        tmp_path / "a",
        cwd=folder,
    )
    assert sorted(pd.read_csv(tmp_path / "a/metadata.csv")["report"]) == ["'=pale", "red"]
    images, masks = (
        [np.asarray(Image.open(each)) for each in (tmp_path / "a" / kind).iterdir()] for kind in ("images", "masks")
    )
    assert np.array_equal(*masks) and not np.array_equal(*images)
    api.generate(plan, "fakes", tmp_path / "b", count=1, boxes=["0.25,0.5,0.5,1"])
    assert json.loads((tmp_path / "b/boxes.json").read_text())["annotations"][0]["bbox"] == [8, 16, 8, 16]
    with pytest.raises(UserError, match="is no box"):
        api.generate(plan, "fakes", tmp_path / "c", boxes=["10,10,50,50"])
