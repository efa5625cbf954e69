"""StyleGAN, annotators and YOLO from the command line, on a real Ray."""

import json
import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from mlflow import MlflowClient
from PIL import Image

from orchestrator import api
from orchestrator.datasets.drawn import draw_dataset
from tests.helpers import labelled, polyplab, save, write_study
from tests.study.test_evaluate import cocos_ap
from trainables.examples import Examples

pytestmark = pytest.mark.papers

GAN = {"model": "stylegan2", "preset": "tiny", "channel_base": 256, "max_width": 16, "batch": 8, "fid_samples": 16}


@pytest.fixture(scope="module")
def folder(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detection")
    draw_dataset(folder / "video", 30, seed=1)
    shutil.rmtree(folder / "video/masks")
    write_study(
        folder,
        datasets={
            "real": {"source": labelled(drawn, folder / "real")},
            "video": {"source": "video", "annotations": "none"},
        },
        generators={"gan": GAN | {"steps": 20, "validate_every": 10, "condition": "centroid", "guidance": 1}},
        # So short a training draws no polyps. It is asked for clear frames, of an annotator that finds nothing.
        synthetic={"fakes": {"generator": "gan", "classes": ["no polyp"], "annotator": {"steps": 1}}},
        task={"model": "yolo", "image_size": 64, "steps": 200, "batch": 8, "warmup_steps": 4, "train_on": "real"},
        arms={
            "real": {},
            "mixed": {"add": ["fakes", "video"], "count": 8, "annotator": "real", "keep": {"consistency": 0.3}},
        },
    )
    polyplab("run", cwd=folder)
    return folder


@pytest.fixture
def plan(folder):
    return api.plan(folder / "study.yaml", folder / "polyplab-store")


def table(folder, name):
    return pd.read_csv(folder / f"polyplab-store/studies/test/{name}.csv")


def test_a_trials_ap_equals_pycocotools_and_evaluate_on_the_exported_test_set(folder, plan, tmp_path):
    api.export_set(plan, "real", tmp_path / "out", "coco")
    tested = set(table(folder, "splits").query("dataset == 'real' and split == 'test'")["id"] + ".png")
    truth = json.loads((tmp_path / "out/annotations.json").read_text())
    truth["images"] = [each for each in truth["images"] if each["file_name"] in tested]
    truth["annotations"] = [
        a for a in truth["annotations"] if a["image_id"] in {each["id"] for each in truth["images"]}
    ]
    images = [cv2.imread(tmp_path / "out/images" / each["file_name"], cv2.IMREAD_COLOR_RGB) for each in truth["images"]]
    small = Examples(np.stack([cv2.resize(each, (64, 64), interpolation=cv2.INTER_AREA) for each in images]))
    trial = plan.cells[0].trial
    found = trial.model.predict(plan.records[trial.folder].read("weights.safetensors"), small, torch.device("cpu"))
    predicted = [
        {"image_id": image["id"], "category_id": 1, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": score}
        for image, each in zip(truth["images"], found, strict=True)
        for (x0, y0, x1, y1), score in zip((96 * each.corners).tolist(), each.scores.tolist(), strict=True)
    ]
    stored = table(folder, "results").query("arm == 'real' and seed == 0").set_index("metric")["value"]
    expected = cocos_ap(predicted, truth)
    assert stored["map50"] > 0.3
    assert dict(stored[list(expected)]) == pytest.approx(expected, abs=1e-6)
    files = save(tmp_path / "predicted.json", predicted), save(tmp_path / "truth.json", truth)
    printed = polyplab("evaluate", *files, "--confidence", stored["confidence"], "--json").stdout
    assert pd.Series(json.loads(printed))[stored.index].tolist() == pytest.approx(stored.tolist())


def test_the_verdict_slices_and_curves_agree_with_the_results(folder):
    means = table(folder, "results").pivot_table("value", "arm", "metric")
    (verdict,) = table(folder, "comparisons").to_dict("records")
    assert (verdict["metric"], verdict["difference"]) == (
        "map50",
        pytest.approx(means["map50"]["mixed"] - means["map50"]["real"]),
    )
    assert verdict["low"] <= verdict["difference"] <= verdict["high"]
    assert table(folder, "curves").groupby("arm")["precision"].mean().tolist() == pytest.approx(means["map50"].tolist())
    by_label = table(folder, "slices").query("arm == 'real' and column == 'label'")
    assert np.average(by_label["value"], weights=by_label["count"]) == pytest.approx(means["recall"]["real"])


def test_the_report_names_the_annotator_and_shows_no_real_frame(folder):
    report = (folder / "polyplab-store/studies/test/report.html").read_text()
    assert "video unannotated is model-labelled, by yolo as in the arm real, trained on real train" in report
    assert "video ×8 may show or reproduce patients" in report
    assert "<td>fakes ×8</td><td>no polyp</td><td>yolo with {steps:1}</td><td>128</td>" in report.replace(
        ' class="label"', ""
    )


def test_mlflow_has_the_generators_curves_grids_and_clusters_and_no_run_of_ultralytics(folder):
    client = MlflowClient(f"sqlite:///{folder}/polyplab-store/mlflow/mlflow.db")
    runs = client.search_runs([each.experiment_id for each in client.search_experiments()])
    assert all("kind" in run.data.params for run in runs)
    (gan,) = (run for run in runs if run.data.params["kind"] == "generator")
    assert {"fid", "kid", "ada_p", "generator", "discriminator", "r1", "guidance"} <= gan.data.metrics.keys()
    paths = [each.path for place in (None, "samples") for each in client.list_artifacts(gan.info.run_id, place)]
    assert paths == ["clusters.png", "samples", "samples/step-0000010.png", "samples/step-0000020.png"]


def test_generate_gives_classes_and_strips_and_an_export_is_marked_model_labelled(folder, plan, tmp_path):
    api.generate(plan, "fakes", tmp_path / "new", count=3)
    assert pd.read_csv(tmp_path / "new/metadata.csv")["label"].tolist() == ["no polyp"] * 3
    polyplab("generate", "study.yaml:fakes", "--strip", "--out", tmp_path / "walk", cwd=folder)
    assert Image.open(tmp_path / "walk/interpolation.png").size == (8 * 32, 4 * 32)
    assert api.export_set(plan, "fakes", tmp_path / "used", "yolo").images == 8
    assert set(pd.read_csv(tmp_path / "used/metadata.csv")["annotation_source"]) == {"model-labelled"}
    assert "model-labelled" in (tmp_path / "used/README.md").read_text()
