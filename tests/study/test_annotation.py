"""Annotating and selecting, in this process, with a scripted generator and scripted annotators."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from infra import shards
from infra.cluster.work import Seat
from infra.records import Attempt
from infra.store import open_store
from orchestrator.datasets import masks, rows
from orchestrator.datasets.drawn import draw_dataset
from orchestrator.datasets.fingerprints import fingerprint
from orchestrator.datasets.pictures import stored_image, stored_mask
from orchestrator.stages import synthetic
from orchestrator.stages.annotation import Annotation, Teacher
from orchestrator.stages.filtered import _relabelled
from orchestrator.stages.job import WEIGHTS, carry_out, carry_out_here
from orchestrator.stages.stored_run import StoredRun
from tests.helpers import frame, labelled, planned
from trainables.errors import ModelError
from trainables.metrics.boxes import Detections
from trainables.tasks.classification.settings import Classifier
from trainables.tasks.detection.settings import Yolo
from trainables.tasks.findings import Finding
from trainables.tasks.segmentation.settings import UnetPlusPlus

SHOWS_A_LESION = {"flat": 0.2, "round": 0.9, "no polyp": 0.3}


def paint(request):
    """Dark noise, in which some images have a white patch of 8 by 4."""
    images = torch.tensor(np.stack([random.random((3, 32, 32)) / 4 for random in request.randoms]))
    for image, random in zip(images, request.randoms, strict=True):
        if random.random() < SHOWS_A_LESION[request.label]:
            image[:, 4:8, (left := random.integers(20)) : left + 8] = 1
    return images


def segment(self, weights, examples, device):
    return (examples.images[..., 0] > 200).astype(np.float32)


def detect(self, weights, examples, device):
    for mask in segment(self, weights, examples, device):
        y, x = np.nonzero(mask)
        corners = np.array([[x.min(), y.min(), x.max() + 1, y.max() + 1]] if len(x) else np.zeros((0, 4))) / 32
        yield Detections(corners, np.full(len(corners), "polyp"), np.full(len(corners), 0.9))


@pytest.fixture
def select(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "_painter", lambda *_: paint)
    monkeypatch.setattr(UnetPlusPlus, "predict", segment)
    monkeypatch.setattr(Yolo, "predict", detect)
    monkeypatch.setattr(Yolo, "threshold", lambda *_: 0.5)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)

    def selected(model, **keys):
        plan = planned(
            tmp_path,
            f"task={{model: {model}, preset: tiny}}",
            datasets={"real": {"source": labelled(drawn, tmp_path / "real")}},
            generators={"gan": {"model": "stylegan2"}},
            synthetic={"fakes": {"generator": "gan", "classes": list(SHOWS_A_LESION)} | keys},
            arms={"real": {}, "mixed": {"add": "fakes", "count": 120}},
        )

        def make(stage):
            while missing := [each for each in stage.needs(plan.records) if not plan.is_done(each)]:
                make(missing[0])
            if stage.kind in ("generator", "trial"):
                (attempt := Attempt(plan.store, stage.folder)).write(WEIGHTS, b"scripted")
                attempt.commit({})
            else:
                carry_out(stage, plan.store, Seat(1, False, tmp_path / "scratch"))
            return plan.records.refresh(stage.folder)

        record = make(plan.selections[0])
        return record.facts, list(shards.read_rows(plan.store, shards.read_listing(record)))

    return selected


@pytest.mark.parametrize("model", ["unetpp", "yolo"])
def test_shares_are_filled_after_annotating_and_every_kept_image_fits_its_class(select, model):
    facts, chosen = select(model)
    assert [[row["label"] for row in chosen].count(name) for name in SHOWS_A_LESION] == [40] * 3
    kept = {name: each["kept"] / each["drawn"] for name, each in facts["classes"].items()}
    assert kept == pytest.approx({"flat": 0.2, "round": 0.9, "no polyp": 0.7}, abs=0.1)
    assert [each["drawn"] for each in facts["classes"].values()] == [256, 128, 128]
    assert len({row["id"] for row in chosen}) == 120
    for row in chosen:
        patch, boxed = stored_image(row["image"])[..., 0] > 200, np.zeros((32, 32), bool)
        for box in row["boxes"]:
            boxed[int(box["y0"]) : int(box["y1"]), int(box["x0"]) : int(box["x1"])] = True
        assert patch.any() == (row["label"] != "no polyp")
        assert (boxed == patch).all()
        assert {box["label"] for box in row["boxes"]} <= {row["label"]}
        assert row["mask"] is None if model == "yolo" else (stored_mask(row["mask"]) == patch).all()
        assert json.loads(row["metadata"]) == {"synthetic": "yes", "annotation_source": "model-labelled"}


def test_a_classifier_names_the_classes_of_bare_images(drawn, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Classifier, "findings", lambda _, weights, images, device: [Finding("flat", 1, 1, False)] * len(images)
    )
    draw_dataset(tmp_path / "bare", 6, seed=1)
    shutil.rmtree(tmp_path / "bare/masks")
    datasets = {
        "real": {"source": labelled(drawn, tmp_path / "real")},
        "bare": {"source": "bare", "annotations": "none"},
    }
    task = {"model": "classifier", "train_on": "real", "steps": 1}
    plan = planned(tmp_path, datasets=datasets, task=task, arms={"real": {}, "more": {"add": "bare"}})
    record = carry_out_here(plan.selections[0], plan.records, tmp_path / "scratch")
    assert list(shards.read_listing(record)["label"]) == ["flat"] * 6


@pytest.mark.parametrize(("boxes", "said", "kept"), [(1, "round", True), (1, "normal", False), (0, "round", False)])
def test_a_reviewers_class_is_taken_unless_it_contradicts_the_annotation(boxes, said, kept):
    row = rows.make_row("a", frame(1, 32, 32)[0], None, [masks.box(2, 2, 9, 9, "flat")] * boxes, {"label": "x"}, {})
    changed = _relabelled(row, said, {"normal"})
    assert (changed["label"] == changed["boxes"][0]["label"] == said) if kept else changed is None


def test_a_class_that_is_almost_never_kept_fails_with_its_share(select):
    with pytest.raises(ModelError, match=r"only 0 of 896 images of the class flat are kept \(0.0%\)"):
        select("yolo", keep={"confidence": 0.95})


def test_drawn_boxes_stay_and_a_mask_that_lies_elsewhere_is_not_kept():
    drawn, here = [masks.box(2, 2, 12, 12, "flat")], np.zeros((32, 32), np.float32)
    here[2:12, 3:12] = 1
    row = rows.make_row("a", frame(1, 32, 32)[0], None, drawn, {}, {})
    stage = Annotation("", None, 0, Teacher("", SimpleNamespace(key="k"), 0.8, 0.7, ()))
    fitting, elsewhere = (
        stage._annotated(row, "flat", Finding(each, 1, 1, False)) for each in (here, here[::-1].copy())
    )
    assert (fitting["boxes"], stored_mask(fitting["mask"]).sum(), elsewhere) == (drawn, 90, None)


@pytest.mark.parametrize(
    ("asked", "confidence", "label"),
    [(None, 0.9, "flat"), ("flat", 0.9, "flat"), ("round", 0.9, None), (None, 0.7, None)],
)
def test_a_class_is_kept_if_it_is_sure_and_the_one_asked_for(asked, confidence, label):
    row = rows.make_row("a", frame(1, 32, 32)[0], None, None, {"label": asked}, {})
    stage = Annotation("", None, 0, Teacher("", SimpleNamespace(key="k"), 0.8, 0.7, ()))
    kept = stage._annotated(row, "unlabelled", Finding("flat", confidence, 1, False))
    assert (kept and kept["label"]) == label


def test_a_grid_for_mlflow_hides_real_frames_however_they_are_turned(tmp_path):
    store, real, others = open_store(tmp_path), frame(0, 64, 64)[0], [frame(n, 64, 64)[0] for n in range(1, 9)]
    turned = [np.rot90(each, turns) for each in (real, real[::-1]) for turns in range(4)]
    with StoredRun(store, "generator/key", torch.device("cpu"), [fingerprint(real)]) as run:
        run.show(5, np.array([turned, others]))
    shown = stored_image(store.require("generator/key/pictures/step-0000005.png"))
    assert (shown[:64] == 128).all()
    assert (shown[64:] == np.hstack(others)).all()
