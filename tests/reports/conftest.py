"""One study, run in this process, whose sets are scripted so that what a report must say of them is known."""

import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from benchmarks.commands import QUIET
from orchestrator import api
from orchestrator.datasets.drawn import draw_dataset, draw_frame
from orchestrator.stages import synthetic
from tests.helpers import generating, planned, run_here, save, splits

NAME = "=1+1<script>&_%$\\x"


def paint(request):
    """New frames with the polyp elsewhere than asked. Blue ones are all the same."""
    randoms = [np.random.default_rng(7) if request.label == "blue" else each for each in request.randoms]
    images = np.stack([draw_frame(random, 32)[0] for random in randoms])
    return torch.tensor(images[..., ::-1].copy() if request.label == "blue" else images).permute(0, 3, 1, 2) / 255


def draw_sources(folder):
    """`real` has a red and a blue class. Half of `planted` are its training images, changed a little."""
    draw_dataset(folder / "real", 120)
    table = pd.read_csv(folder / "real/metadata.csv")
    table = table.assign(label=np.resize(["red", "red", "blue", "blue"], 120), nurse=np.resize(["Ann", "Bea"], 120))
    table.to_csv(folder / "real/metadata.csv", index=False)
    for path in (folder / "real/images" / name for name in table["file_name"][table["label"] == "blue"]):
        save(path, np.asarray(Image.open(path))[..., ::-1].copy())
    draw_dataset(folder / "outside", 24, seed=1)
    draw_dataset(folder / "planted", 32, seed=2)
    (folder / "planted/metadata.csv").unlink()
    changes = [np.fliplr, np.flipud, np.rot90, lambda x: (x * [0.9, 1, 0.85] + 8).clip(0, 255).astype(np.uint8)]
    for number, id in enumerate(splits(folder, real={"source": "real"}).query("split == 'train'")["id"][:16]):
        image, mask = (np.asarray(Image.open(folder / f"real/{kind}/{id}.png")) for kind in ("images", "masks"))
        save(folder / f"planted/images/drawn-{number:04}.png", changes[number % 4](image).copy())
        save(
            folder / f"planted/masks/drawn-{number:04}.png",
            mask if number % 4 == 3 else changes[number % 4](mask).copy(),
        )


@pytest.fixture(scope="session")
def judged(tmp_path_factory):
    draw_sources(folder := tmp_path_factory.mktemp("judged"))
    stylegan = {"model": "stylegan2", "preset": "tiny", "channel_base": 64, "steps": 1, "batch": 4, "fid_samples": 4}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic, "_painter", lambda *_: paint)
        plan = planned(
            folder,
            note="<script>alert(1)</script>",
            datasets={"real": {"source": "real"}, "outside": {"source": "outside", "split": "test"}},
            generators={"gan": generating("", steps=1)["generators"]["gan"], "style": stylegan},
            synthetic={
                "astray": {"generator": "gan"},
                "classes": {"generator": "style"},
                "planted": {"source": "planted"},
            },
            quality={"features": "none", "classifier": {"steps": 30}},
            task={"steps": 100, "width": 4, "train_on": "real", "degradations": "all"},
            arms={"real": {}, NAME: {"add": "astray", "ratio": {"grid": [1, 3]}}},
            published=[
                {"metric": "fid", "values": {"astray": 68.91}},
                {"metric": "relative_gain", "test_set": "real", "values": {f"{NAME}[ratio=1]": 2.41}},
            ],
        )
        yield plan, run_here(plan)


@pytest.fixture
def replan(judged):
    folder = judged[0].study.folder
    return lambda *overrides: api.plan(folder / "study.yaml", folder / "store", overrides)


@pytest.fixture
def outputs(judged):
    return judged[0].store.local_folder / judged[0].folder


@pytest.fixture(scope="module")
def chromium():
    """Not for the session, since Playwright occupies the thread's event loop while it lives."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def browser(chromium):
    """An offline profile. A page that asks for anything but itself, or has an error, fails the test."""
    problems = []
    with chromium.new_context(offline=True) as context:
        context.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
        context.on("weberror", problems.append)
        context.on("dialog", problems.append)
        context.on("console", lambda message: problems.append(message.text))
        yield context
    assert not problems
