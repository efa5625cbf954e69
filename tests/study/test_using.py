"""`predict` and `export` give what the study scored."""

import json
import runpy
import shutil
from types import SimpleNamespace

import cv2
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch

from infra import shards
from orchestrator import api
from orchestrator.datasets import pictures
from orchestrator.handover.cards import real_data
from orchestrator.stages.job import carry_out_here
from tests.helpers import frame, labelled, own_models, planned, polyplab, save
from trainables.errors import UserError


def trained(folder, source, task, seeds=1, **dataset):
    """The plan, the test scores of its best seed by validation, and a folder of the test images."""
    plan = planned(folder, datasets={"a": {"source": source} | dataset}, task=task, seeds=seeds)
    scores = [
        carry_out_here(cell.scores["a"], plan.records, folder / "scratch").facts["metrics"] for cell in plan.cells
    ]
    best = np.argmax([plan.records[c.trial.folder].facts[f"best_val_{c.arm.task.main_metric}"] for c in plan.cells])
    for kind in ("images", "masks"):
        (folder / "test" / kind).mkdir(parents=True)
        for id in plan.cells[0].catalogue.rows("a", "test")["id"]:
            shutil.copy(source / kind / f"{id}.png", folder / "test" / kind)
    return plan, scores[best], folder / "test"


def by_onnx(folder, test):
    """As model.json tells a stranger to."""
    usage, files = json.loads((folder / "model.json").read_text()), sorted((test / "images").iterdir())
    size = (usage["preparation"]["size"],) * 2
    images = np.stack(
        [cv2.resize(cv2.imread(f, cv2.IMREAD_COLOR_RGB), size, interpolation=cv2.INTER_AREA) for f in files]
    )
    inputs = {"images": images.transpose(0, 3, 1, 2).astype(np.float32) / 255}
    assert b"site-packages" not in (folder / "model.onnx").read_bytes()
    return onnxruntime.InferenceSession(folder / "model.onnx").run(["output"], inputs)[0], usage, files, images


def test_a_segmenters_masks_score_as_in_the_study_and_onnx_gives_the_same(drawn, tmp_path):
    plan, scores, test = trained(tmp_path, drawn, {"steps": 40}, seeds=2)
    polyplab("predict", "study.yaml:real", test, "--store", "store", cwd=tmp_path)
    assert api.evaluate(tmp_path / "predicted/masks", test / "masks")["dice"] == pytest.approx(scores["dice"], abs=1e-3)
    assert scores["dice"] > 0.2
    api.export(plan, "real", tmp_path / "model")
    maps, usage, files, _ = by_onnx(tmp_path / "model", test)
    for found, file in zip(maps, files, strict=True):
        mask = cv2.imread(tmp_path / "predicted/masks/images" / file.name, cv2.IMREAD_GRAYSCALE) > 0
        assert np.mean((cv2.resize(found, (96, 96)) > usage["threshold"]) != mask) < 0.001
    assert f"{scores['dice']}" in (tmp_path / "model/README.md").read_text()


def test_a_classifiers_table_equals_onnx(drawn, tmp_path):
    plan, scores, test = trained(tmp_path, source := labelled(drawn, tmp_path / "data"), {"model": "classifier"})
    api.predict(plan, "real", test / "images", tmp_path / "out")
    api.export(plan, "real", tmp_path / "model")
    table, (found, usage, *_) = pd.read_csv(tmp_path / "out/predictions.csv"), by_onnx(tmp_path / "model", test)
    assert table[[f"probability[{name}]" for name in usage["classes"]]].to_numpy() == pytest.approx(found, abs=1e-4)
    truth = pd.read_csv(source / "metadata.csv", index_col="file_name")["label"].fillna("no polyp")
    assert np.mean(table["label"] == truth[table["id"] + ".png"].to_numpy()) == scores["accuracy"]


def test_a_detectors_boxes_score_as_in_the_study_and_onnx_and_ultralytics_give_the_same(drawn, tmp_path):
    from trainables.tasks.detection import library

    task = {"model": "yolo", "image_size": 64, "steps": 80, "batch": 8, "warmup_steps": 4}
    plan, scores, test = trained(tmp_path, drawn, task)
    api.predict(plan, "real", test / "images", tmp_path / "out")
    api.export_source(str(test), tmp_path / "truth", "coco", plan.store.uri)
    scored = api.evaluate(tmp_path / "out/boxes.json", tmp_path / "truth/annotations.json")
    assert scored["map50"] == pytest.approx(scores["map50"], abs=1e-6) and scores["map50"] > 0
    api.export(plan, "real", tmp_path / "model")
    raw, _, _, images = by_onnx(tmp_path / "model", test)
    boxes = pd.DataFrame(json.loads((tmp_path / "out/boxes.json").read_text())["annotations"])
    surest = boxes.groupby("image_id")["score"].max().to_numpy()
    assert raw[:, 4].max(1) == pytest.approx(surest, abs=1e-3)
    network = library.tasks.load_checkpoint(tmp_path / "model/model.pt")[0]
    assert network.names == {0: "polyp"}
    assert network(torch.tensor(images).permute(0, 3, 1, 2) / 255)[0].detach().numpy() == pytest.approx(raw, abs=1e-2)


