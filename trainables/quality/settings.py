"""How synthetic sets are looked at."""

from trainables.settings import Settings

UNTRAINED, ORIGINAL = "none", "inception-2015"
"""Beside timm's names: fixed random filters, and the Inception weights behind published FIDs."""


class Lens(Settings):
    """Real and synthetic images are resized to `image_size`, and then take one path."""

    outside_key = frozenset({"lpips", "cpus", "gpus"})

    features: str
    image_size: int
    lpips: bool
    cpus: int | None
    gpus: float | None

    def preflight(self) -> None:
        import torch

        from trainables.features import Features
        from trainables.quality.lpips import Lpips

        Features(self.features, "quality.features", torch.device("cpu"))
        if self.lpips:
            Lpips(torch.device("cpu"))

    def prefetch(self) -> None:
        self.preflight()
