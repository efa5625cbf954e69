"""Ten times the trials: planning, the cost of each, and the driver's memory."""

import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.commands import ENVIRONMENT, POLYPLAB, polyplab
from benchmarks.data import source, study_on
from benchmarks.study import EMPTY


def measure(folder: Path, seeds: int) -> None:
    arms = {f"arm {number}": {"learning_rate": 1 / number} for number in range(1, 11)}
    shutil.rmtree(folder / "store", ignore_errors=True)
    study_on(folder, task=EMPTY, seeds=seeds, arms=arms)
    arguments, times, peak = [str(folder / "study.yaml"), "--store", str(folder / "store")], [time.perf_counter()], 0
    polyplab("plan", *arguments)
    times.append(time.perf_counter())
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([POLYPLAB, "run", *arguments], env=ENVIRONMENT, **quiet) as driver:
        while driver.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, driver.memory_info().rss)
            time.sleep(0.1)
    assert not driver.returncode
    planning, running = times[1] - times[0], time.perf_counter() - times[1]
    print(
        f"{10 * seeds:>5} trials: plan {planning:.1f} s, run {running:.0f} s, {running / seeds / 10:.3f} s each, "
        f"driver {peak / 1e6:.0f} MB",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        source(Path(scratch, "real"), 40)
        for count in (10, 100):
            measure(Path(scratch), count)
