"""The built-in models. A model is its settings class, which knows how to train and use it."""

from pkgutil import resolve_name
from typing import Any

from trainables.errors import choices

GENERATORS = {
    "fcvgan": "trainables.generators.fcvgan.settings:Fcvgan",
    "stylegan2": "trainables.generators.stylegan.settings:Stylegan2",
    "stylegan3": "trainables.generators.stylegan.settings:Stylegan3",
    "psdm": "trainables.generators.psdm.settings:Psdm",
}
TASKS = {
    "unetpp": "trainables.tasks.segmentation.settings:UnetPlusPlus",
    "smp": "trainables.tasks.segmentation.settings:Smp",
    "pranet": "trainables.tasks.segmentation.settings:Pranet",
    "polyp_pvt": "trainables.tasks.segmentation.settings:PolypPvt",
    "cascade": "trainables.tasks.segmentation.settings:Cascade",
    "yolo": "trainables.tasks.detection.settings:Yolo",
    "classifier": "trainables.tasks.classification.settings:Classifier",
}


def find(name: object, registry: dict[str, str]) -> Any:
    if str(name) not in registry:
        problem = "no model is named" if name is None else f"unknown model '{name}'"
        raise ValueError(f"{problem}. {choices(name, registry)}")
    return resolve_name(registry[str(name)])
