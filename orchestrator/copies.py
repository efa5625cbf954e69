"""Which synthetic images are near copies of patients' images, and so must stay in the store."""

import pandas as pd

from orchestrator.datasets import fingerprints
from orchestrator.plan import Plan
from orchestrator.stages.synthetic import Stream
from trainables.errors import UserError


def near_copies(plan: Plan, stream: Stream | None, listing: pd.DataFrame) -> pd.Series:
    """Those that reproduce a real image behind their stream or, if their generator is unknown, any of the study's."""
    if stream:
        real = [plan.listing(part) for part in stream.real_parts]
    else:
        real = [plan.first_catalogue.tables[name] for name in plan.study.settings[0].datasets]
    matched = fingerprints.reproduce(list(listing["fingerprint"]), [f for each in real for f in each["fingerprint"]])
    return pd.Series(matched | bool(stream and stream.sampling.reconstructs_real_images), listing.index)


def refuse_only_copies(name: str, kept: int) -> None:
    if not kept:
        raise UserError(
            f"The images of '{name}' are near copies of patients' images. To write them anyway, add --keep-copies."
        )
