"""The manual stays true to the code."""

import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from search_spaces.datasets import Dataset, Split, View
from search_spaces.loading import load_study
from search_spaces.quality import Keep, Quality
from search_spaces.schema import Annotating, Mixture, Outline, Published
from search_spaces.searches import Budget, Range
from tests.helpers import save
from trainables import registry
from trainables.generators.fcvgan.settings import FcvganSampling, LossWeights
from trainables.generators.psdm.settings import Curriculum, PsdmSampling
from trainables.generators.stylegan.settings import StyleganSampling

ROOT = Path(__file__).parents[2]
MODELS = map(resolve_name, (registry.GENERATORS | registry.TASKS).values())


@pytest.mark.parametrize(
    "settings",
    [
        Outline,
        Dataset,
        Split,
        View,
        Mixture,
        Annotating,
        Keep,
        Quality,
        Published,
        Budget,
        Range,
        FcvganSampling,
        StyleganSampling,
        PsdmSampling,
        Curriculum,
        LossWeights,
        *MODELS,
    ],
)
def test_every_key_is_documented(settings):
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    keys = [field.alias or name for name, field in settings.model_fields.items()]
    assert [key for key in keys if not re.search(f"`{{?{key}[`:]", manual)] == []


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/study-file.md",
        "docs/stylegan.md",
        "docs/psdm.md",
        "docs/quality.md",
        "docs/detection.md",
        "docs/classification.md",
    ],
)
def test_the_example_study_is_valid(page, tmp_path):
    example = next(
        each for each in re.findall(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.S) if "arms:" in each
    )
    assert load_study(save(tmp_path / "study.yaml", example)).settings[0].pairs
