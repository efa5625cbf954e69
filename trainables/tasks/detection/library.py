"""Ultralytics, imported so that it asks no host, installs nothing and leaves the user's own settings alone."""

import os
from unittest import mock

import torch
from PIL import Image
from platformdirs import user_cache_path

CACHE = user_cache_path("polyplab") / "ultralytics"
QUIET = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false", "YOLO_CONFIG_DIR": str(CACHE)}

# It reads these on import, and it replaces two functions of other libraries for the whole process.
with (
    mock.patch.dict(os.environ, QUIET),
    mock.patch.object(Image, "open", Image.open),
    mock.patch.object(torch, "save", torch.save),
):
    from ultralytics.data import augment
    from ultralytics.data.dataset import YOLODataset
    from ultralytics.nn import tasks
    from ultralytics.utils import DEFAULT_CFG
    from ultralytics.utils.downloads import GITHUB_ASSETS_NAMES
    from ultralytics.utils.instance import Instances
    from ultralytics.utils.nms import non_max_suppression
    from ultralytics.utils.torch_utils import ModelEMA

__all__ = [
    "DEFAULT_CFG",
    "GITHUB_ASSETS_NAMES",
    "Instances",
    "ModelEMA",
    "YOLODataset",
    "augment",
    "non_max_suppression",
    "tasks",
]
