"""Studies at a size that runs in seconds."""

import numpy as np

from tests.models.helpers import SMALLER
from trainables.examples import Boxes
from trainables.tasks.detection.settings import Yolo
from trainables.tasks.findings import Finding

NARROW = SMALLER | {"fcvgan": {"width": 2, "max_width": 8, "spade_width": 2}, "unetpp": {"width": 2}, "classifier": {}}


def tiny(entry):
    sizes = {"preset": "tiny", "steps": 2, "batch": 4} | NARROW.get(str(entry["model"]), {})
    return {
        key: value for key, value in entry.items() if key not in ("epochs", "network", "workers", "fid_features")
    } | sizes


def shrunk(study):
    study |= {"image_size": 32, "seeds": 1, "generators": {k: tiny(each) for k, each in study["generators"].items()}}
    checkers = {"classifier": {"steps": 2, "batch": 4}, "segmenter": "task" in study}
    study["quality"] = study.get("quality", {}) | {"features": "none", "samples": 4} | checkers
    study |= {"task": tiny(study["task"])} if "task" in study else {}
    for each in study["synthetic"].values():
        each |= {"solver_steps": 2} if each.get("generator") == "diffusion" else {}
    for each in study.get("arms", {}).values():
        each |= {"count": 8} if "count" in each else {}
    if "lesions" in study["datasets"]:  # the cheapest study also covers this
        study["seeds"], study["generators"]["diffusion"]["per_seed"] = 2, True
    if "folds" in str(study["datasets"]):
        study["seeds"], study["datasets"]["internal"]["split"] = 2, {"folds": 2}
    return study


def script_the_detector(monkeypatch):
    """After two steps no detector finds anything, which an annotator must."""
    found = Finding(Boxes(np.array([[0.2, 0.2, 0.6, 0.6]]), np.array(["polyp"])), 1, 1, False)
    monkeypatch.setattr(Yolo, "findings", lambda self, weights, examples, device: [found] * len(examples))
