"""A whole study as the tutorials of PyTorch, Ray Tune and MLflow would write it. `benchmarks.study` runs it.

Its argument is a pickle of the parts, the generator, the task, the ratios and the number of seeds.
"""

import pickle
import sys
import tempfile
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import mlflow
import torch
from ray import tune
from ray.air.integrations.mlflow import setup_mlflow
from torchvision.utils import save_image

from benchmarks import by_hand
from benchmarks.plain_spade import PlainFcvgan
from infra.cluster.start import private_ray
from trainables.devices import best_device


def synthesise(settings: Any, parts: by_hand.Parts, count: int, folder: Path) -> list[by_hand.Item]:
    gan, device = PlainFcvgan(settings, best_device()), best_device()
    loader = by_hand.batches(by_hand.Files(parts.train, settings.image_size, flips=True), settings.batch, shuffle=True)
    mean, deviation = (torch.tensor(each, device=device).view(3, 1, 1) for each in (by_hand.MEAN, by_hand.DEVIATION))
    with mlflow.start_run(run_name="generator"):
        for step, (images, masks) in enumerate(islice(chain.from_iterable(repeat(loader)), settings.steps)):
            losses = gan.step((images.to(device) * deviation + mean) * 2 - 1, masks.to(device))
            if step % max(1, settings.steps // 100) == 0:
                mlflow.log_metrics({name: loss.item() for name, loss in losses.items()}, step)
    made: list[by_hand.Item] = []
    for _, masks in islice(chain.from_iterable(repeat(loader)), -(-count // settings.batch)):
        for pair in zip((gan.paint(masks.to(device)) + 1) / 2, masks, strict=True):
            made.append((folder / f"{len(made)}.png", folder / f"{len(made)}-mask.png"))
            for picture, path in zip(pair, made[-1], strict=True):
                save_image(picture, str(path))
    return made


def trial(config: dict[str, Any], uri: str, task: Any, parts: by_hand.Parts, fakes: list[by_hand.Item]) -> None:
    setup_mlflow(config, tracking_uri=uri, experiment_name="study")
    score = 0.0
    if task:
        torch.manual_seed(config["seed"])
        mixed = parts._replace(train=[*parts.train, *fakes[: round(config["ratio"] * len(parts.train))]])
        score = by_hand.trial(task.network(False), task, mixed, log=mlflow.log_metrics)
    mlflow.log_metric("test_dice", score)
    tune.report({"dice": score})


def main(parts: by_hand.Parts, generator: Any, task: Any, ratios: list[float], seeds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        mlflow.set_tracking_uri(uri := f"sqlite:///{folder}/mlflow.db")
        mlflow.set_experiment("study")
        fakes = synthesise(generator, parts, round(max(ratios) * len(parts.train)), Path(folder)) if generator else []
        with private_ray():
            results = tune.Tuner(
                tune.with_resources(
                    partial(trial, uri=uri, task=task, parts=parts, fakes=fakes),
                    {"cpu": 1, "gpu": torch.cuda.is_available()},
                ),
                param_space={"ratio": tune.grid_search(ratios), "seed": tune.grid_search(list(range(seeds)))},
                run_config=tune.RunConfig(storage_path=folder, verbose=0),
            ).fit()
        assert not results.errors
        print(f"Dice {results.get_dataframe()['dice'].mean():.3f}")


if __name__ == "__main__":
    main(*pickle.loads(Path(sys.argv[1]).read_bytes()))
