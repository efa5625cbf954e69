"""The quality of five sets against torchmetrics, and scoring against torchmetrics and pycocotools."""

import io
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.nn import functional as F
from torchmetrics.image import FrechetInceptionDistance, InceptionScore, KernelInceptionDistance
from torchmetrics.segmentation import DiceScore

from benchmarks import by_hand
from benchmarks.data import source, study_on
from benchmarks.timing import race
from orchestrator.stages.job import carry_out_here
from trainables.devices import best_device
from trainables.examples import Boxes
from trainables.features import Features
from trainables.metrics.boxes import Detections, Matches, match
from trainables.metrics.masks import count_pixels, summarise

SETS, SIDE = 5, 128


class Network(torch.nn.Module):
    def __init__(self, name: str, gives_logits: bool) -> None:
        super().__init__()
        self.features: Any = Features(name, "", best_device(), with_classes=gives_logits)
        self.num_features = self.features(torch.zeros(1, 3, SIDE, SIDE, device=best_device())).shape[1]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        found = self.features(images.to(best_device()) / 255)
        return (self.features.head(found) if self.features.head else found).cpu()


def quality(folder: Path, network: str, count: int) -> None:
    """The peer gives FID, KID and IS, and keeps its real features from set to set. polyplab gives all its measures."""
    source(folder / "real", 2 * count)
    sets = {f"set{n}": source(folder / f"set{n}", count, first=(2 + n) * count) for n in range(SETS)}
    features, logits = Network(network, False), Network(network, True)

    def ours() -> None:
        judging = {
            "features": network,
            "lpips": False,
            "segmenter": False,
            "classifier": False,
            "cpus": torch.get_num_threads(),
        }
        synthetic = {name: {"source": name} for name in sets}
        plan = study_on(folder, {"split": "train"}, image_size=SIDE, synthetic=synthetic, quality=judging)
        for each in plan.assessments.values():
            carry_out_here(each.quality, plan.records, folder / "scratch")

    def pixels(name: str) -> tuple[torch.Tensor, ...]:
        files = sorted((folder / name / "images").iterdir())[:count]
        images = np.stack([by_hand.read((file, 0), SIDE)[0] for file in files])
        return torch.from_numpy(images).permute(0, 3, 1, 2).split(32)

    def peer() -> None:
        fid = FrechetInceptionDistance(features, reset_real_features=False)
        kid = KernelInceptionDistance(features, subsets=1, subset_size=count, reset_real_features=False)
        for batch in pixels("real"):
            fid.update(batch, real=True)
            kid.update(batch, real=True)
        for name in sets:
            score = InceptionScore(logits, splits=1)
            for batch in pixels(name):
                fid.update(batch, real=False)
                kid.update(batch, real=False)
                score.update(batch)
            for metric in (fid, kid, score):
                metric.compute()
                metric.reset()

    race(f"Quality of {SETS} sets of {count} on {network}", {"polyplab": ours, "torchmetrics": peer}, 1, 0)


def boxes(count: int) -> None:
    random = np.random.default_rng(0)
    truths = np.cumsum(random.uniform(20, 200, (count, 1, 2, 2)), 2).reshape(count, 1, 4)
    found, scores = truths + random.normal(0, 15, (count, 30, 4)).clip(-9, 9), random.random((count, 30))

    def ours() -> str:
        names = np.full(30, "polyp")
        records = (
            match(Detections(f, names, s), Boxes(t, names[:1])) for f, s, t in zip(found, scores, truths, strict=True)
        )
        return f"mAP50-95 {Matches(records).summary(0.25)['map50_95']:.6f}"

    def listed(corners: np.ndarray) -> list[dict[str, Any]]:
        sized = np.concatenate([corners[..., :2], corners[..., 2:] - corners[..., :2]], 2).tolist()
        return [{"image_id": i, "category_id": 1, "bbox": box} for i, own in enumerate(sized) for box in own]

    def peer() -> str:
        with redirect_stdout(io.StringIO()):
            lesions = [each | {"id": n, "area": 1, "iscrowd": 0} for n, each in enumerate(listed(truths), 1)]
            (truth := COCO()).dataset = {"images": [{"id": i} for i in range(count)], "categories": [{"id": 1}]}
            truth.dataset |= {"annotations": lesions, "info": {}}
            truth.createIndex()
            results: Any = [each | {"score": score} for each, score in zip(listed(found), scores.ravel(), strict=True)]
            evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
            evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        return f"mAP50-95 {evaluation.stats[0]:.6f}"

    race(f"AP of {count} images with 30 boxes each", {"polyplab": ours, "pycocotools": peer}, 3, 0)


def masks(folder: Path, count: int) -> None:
    truths = [np.asarray(Image.open(file).convert("L")) >> 7 for file in source(folder, count).glob("masks/*")]
    maps = [np.asarray(Image.fromarray(np.roll(each, 9).astype(np.float32)).resize((SIDE, SIDE))) for each in truths]

    def ours() -> str:
        records = list(map(count_pixels, maps, truths))
        return f"Dice {summarise({key: [each[key] for each in records] for key in records[0]})['dice']:.4f}"

    def peer() -> str:
        dice = DiceScore(num_classes=1)
        for found, truth in zip(maps, truths, strict=True):
            mask = F.interpolate(torch.tensor(found)[None, None], truth.shape, mode="bilinear") > 0.5
            dice.update(mask, torch.tensor(truth > 0)[None, None])
        return f"Dice {dice.compute():.4f}"

    race(f"Dice of {count} masks at their own size", {"polyplab": ours, "torchmetrics": peer}, 3, 0)


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)  # torchmetrics on its buffers
    on_gpu = best_device().type == "cuda"
    for network, count in [("inception_v3.tv_in1k", 140 if on_gpu else 16), ("resnet18.a1_in1k", 64)]:
        with tempfile.TemporaryDirectory() as folder:
            quality(Path(folder), network, count)
    for count in (100, 1000):
        boxes(count)
        with tempfile.TemporaryDirectory() as folder:
            masks(Path(folder), count)


if __name__ == "__main__":
    main()
