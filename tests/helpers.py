"""Making sources and studies, and reading what polyplab made of them."""

import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

from infra import shards
from infra.records import Records
from infra.store import open_store
from orchestrator import api
from orchestrator.analysis import results
from orchestrator.analysis.outcome import gather
from orchestrator.datasets.drawn import draw_frame
from orchestrator.datasets.importing import Importer
from orchestrator.report.outputs import write_design, write_outputs
from orchestrator.watching import Watcher
from search_spaces.datasets import Source

POLYPLAB = str(Path(sys.executable).with_name("polyplab"))
KINDS = {"images": "RGB", "masks": "L"}


def frame(number, height=64, width=80):
    """A drawn image, and a mask with one rectangle whose box is `corners(number)`."""
    image = draw_frame(np.random.default_rng([99, number]), max(height, width))[0][:height, :width]
    mask = np.zeros((height, width), np.uint8)
    x0, y0, x1, y1 = corners(number)
    mask[y0:y1, x0:x1] = 255
    return image, mask


def corners(number):
    return 5 + number % 7, 8, 30 + number % 11, 20 + number % 13


def save(path, content, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, **options)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8", newline="")
    return path


def save_pairs(root, image_name="images/{}.png", mask_name="masks/{}.png", numbers=(1, 2, 3)):
    for number in numbers:
        image, mask = frame(number)
        save(root / image_name.format(number), image)
        if mask_name:
            save(root / mask_name.format(number), mask)
    return root


def labelled(drawn, folder):
    """The drawn frames in the classes flat and round. Every sixth is made clear, by smearing out its polyp."""
    table = pd.read_csv(shutil.copytree(drawn, folder) / "metadata.csv")
    table["label"] = np.resize(["flat", "round", "flat", "round", "round", ""], len(table))
    for name in table["file_name"][table["label"] == ""]:
        image, mask = (np.asarray(Image.open(folder / kind / name).convert(mode)) for kind, mode in KINDS.items())
        save(folder / "images" / name, cv2.inpaint(image, cv2.dilate(mask, np.ones((15, 15))), 3, cv2.INPAINT_TELEA))
        save(folder / "masks" / name, 0 * mask)
    table.to_csv(folder / "metadata.csv", index=False)
    return folder


def imported(source, store, **options):
    """The stored rows by id, decoded by Pillow, and the warnings."""
    records = Records(open_store(store))
    record = Importer(records, "test", Path.cwd(), Watcher()).dataset(Source(source=str(source), **options))
    rows = {row["id"]: row for row in shards.read_rows(records.store, shards.read_listing(record))}
    for row in rows.values():
        row["image"] = np.asarray(Image.open(io.BytesIO(row["image"])))
        row["mask"] = row["mask"] and np.asarray(Image.open(io.BytesIO(row["mask"]))) > 0
        row["corners"] = row["boxes"] and [tuple(box[e] for e in ("x0", "y0", "x1", "y1")) for box in row["boxes"]]
        row["metadata"] = json.loads(row["metadata"])
    return rows, record.facts["warnings"]


def write_study(folder, **sections):
    """JSON is YAML too."""
    task = {"model": "unetpp", "preset": "tiny", "steps": 8, "batch": 4} | sections.pop("task", {})
    narrow = {"width": 2} if task["model"] == "unetpp" else {}
    study = {"name": "test", "image_size": 32, "seeds": 2, "quality": False, "task": narrow | task} | sections
    return save(folder / "study.yaml", json.dumps(study, default=str, indent=1))


def planned(folder, *overrides, **sections):
    return api.plan(write_study(folder, **sections), folder / "store", overrides)


def run_here(plan):
    """Every stage in this process, with no Ray and no MLflow. Returns the outputs, which are also written."""
    from orchestrator.stages.job import carry_out_here

    while missing := plan.missing():
        for stage in missing:
            carry_out_here(stage, plan.records, plan.store.local_folder.parent / "scratch")
        plan = plan.again() if plan.searches else plan
    write_design(plan)
    write_outputs(plan, outputs := gather(plan, {}), anew=True)
    return outputs


def own_models(folder):
    """The manual's example, as `mine.py`."""
    page = (Path(__file__).parents[1] / "docs/own-model.md").read_text()
    return save(folder / "mine.py", "\n\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))


def splits(folder, **datasets):
    """splits.csv of a study that trains on the first data set."""
    return results.splits(planned(folder, datasets=datasets, task={"train_on": next(iter(datasets))}))


def generating(source, **generator):
    """The sections of a small study with a generator."""
    small = {
        "model": "fcvgan",
        "preset": "tiny",
        "width": 4,
        "max_width": 16,
        "spade_width": 4,
        "steps": 20,
        "batch": 4,
    }
    return {
        "datasets": {"drawn": {"source": source}},
        "generators": {"gan": small | generator},
        "synthetic": {"prior": {"generator": "gan"}},
        "arms": {"real": {}, "mixed": {"add": "prior"}},
    }


def polyplab(*arguments, status=0, **options):
    done = subprocess.run([POLYPLAB, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
