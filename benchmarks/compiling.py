"""What `torch.compile` would gain on a task's step, and after how many steps it has paid for itself."""

import os
import tempfile
import time
from functools import partial
from typing import Any

from benchmarks.data import examples
from benchmarks.timing import race
from trainables.devices import best_device, device_name
from trainables.graphs import Graphed
from trainables.learner import Learner
from trainables.run import LocalRun
from trainables.tasks.classification.settings import Classifier
from trainables.tasks.segmentation.settings import Smp
from trainables.tasks.settings import Task

STEPS = 5


def steps(learner: Learner) -> None:
    [learner.step(step) for step in range(STEPS)][-1]["loss"].item()


def compare(task: Task) -> None:
    data, device = examples(32, task.image_size), best_device()
    names = ["graphs"] * (device.type == "cuda") + ["compiled", "eager"]
    learners: dict[str, Any] = {name: task.learner([data], data, 0, LocalRun(device), None) for name in names}
    for name, each in learners.items():
        each.forward = Graphed(each.product, device, enabled=name == "graphs")
    learners["compiled"].product.compile(
        mode="reduce-overhead" if device.type == "cuda" else None
    )  # with its own graphs
    started = time.perf_counter()
    learners["compiled"].step(0)
    waited = time.perf_counter() - started
    title = f"{STEPS} steps of {task.model} at {task.image_size} px, {device_name(device)}"
    times = race(title, {name: partial(steps, each) for name, each in learners.items()}, 5, warm_up=2)
    gain = (times.get("graphs", times["eager"]) - times["compiled"]) / STEPS
    print(
        f"  compiling took {waited:.0f} s, and", f"pays after {waited / gain:.0f} steps" if gain > 0 else "never pays"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TORCHINDUCTOR_CACHE_DIR"]:
        size = {"pretrained": False} | ({} if best_device().type == "cuda" else {"image_size": 128, "batch": 8})
        compare(Smp.model_validate({"model": "smp", "encoder": "resnet18"} | size))
        compare(
            Classifier.model_validate(
                {"model": "classifier", "network": "resnet18", "classes": ["flat", "round"]} | size
            )
        )
