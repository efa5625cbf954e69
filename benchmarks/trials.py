"""One trial with its test score, against stock loops and `YOLO.train`, on the same images and cores.

It is the pace of a worker that has run a trial before: both sides have their imports, and polyplab its decoded images.
Arguments after the folder of images choose among the models.
"""

import os
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import segmentation_models_pytorch as smp
import torch

from benchmarks import by_hand
from benchmarks.data import source, study_on
from benchmarks.timing import race
from orchestrator import api
from orchestrator.plan import Plan
from orchestrator.stages.job import carry_out_here
from trainables.devices import best_device, device_name, has_fast_bfloat16
from trainables.tasks.classification.training import network as classifier
from trainables.tasks.detection import library

IMAGES, ROUNDS = (1000, 2) if torch.cuda.is_available() else (230, 3)
ON_A_CPU = [
    {"model": "smp", "steps": 50},
    {"model": "smp", "encoder": "resnet18", "image_size": 128, "steps": 20, "batch": 8},
    {"model": "classifier", "steps": 50},
    {"model": "classifier", "network": "resnet18", "image_size": 160, "steps": 20, "batch": 8},
    {"model": "yolo", "epochs": 5},
    {"model": "yolo", "image_size": 192, "epochs": 1},
]
ON_A_GPU = [
    {"model": "smp", "encoder": "resnet34", "image_size": 256, "steps": 300, "cpus": 8},
    {"model": "classifier", "network": "resnet50", "image_size": 224, "steps": 300, "cpus": 8},
    {"model": "yolo", "network": "yolov5m", "image_size": 512, "epochs": 3, "cpus": 8},
]


def parts(plan: Plan, folder: Path) -> by_hand.Parts:
    """polyplab's own split, as files."""
    files = {kind: {path.stem: path for path in (folder / kind).iterdir()} for kind in ("images", "masks")}
    cell = plan.cells[0]

    def items(split: str) -> list[by_hand.Item]:
        rows = cell.catalogue.rows("real", split)[["id", "label"]].to_numpy()
        is_classified = cell.arm.task.needs == "label"
        return [
            (files["images"][id], int(label == "large") if is_classified else files["masks"][id]) for id, label in rows
        ]

    return by_hand.Parts(*map(items, by_hand.Parts._fields))


def yolo_train(task: Any, exported: Path, seed: int) -> str:
    """With the same network, optimiser, steps and flips. It validates once, after its last epoch."""
    from ultralytics import YOLO

    off = dict.fromkeys(["mosaic", "hsv_h", "hsv_s", "hsv_v", "translate", "scale", "close_mosaic"], 0)
    recipe = {"optimizer": "AdamW", "lr0": task.learning_rate, "nbs": task.batch, "flipud": 0.5, "seed": seed, **off}
    common = {"data": exported / "data.yaml", "imgsz": task.image_size, "batch": task.batch, "plots": False}
    common |= {"project": exported / "runs", "verbose": False, "device": best_device().index or best_device().type}
    amp = "bf16" if has_fast_bfloat16(best_device()) else False
    threads, model = torch.get_num_threads(), YOLO(f"{task.network}.yaml")
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))  # it sets its own
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        model.train(epochs=task.epochs, val=False, amp=amp, deterministic=False, cache="ram", **recipe, **common)
        score = model.val(split="test", **common).box.map50
    torch.set_num_threads(threads)
    return f"score {score:.2f}"


def compare(entry: dict[str, Any], folder: Path) -> None:
    task = {"preset": "tiny", "schedule": "linear" if entry["model"] == "yolo" else "cosine"} | entry
    plan = study_on(folder, task=task, seeds=ROUNDS + 2, quality=False)  # one to warm up, and one to profile
    cells, seeds = iter(plan.cells), count()
    model: Any = plan.cells[0].trial.model

    def ours() -> str:
        record = carry_out_here(next(cells).scores["real"], plan.records, folder / "scratch")
        return f"score {record.facts['metrics'][model.main_metric]:.2f}"

    def stock(in_memory: bool) -> str:
        built = classifier(model, False)[1] if model.needs == "label" else smp.Unet(model.encoder, encoder_weights=None)
        return f"score {by_hand.trial(built, model, parts(plan, folder / 'real'), in_memory):.2f}"

    peers: dict[str, Any] = {"images in memory": partial(stock, True), "stock loop": partial(stock, False)}
    if model.needs == "boxes":
        if not (exported := folder / "exported").exists():
            api.export_set(plan, "real", exported, "yolo")
        peers = {"YOLO.train": lambda: yolo_train(model, exported, next(seeds))}
    title = ", ".join(f"{key} {value}" for key, value in entry.items())
    is_counted = best_device().type == "cpu"  # counting would take far longer than a GPU's trial
    race(f"A trial: {title}, {device_name(best_device())}", {"polyplab": ours} | peers, ROUNDS, trains=is_counted)


def main() -> None:
    os.environ.update(library.QUIET)
    from ultralytics.utils import SETTINGS

    dict.update(SETTINGS, dict.fromkeys(["mlflow", "raytune", "tensorboard", "sync"], False))  # for this process only
    with tempfile.TemporaryDirectory() as folder:
        source(Path(folder, "real"), IMAGES)
        for entry in ON_A_GPU if best_device().type == "cuda" else ON_A_CPU:
            if entry["model"] in sys.argv[2:] or not sys.argv[2:]:
                compare(entry, Path(folder))


if __name__ == "__main__":
    main()
