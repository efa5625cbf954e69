"""What a study may say about judging and filtering its synthetic sets."""

import math
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveInt

from trainables.settings import ImageSize, Names, Settings, Share

FEWEST_SAMPLES = 4


class Quality(Settings):
    features: str = "inception_v3.tv_in1k"
    """The network behind FID and its kin: a timm name, `inception-2015`, or `none` to download nothing."""
    lpips: bool | None = None
    """The default is true, unless `features` is none."""
    samples: Annotated[int, Field(ge=FEWEST_SAMPLES, le=10_000)] = 5000
    """The most images on each side. Fewer are used if half of the real images are fewer."""
    reference: str | None = None
    """The data set whose training part the sets are held against. The default is the task's, else the generator's."""
    image_size: ImageSize | None = None
    """The default is the task's, else the largest of the generators'."""
    segmenter: bool | dict[str, Any] = True
    """The keys of the model that checks masks and boxes, or false. The default is the task, if it can."""
    classifier: bool | dict[str, Any] = True
    """The same for classes."""
    cpus: PositiveInt | None = None
    gpus: Share | None = None


class Keep(Settings):
    """What an added image must be like."""

    confidence: Share | None = None
    """Of an annotator's finding. The default is 0.8 for a segmenter, and a detector's own validation threshold."""
    consistency: Share = 0.7
    agreement: Share | None = None
    """The least Dice between its mask and what a model finds that learnt from real images. For boxes, the F1."""
    class_probability: Share | None = None
    """The least probability that such a classifier gives to its class."""
    realism: NonNegativeFloat | None = None
    """The least realism score. From 1 up, it lies among real images' features."""
    max_correlation: Annotated[float, Field(ge=-1, le=1)] | None = None
    """With any real image behind the set."""
    copies: bool = True
    """With false, near copies of those real images are left out."""
    review: Names | None = None
    """Files of answers from `polyplab review`. Only the accepted images are kept."""

    @property
    def limits(self) -> dict[str, tuple[float, float]]:
        """The range of each per-image score that it sets one for."""
        least = {"agreement": self.agreement, "class_probability": self.class_probability, "realism": self.realism}
        most = {"correlation": self.max_correlation, "is_copy": None if self.copies else 0}
        return {name: (low, math.inf) for name, low in least.items() if low is not None} | {
            name: (-math.inf, high) for name, high in most.items() if high is not None
        }

    @property
    def filters(self) -> bool:
        return bool(self.limits or self.review)
