"""Starting from an earlier StyleGAN, whose conditions may be others."""

import math

from torch import Tensor

CONDITIONED = (".embedding.", ".head.", ".projection.")
"""The layers that exist, or have their shape, by the conditions."""
ENTRY = "average.mapping.entry.weight"
NEW_CONDITION = 0.1
"""Small, so that the generator starts from about the images that it knew."""


def inherited(fresh: dict[str, Tensor], earlier: dict[str, Tensor]) -> dict[str, Tensor]:
    """The earlier weights in the place of the fresh ones, wherever they can fill it."""
    weights = dict(fresh)
    for key, own in fresh.items():
        fits = key in earlier and earlier[key].shape == own.shape
        if key == ENTRY and not fits:
            latent, rescaled = len(own), math.sqrt(own.shape[1] / earlier[key].shape[1])
            weights[key] = NEW_CONDITION * own
            weights[key][:, :latent] = rescaled * earlier[key][:, :latent]
        elif not key.startswith("conditions.") and (fits or not any(part in key for part in CONDITIONED)):
            weights[key] = earlier[key]
    return weights
