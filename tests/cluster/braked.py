"""A study's own models, which crawl while a test holds their brake. So a fault meets them mid-way on any machine."""

import os
import time
from contextlib import contextmanager
from pathlib import Path

from trainables.generators.fcvgan.settings import Fcvgan
from trainables.generators.settings import Generator
from trainables.tasks.segmentation.settings import UnetPlusPlus


def _pedal(kind):
    return Path(os.environ["BRAKES"], f"{kind}.brake")


@contextmanager
def brake(kind):
    """On every `generator`, or every `trial`."""
    _pedal(kind).touch()
    try:
        yield
    finally:
        _pedal(kind).unlink()


class Braked:
    def learner(self, *arguments, **options):
        learner = super().learner(*arguments, **options)
        step, pedal = learner.step, _pedal("generator" if isinstance(self, Generator) else "trial")

        def slow_step(number):
            time.sleep(1 if pedal.exists() else 0)
            return step(number)

        learner.step = slow_step
        return learner


class Gan(Braked, Fcvgan):
    pass


class Unet(Braked, UnetPlusPlus):
    pass
