"""Segmenters and classifiers as PyTorch's tutorials train them: a Dataset of files, a DataLoader and a loop."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms.functional import normalize, to_tensor

from trainables.devices import best_device, mixed_precision
from trainables.tasks.segmentation.losses import dice_and_cross_entropy

MEAN, DEVIATION = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
VALIDATE_EVERY = 50

Item = tuple[Path, Path | int]
"""An image, with its mask or its class."""


class Parts(NamedTuple):
    train: Sequence[Item]
    val: Sequence[Item]
    test: Sequence[Item]


def read(item: Item, side: int) -> tuple[Any, ...]:
    image, truth = item
    mask = (
        truth
        if isinstance(truth, int)
        else Image.open(truth).convert("L").resize((side, side), Image.Resampling.NEAREST)
    )
    return Image.open(image).convert("RGB").resize((side, side), Image.Resampling.BILINEAR), mask


_remembered = cache(read)


class Files(Dataset[tuple[Tensor, Any]]):
    def __init__(self, items: Sequence[Item], side: int, flips: bool = False, in_memory: bool = False) -> None:
        self.items, self.side, self.flips, self.read = items, side, flips, _remembered if in_memory else read
        for item in items if in_memory else ():  # now, so that loader processes inherit it
            _remembered(item, side)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> tuple[Tensor, Any]:
        pictures = self.read(self.items[row], self.side)
        if self.flips and (way := int(torch.randint(8, ()))) < len(Image.Transpose):
            pictures = tuple(
                each if isinstance(each, int) else each.transpose(Image.Transpose(way)) for each in pictures
            )
        image, truth = pictures
        return normalize(to_tensor(image), MEAN, DEVIATION), truth if isinstance(truth, int) else to_tensor(
            truth
        ).round()


def batches(files: Files, size: int, shuffle: bool = False) -> DataLoader:
    """Beside a GPU the spare cores load. On a CPU the network needs them."""
    workers = 7 * (best_device().type == "cuda")
    options: Any = {
        "num_workers": workers,
        "pin_memory": True,
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    return DataLoader(files, size, shuffle, drop_last=shuffle, **options if workers else {})


def _dice(predicted: Any, true: Any) -> float:
    return float(2 * (predicted & true).sum() / total) if (total := predicted.sum() + true.sum()) else 1.0


@torch.no_grad()
def _score(network: nn.Module, loader: Any, at_own_size: bool) -> float:
    from sklearn.metrics import roc_auc_score

    network.eval()
    with mixed_precision(device := best_device()):
        outputs, truths = map(
            torch.cat, zip(*((network(x.to(device)).float().cpu(), y) for x, y in loader), strict=True)
        )
    network.train()
    if truths.ndim == 1:
        return float(roc_auc_score(truths, outputs.softmax(1)[:, 1]))
    if not at_own_size:
        return float(np.mean(list(map(_dice, outputs > 0, truths > 0))))
    masks = (torch.tensor(np.asarray(Image.open(mask).convert("L")) > 127) for _, mask in loader.dataset.items)
    scores = (
        _dice(F.interpolate(output[None].sigmoid(), mask.shape, mode="bilinear")[0, 0] > 0.5, mask)
        for output, mask in zip(outputs, masks, strict=True)
    )
    return float(np.mean(list(scores)))


def trial(
    network: nn.Module, task: Any, parts: Parts, in_memory: bool = False, log: Callable = lambda *_: None
) -> float:
    """The test score of the weights that were best on validation data. `task` gives size, batch, steps and rate."""
    device, best = best_device(), (-1.0, network.state_dict())
    torch.backends.cudnn.benchmark = True
    train, val, test = (
        batches(Files(items, task.image_size, items is parts.train, in_memory), task.batch, items is parts.train)
        for items in parts
    )
    optimiser = torch.optim.Adam(network.to(device).parameters(), task.learning_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, task.steps)
    for step, (images, truths) in enumerate(islice(chain.from_iterable(repeat(train)), task.steps), 1):
        with mixed_precision(device):
            outputs = network(images.to(device, non_blocking=True)).float()
        loss = (F.cross_entropy if truths.ndim == 1 else dice_and_cross_entropy)(
            outputs, truths.to(device, non_blocking=True)
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        metrics = {"loss": loss.item()} if step % max(1, task.steps // 100) == 0 else {}
        if step % VALIDATE_EVERY == 0 or step == task.steps:
            metrics["validation"] = _score(network, val, at_own_size=False)
            best = (metrics["validation"], deepcopy(network.state_dict())) if metrics["validation"] > best[0] else best
        log(metrics, step)
    network.load_state_dict(best[1])
    return _score(network, test, at_own_size=True)
