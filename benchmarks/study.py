"""Whole studies against `benchmarks.tutorial`: from cold, with one more seed, and of empty trials."""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.commands import polyplab
from benchmarks.data import source, study_on
from benchmarks.timing import race
from benchmarks.trials import parts

IMAGES, SEEDS, RATIOS = 230, 6, [0, 0.5, 1, 2]
SIZES = {"small": (32, 100, 40, 2), "large": (64, 100, 40, 1)}
"""The side, the steps of the generator and of a trial, and the rounds."""
EMPTY_TRIALS = 4, 16
EMPTY = {"model": "benchmarks.empty:Empty", "image_size": 32, "steps": 1, "batch": 2}


def script(folder: Path, *arguments: Any) -> str:
    (folder / "arguments").write_bytes(pickle.dumps(arguments))
    command = [sys.executable, "-m", "benchmarks.tutorial", str(folder / "arguments")]
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=folder)
    assert not done.returncode, done.stderr
    return done.stdout.splitlines()[-1]


def run(folder: Path, seeds: int | list[int], is_cold: bool) -> str:
    if is_cold:
        shutil.rmtree(folder / "store", ignore_errors=True)
    polyplab("run", folder / "study.yaml", "--store", folder / "store", "--set", f"seeds={seeds}")
    results = pd.read_csv(folder / "store/studies/study/results.csv")
    return f"Dice {results['value'][results['metric'] == 'dice'].mean():.3f}"


def whole(folder: Path, size: str) -> None:
    side, generator_steps, steps, rounds = SIZES[size]
    plan = study_on(
        folder,
        image_size=side,
        generators={"gan": {"model": "fcvgan", "preset": "tiny", "steps": generator_steps, "workers": 2}},
        synthetic={"fakes": {"generator": "gan"}},
        quality=False,  # the script has none
        task={"model": "unetpp", "preset": "tiny", "steps": steps},
        arms={"real": {}, "mixed": {"add": "fakes", "ratio": {"grid": RATIOS[1:]}}},
    )
    by_hand = partial(
        script, folder, parts(plan, folder / "real"), plan.generators[0].model, plan.cells[0].trial.model, RATIOS
    )
    title, cold = f"A generator and {SEEDS * len(RATIOS)} trials at {side} px", partial(run, folder, SEEDS, True)
    race(f"{title}, from cold", {"polyplab": cold, "script": partial(by_hand, SEEDS)}, rounds, 0)
    if size == "small":
        more = ([*range(SEEDS), another] for another in count(SEEDS))
        entrants: dict[str, Any] = {
            "polyplab": lambda: run(folder, next(more), False),
            "script": partial(by_hand, SEEDS + 1),
        }
        race(f"{title}, and then one more seed", entrants, rounds, 0)


def empty(folder: Path) -> None:
    """Two sizes, so that starting up falls out. polyplab's trial also takes a step on one pixel, and is scored."""
    study_on(folder, task=EMPTY, quality=False)
    few, many = (
        race(
            f"{n} empty trials",
            {"polyplab": partial(run, folder, n, True), "script": partial(script, folder, None, None, None, [0], n)},
            1,
            0,
        )
        for n in EMPTY_TRIALS
    )
    for name in few:
        print(f"  {name:<18}{(many[name] - few[name]) / (EMPTY_TRIALS[1] - EMPTY_TRIALS[0]):8.3f} s for each more")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        source(Path(scratch, "real"), IMAGES)
        chosen = sys.argv[2:] or [*SIZES, "empty"]
        for each in chosen:
            empty(Path(scratch)) if each == "empty" else whole(Path(scratch), each)
