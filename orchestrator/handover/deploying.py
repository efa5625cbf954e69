"""An arm's best model as files that need no polyplab."""

import json
from importlib.resources import files as files_of
from pathlib import Path
from typing import Any

from orchestrator.analysis import results
from orchestrator.destinations import appearing_whole
from orchestrator.handover.cards import card, real_data
from orchestrator.handover.models import BestModel
from orchestrator.plan import Plan
from orchestrator.stages.job import WEIGHTS
from trainables.metrics.masks import THRESHOLD
from trainables.tasks.settings import Detection, WithClasses

SUMMARY = (
    "This is the arm's seed that did best on validation images. model.json says how to prepare an image and how to "
    "read the output. It is for research, and is no medical device. The study's report has the caveats."
)


def export(plan: Plan, model: BestModel, folder: Path) -> list[str]:
    """Returns the files' names."""
    with appearing_whole(folder) as draft:
        files = {WEIGHTS: model.weights} | model.task.deployed(model.weights)
        files["model.json"] = json.dumps(_usage(model), indent=1).encode()
        if _before_resizing(model):
            files["preparation.py"] = _preparation_module()
        files["README.md"] = card("A colonoscopy model", SUMMARY, _facts(plan, model)).encode()
        for name, content in files.items():
            (draft / name).write_bytes(content)
    return list(files)


def _preparation_module() -> bytes:
    """polyplab's own, less its one import from polyplab."""
    source = (files_of("orchestrator.datasets") / "preparation.py").read_text()
    return source.replace("from orchestrator.datasets.pictures import BadFile", "BadFile = ValueError").encode()


def _before_resizing(model: BestModel) -> list[str]:
    """As lines of Python that call the exported module."""
    steps = {"cropped(rgb)[0]": model.crops, "match_histogram(rgb, match_histogram)": model.histogram is not None}
    return [f"rgb = preparation.{step}" for step, is_used in steps.items() if is_used]


def _usage(model: BestModel) -> dict[str, Any]:
    task = model.task
    preparation = {
        "before_resizing": _before_resizing(model),
        "crop_to_field_of_view": model.crops,
        "match_histogram": None if model.histogram is None else model.histogram.tolist(),
        "size": task.image_size,
        "resize": "to a square, with no padding: OpenCV's INTER_AREA, or INTER_LINEAR if a side grows",
        "input": "float32, N x 3 x size x size, RGB from 0 to 1. The network normalises it.",
    }
    threshold = (
        task.threshold(model.weights) if isinstance(task, Detection) else THRESHOLD if task.needs == "mask" else None
    )
    classes = task.class_names if isinstance(task, WithClasses) else None
    return {"preparation": preparation, "output": task.output, "threshold": threshold, "classes": classes}


def _facts(plan: Plan, model: BestModel) -> dict[str, Any]:
    cell, table = model.cell, results.on_main_metric(plan, results.results(plan))
    own = table[(table["setting"] == cell.setting.name) & (table["arm"] == cell.arm.name)]
    tests = {
        test: {"this seed": rows["value"][rows["seed"] == cell.seed].tolist(), "all seeds": rows["value"].tolist()}
        for test, rows in own.groupby("test_set", sort=False)
    }
    sources = sorted(cell.setting.learnt_from(cell.arm))
    return {
        "study": plan.study.name,
        "arm": cell.setting.named(cell.arm.name),
        "trial": {"key": cell.trial.key} | cell.trial.settings,
        "steps_in_all": sum(each.steps for each in cell.trial.phases),
        "real_data": {key: value for name in sources for key, value in real_data(cell.setting, name).items()},
        "real_images": 0 if cell.arm.mixture.use == "only" else cell.real.count,
        "added": {"sets": [each.name for each in cell.added], "use": cell.arm.mixture.use} if cell.added else None,
        "validation": model.validation,
        f"test_{model.task.main_metric}": tests,
    }
