"""Which image is shown with which prompt: stage after stage, with earlier stages replayed."""

from collections.abc import Sequence

import numpy as np

from trainables.errors import ModelError
from trainables.examples import UNLABELLED, Examples
from trainables.generators.psdm.denoiser import Prompt
from trainables.generators.psdm.layouts import ellipses
from trainables.generators.psdm.settings import Psdm
from trainables.generators.psdm.text import class_prompt


class Prompts:
    """What is known of some images, as prompts of each stage."""

    def __init__(self, examples: Examples, captions: Sequence[Sequence[str]], classes: list[str]) -> None:
        assert examples.labels is not None
        self._examples, self._captions, self._classes = examples, captions, classes
        boxes = [None] * len(examples) if examples.boxes is None else examples.boxes
        self.rows = {
            "layout": np.flatnonzero([each is not None for each in boxes]),
            "text": np.flatnonzero(list(map(any, captions))),
            "classes": np.flatnonzero(np.isin(examples.labels, classes)),
        }

    def of(self, stage: str, row: int, random: np.random.Generator) -> Prompt:
        examples = self._examples
        assert examples.labels is not None
        if stage == "classes":
            return Prompt(class_prompt(self._classes.index(examples.labels[row])))
        if stage == "text":
            parts = list(filter(None, self._captions[row]))
            return Prompt(str(random.choice([*parts, ", ".join(parts)])))
        if examples.masks is not None and (examples.is_masked is None or examples.is_masked[row]):
            return Prompt(mask=examples.masks[row])
        assert examples.boxes is not None
        return Prompt(mask=ellipses(examples.boxes[row].corners, examples.images.shape[1], random))


def classes_in(train: Examples) -> list[str]:
    assert train.labels is not None
    return sorted(set(train.labels.tolist()) - {UNLABELLED})


class Timetable:
    def __init__(self, settings: Psdm, prompts: Prompts, has_labels: bool) -> None:
        self._settings, self._prompts = settings, prompts
        has_data = {name: len(rows) > 0 for name, rows in prompts.rows.items()} | {"classes": has_labels}
        shares = {name: share for name, share in settings.curriculum if share and has_data[name]}
        if not shares:
            raise ModelError("no training image gives a prompt. Check the masks, the reports and `curriculum`.")
        self.stages = list(shares)
        self._ends = np.cumsum(list(shares.values())) / sum(shares.values()) * settings.steps

    def progress(self, step: int) -> float:
        """How much of its stage lies before a step."""
        start, end = [0, *self._ends][self._stage(step) :][:2]
        return max(0.0, (step - start) / (end - start))

    def _stage(self, step: int) -> int:
        return int(np.searchsorted(self._ends, step + 0.5))

    def batch(self, step: int, random: np.random.Generator) -> tuple[np.ndarray, list[Prompt]]:
        """The rows and prompts of the whole batch."""
        settings, now = self._settings, self._stage(step)
        rows, prompts = [], []
        for _ in range(settings.batch):
            stage = self.stages[random.integers(now) if now and random.random() < settings.replay else now]
            rows.append(int(random.choice(self._prompts.rows[stage])))
            is_dropped = random.random() < settings.condition_dropout
            prompts.append(Prompt() if is_dropped else self._prompts.of(stage, rows[-1], random))
        return np.array(rows), prompts