def test_new_frames_are_prepared_as_the_training_images_were_and_a_video_gets_a_video(drawn, tmp_path):
    own_models(tmp_path)
    for kind, flags in (("images", cv2.IMREAD_COLOR_RGB), ("masks", cv2.IMREAD_GRAYSCALE)):
        for file in (drawn / kind).iterdir():
            pixels = cv2.imread(file, flags)
            save(tmp_path / "data" / kind / file.name, np.pad(pixels, [(0, 0), (64, 0), (0, 0)][: pixels.ndim]))
    task = {"model": "mine:Shallow", "preset": None, "steps": 200}
    plan, scores, test = trained(tmp_path, tmp_path / "data", task, crop=True, match_histogram=True)
    api.predict(plan, "real", test / "images", tmp_path / "out")
    assert api.evaluate(tmp_path / "out/masks", test / "masks")["dice"] == pytest.approx(scores["dice"], abs=0.005)
    assert scores["dice"] > 0.3

    api.export(plan, "real", tmp_path / "model")
    usage, file = (
        json.loads((tmp_path / "model/model.json").read_text())["preparation"],
        min((test / "images").iterdir()),
    )
    recipe = {"rgb": cv2.imread(file, cv2.IMREAD_COLOR_RGB), "match_histogram": np.array(usage["match_histogram"])}
    recipe["preparation"] = SimpleNamespace(**runpy.run_path(tmp_path / "model/preparation.py"))
    exec("\n".join(usage["before_resizing"]), recipe)
    stored = plan.cells[0].catalogue.rows("a", "test").query(f"id == '{file.stem}'")
    assert (recipe["rgb"] == pictures.stored_image(next(shards.read_rows(plan.store, stored))["image"])).all()
    assert "orchestrator" not in (tmp_path / "model/preparation.py").read_text()

    video = cv2.VideoWriter(tmp_path / "exam.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (160, 96))
    for picture in [*map(cv2.imread, sorted((test / "images").iterdir())[:3]), np.zeros((96, 160, 3), np.uint8)]:
        video.write(picture)
    video.release()
    assert api.predict(plan, "real", tmp_path / "exam.mp4", tmp_path / "film") == 4
    overlay = cv2.VideoCapture(tmp_path / "film/overlay.mp4")
    assert (overlay.get(cv2.CAP_PROP_FRAME_COUNT), overlay.get(cv2.CAP_PROP_FPS)) == (4, 10)
    for arm, source, message in [("rael", "exam.mp4", "Did you mean 'real'"), ("real", "mine.py", "neither an image")]:
        with pytest.raises(UserError, match=message):
            api.predict(plan, arm, tmp_path / source, tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


def test_predict_leaves_out_only_real_masks_and_fills_an_empty_link_and_cards_name_no_patient(drawn, tmp_path):
    own_models(tmp_path)
    datasets = {"a": {"source": {"grid": [drawn, shutil.copytree(drawn, tmp_path / "second")]}}}
    datasets["a"]["split"] = {"test": {"group": pd.read_csv(drawn / "metadata.csv")["group"][0]}}
    plan = planned(tmp_path, datasets=datasets, task={"model": "mine:Shallow", "preset": None}, seeds=1)
    carry_out_here(plan.cells[1].trial, plan.records, tmp_path / "scratch")
    for name in ("Ann_Smith.png", "p1_seg2.png", "x.png", "x_mask.png", "earlier/overlays/x.jpg"):
        save(tmp_path / "in" / name, frame(0)[0])
    (tmp_path / "out").symlink_to(tmp_path / "volume")
    (tmp_path / "volume").mkdir()
    api.predict(plan, plan.cells[1].setting.named("real"), tmp_path / "in", tmp_path / "out")
    assert list(pd.read_csv(tmp_path / "volume/predictions.csv")["id"]) == ["Ann_Smith", "p1_seg2", "x"]
    assert real_data(plan.cells[1].setting, "a") == {"a": {"source": "second"}}
