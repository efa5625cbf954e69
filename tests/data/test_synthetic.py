"""What becomes of a generator's samples on their way into the store, and of their features."""

import numpy as np
import pytest
import torch

from infra import shards
from orchestrator.stages import synthetic
from orchestrator.stages.job import carry_out_here
from tests.helpers import generating, planned
from trainables.errors import ModelError


@pytest.fixture(scope="module")
def plan(drawn, tmp_path_factory):
    folder = tmp_path_factory.mktemp("synthetic")
    return lambda *overrides: planned(folder, *overrides, **generating(drawn, steps=1))


def spoiling(count):
    """A painter of noise. The first `count` images of each batch are, in turn, black, flat and in one pixel NaN."""

    def paint(request):
        images = np.stack([random.random((3, 32, 32)) for random in request.randoms])
        images[0:count:3] /= 100
        images[1:count:3] = 0.5
        images[2:count:3, 0, 0, 0] = np.nan
        return torch.tensor(images)

    return lambda *_: paint


def test_unusable_samples_are_counted_and_replaced_by_later_ones(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "_painter", spoiling(4))
    study = plan("arms.mixed.count=100")
    record = carry_out_here(study.cells[1].added[0], study.records, tmp_path)
    numbers = [int(id.partition("-")[2]) for id in shards.read_listing(record)["id"]]
    assert numbers == [number for number in range(256) if number % 16 >= 4][:100]
    assert record.facts["classes"]["all"] == {"drawn": 256, "kept": 192, "used": 100}


def test_too_many_unusable_samples_fail_the_block(plan, tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic, "_painter", spoiling(9))
    study = plan("synthetic.prior.seed=1")
    (block,) = study.cells[1].streams[0].first_blocks
    with pytest.raises(ModelError, match="72 of 128 samples were black, flat or not finite"):
        carry_out_here(block, study.records, tmp_path)
    assert not study.store.list(block.folder)


@pytest.mark.parametrize("change", ["features: resnet18, lpips: false", "features: none, image_size: 64"])
def test_another_extractor_or_size_shares_no_features_or_scores(plan, change):
    def keys(quality):
        stages = plan(f"quality={{{quality}}}").stages()
        return {stage.key for stage in stages if stage.kind in ("features", "likeness", "quality")}

    assert len(keys("features: none")) == len(keys("features: none") - keys(change)) > 3
