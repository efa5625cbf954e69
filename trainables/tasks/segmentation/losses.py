"""Losses of logits against masks. Each is a mean over the images, and a sum over the supervised maps."""

from torch import Tensor
from torch.nn import functional as F

PIXELS = (2, 3)
NEIGHBOURHOOD, BORDER_WEIGHT = 31, 5


def _cross_entropy(logits: Tensor, masks: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, masks.expand_as(logits), reduction="none")


def dice_and_cross_entropy(logits: Tensor, masks: Tensor) -> Tensor:
    predicted = logits.sigmoid()
    soft_dice = (2 * (predicted * masks).sum(PIXELS) + 1) / (predicted.sum(PIXELS) + masks.sum(PIXELS) + 1)
    return (1 - soft_dice + _cross_entropy(logits, masks).mean(PIXELS)).sum(1).mean()


def structure(logits: Tensor, masks: Tensor, plain_bce: bool = False) -> Tensor:
    """Cross-entropy and IoU, in which pixels near the polyp's border weigh more."""
    around = masks
    for window in ((NEIGHBOURHOOD, 1), (1, NEIGHBOURHOOD)):
        around = F.avg_pool2d(around, window, stride=1, padding=(window[0] // 2, window[1] // 2))
    weights, predicted, entropy = (
        1 + BORDER_WEIGHT * (around - masks).abs(),
        logits.sigmoid(),
        _cross_entropy(logits, masks),
    )
    entropy = entropy.mean(PIXELS) if plain_bce else (weights * entropy).sum(PIXELS) / weights.sum(PIXELS)
    shared, total = (weights * predicted * masks).sum(PIXELS), (weights * (predicted + masks)).sum(PIXELS)
    return (entropy + 1 - (shared + 1) / (total - shared + 1)).sum(1).mean()
