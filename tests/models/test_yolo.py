import os
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.models.helpers import CPU, TRAIN, VALIDATION, SavingRun, examples, learner, tiny, train
from trainables.errors import UserError
from trainables.examples import Examples
from trainables.loop import fit
from trainables.metrics.boxes import Matches, match
from trainables.run import LocalRun
from trainables.tasks.detection import library, networks
from trainables.tasks.detection.loading import YoloBatches


def corners(batch, image):
    x, y, width, height = batch["bboxes"][batch["batch_idx"] == image].T.numpy()
    return np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def test_it_learns_and_its_saved_weights_give_the_validation_scores():
    model = tiny("yolo", image_size=64, steps=240, batch=8, validate_every=120)
    trained = train(model, run := LocalRun(), data=examples(96, 64), validation=(held := examples(16, 64, seed=1)))
    found = Matches(map(match, model.predict(trained.weights, held, CPU), model.truths(held)))
    scores = found.summary(model.threshold(trained.weights))
    assert scores["map50"] == trained.facts["best_val_map50"] > 0.3
    assert scores["f1"] == run.curves["val_f1"][trained.facts["kept_step"]] == found.curve()["f1"].max()


def test_augment_none_gives_the_images_and_boxes_as_they_are():
    batch = YoloBatches(tiny("yolo", augment="none", batch=24, classes=["round", "flat"]), [TRAIN], 0)[0]
    images = batch["img"].permute(0, 2, 3, 1).numpy()
    rows = [next(row for row in range(24) if (TRAIN.images[row] == image).all()) for image in images]
    assert sorted(rows) == list(range(24))
    for position, row in enumerate(rows):
        assert corners(batch, position) == pytest.approx(TRAIN.boxes[row].corners)
        assert (batch["cls"][batch["batch_idx"] == position] == (TRAIN.labels[row] == "flat")).all()


@pytest.mark.parametrize("part", ["flips", "rotation", "scale", "colour", "mosaic", "mixup"])
def test_each_part_changes_the_batch_and_boxes_follow_their_lesions(part):
    painted = Examples(TRAIN.masks[..., None] * np.uint8([255, 0, 0]), boxes=TRAIN.boxes)
    plain, batch = (YoloBatches(tiny("yolo", augment=each, batch=48), [painted], 0)[0] for each in ("none", part))
    assert not torch.equal(plain["img"], batch["img"])
    boxed = np.zeros((48, 32, 32), bool)
    for position in range(48):
        for x0, y0, x1, y1 in (corners(batch, position) * 32).round().astype(int):
            boxed[position, y0:y1, x0:x1] = True
    lesion = (batch["img"][:, 0].int() - batch["img"][:, 2] > 40).numpy()
    assert boxed[lesion].mean() > 0.93
    assert lesion[boxed].mean() > 0.4


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'pin_memory'")
def test_a_batch_follows_from_seed_and_step_with_or_without_loader_workers_which_copy_no_images(monkeypatch):
    monkeypatch.setattr(Examples, "__reduce_ex__", lambda *_: pytest.fail("the images were copied"))

    def images(seed, workers, first=0):
        monkeypatch.setattr(torch, "get_num_threads", lambda: workers + 1)
        batches = YoloBatches(tiny("yolo", augment="classical", steps=4), [TRAIN], seed)
        return torch.stack([each["img"] for each in batches.starting_at(first, torch.device("cuda"))])

    assert torch.equal(images(1, 0)[2:], images(1, 2, first=2))
    assert not any(map(torch.equal, images(1, 2), images(2, 2)))


def test_the_rates_in_effect_are_the_stated_ones_however_many_images_an_arm_has():
    def rates(data):
        model, seen = (
            tiny("yolo", optimiser="sgd", learning_rate=0.02, warmup_steps=2, steps=4, schedule="constant"),
            [],
        )
        trainee = learner(model, run := LocalRun(), data=data)
        groups = trainee.optimisers["optimiser"].param_groups
        trainee.optimisers["optimiser"].register_step_pre_hook(lambda *_: seen.append([each["lr"] for each in groups]))
        fit(lambda: trainee, model, 0, run)
        return np.array(seen)

    expected = np.array([[0.1, 0, 0], [0.06, 0.01, 0.01], [0.02] * 3, [0.02] * 3])
    assert rates(TRAIN[:5]) == pytest.approx(expected)
    assert rates(TRAIN) == pytest.approx(expected)


@pytest.mark.parametrize("network", ["yolo26n", "yolov10n"])
def test_heads_without_nms_train_resume_and_predict(network):
    model = tiny("yolo", network=network, augment="classical", optimiser="sgd", steps=3, validate_every=3)
    unbroken = train(model, first := SavingRun())
    assert train(model, SavingRun(resume_from=first.checkpoints[1])) == unbroken
    assert len(list(model.predict(unbroken.weights, VALIDATION, CPU))) == len(VALIDATION)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A file as Ultralytics publishes them: a pickled network for 80 classes, in half precision."""
    network = networks.detector(networks.named_architecture("yolov5n"), 80).half()
    torch.save({"model": network}, path := tmp_path_factory.mktemp("release") / "yolov5nu.pt")
    return path, network


def test_pretrained_weights_are_fetched_once_and_fill_all_but_the_class_layers(published, monkeypatch, tmp_path):
    model, (path, original) = tiny("yolo", pretrained=True), published
    monkeypatch.setattr(library, "CACHE", tmp_path)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=path.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(networks, "RELEASE", f"http://127.0.0.1:{server.server_port}")
        model.borrow(None)
        with pytest.raises(UserError, match=r"Cannot download .*yolov5su.pt(.|\n)*pretrained: false"):
            model.changed(network="yolov5s").borrow(None)
        server.shutdown()
    started = model.learner([TRAIN], VALIDATION, 0, LocalRun(), model.borrow(None)).network.state_dict()
    for key, value in original.state_dict().items():
        assert ".cv3." in key or torch.equal(started[key], value.to(started[key].dtype))


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("sprung"),)


def test_a_file_that_is_no_detector_is_refused_and_runs_no_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"model": Trap()}, "trap.pt")
    Path("text.pt").write_text("not weights")
    for name in ("trap.pt", "text.pt"):
        with pytest.raises(UserError, match="no Ultralytics detection model"):
            tiny("yolo", network=name).borrow(Path(name))
    assert not Path("sprung").exists()


@pytest.mark.parametrize(
    ("network", "message"),
    [
        ("yolov55", "no model called"),
        ("yolov8n-seg", "no YOLO detector"),
        ("rtdetr-l", "no YOLO"),
        ("yolov5n6", "multiple of 64"),
    ],
)
def test_other_names_are_refused(network, message):
    with pytest.raises(UserError, match=message):
        tiny("yolo", network=network).preflight()


def test_a_trial_opens_no_connection_and_leaves_the_users_settings_and_libraries_alone(tmp_path):
    program = """
import os, sys, PIL.Image, torch
from tests.models.helpers import tiny, train
before, asked = (PIL.Image.open, torch.save), []
def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.connect") or (event == "subprocess.Popen" and "pip" in arguments[1]):
        asked.append(event)
        raise OSError("blocked")
sys.addaudithook(watch)
train(tiny("yolo", steps=1))
print(asked, before == (PIL.Image.open, torch.save), {"mlflow", "ray"} & set(sys.modules), "YOLO_OFFLINE" in os.environ)
"""
    environment = os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.splitlines()[-1] == "[] True set() False"
    assert not list(tmp_path.iterdir())
