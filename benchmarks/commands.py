"""What users wait for, on a study with a small generator that has finished."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.data import given_pairs, source, study_on
from benchmarks.timing import race

POLYPLAB = str(Path(sys.executable).with_name("polyplab"))
QUIET = ["--disable-quic", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


def polyplab(*arguments: object) -> None:
    done = subprocess.run([POLYPLAB, *map(str, arguments)], capture_output=True, text=True, env=ENVIRONMENT)
    assert not done.returncode, done.stdout + done.stderr


def next_image(page: Path, browser: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=browser, args=QUIET).new_page(offline=True)
        tab.goto(page.as_uri())
        tab.fill("#reader", "A")
        tab.keyboard.press("Enter")

        def answer() -> None:
            tab.keyboard.press("x")
            tab.evaluate("document.getElementById('image').decode().then(() => new Promise(requestAnimationFrame))")

        race("From a key on the review page to the next image", {"Chromium": answer}, rounds=20)


def main(folder: Path) -> None:
    source(folder / "real", len(given_pairs()) or 1000)
    study_on(
        folder,
        seeds=3,
        generators={"gan": {"model": "fcvgan", "preset": "tiny", "steps": 4}},
        synthetic={"fakes": {"generator": "gan"}},
        quality={"features": "none"},
        task={"model": "unetpp", "preset": "tiny", "steps": 2, "width": 2},
        arms={"real": {}, "mixed": {"add": "fakes", "ratio": {"grid": [0.25, 0.5]}}},
    )
    study, store, out = folder / "study.yaml", ("--store", folder / "store"), folder / "out"
    polyplab("run", study, *store)

    def writing(*arguments: object) -> None:
        shutil.rmtree(out, ignore_errors=True)
        polyplab(*arguments, *store, "--out", out / "new")

    commands = {name: partial(polyplab, name, study, *store) for name in ("plan", "run", "report")}
    commands["first image"] = partial(writing, "generate", f"{study}:fakes", "--count", 1)
    commands["review page"] = partial(writing, "review", f"{study}:fakes")
    race("Commands, beside --help", commands | {"--help": partial(polyplab, "--help")}, rounds=3, warm_up=0)
    if browser := shutil.which("chromium"):
        next_image((out / "new").rename(out / "review.html"), browser)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
