"""Deformed masks, and the sets that are painted on them."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from orchestrator import api
from tests.helpers import generating, planned, run_here, save
from trainables.errors import UserError
from trainables.examples import Examples
from trainables.generators.deforming import deformed
from trainables.generators.settings import Deformation

DISC = cv2.circle(np.zeros((96, 96), np.uint8), (40, 52), 16, 1, cv2.FILLED)
STILL = {"smallest": 1, "largest": 1, "shift": 0, "turn": 0, "warp": 0}


def changed(mask, seed=0, **amounts):
    source = Examples(np.dstack([mask * 255] * 3)[None], mask[None])
    result = deformed(source, Deformation(**amounts), [np.random.default_rng(seed)])
    return result.images[0], result.masks[0]


def test_no_amount_changes_nothing_and_half_the_width_is_a_quarter_of_the_area():
    assert (changed(DISC, **STILL)[1] == DISC).all()
    half = changed(DISC, **STILL | {"smallest": 0.5, "largest": 0.5})[1]
    assert half.sum() == pytest.approx(DISC.sum() / 4, rel=0.05)
    assert np.argwhere(half).mean(0) == pytest.approx([52, 40], abs=0.1)


@given(st.integers(0, 1000))
def test_the_image_moves_with_its_mask_and_no_polyp_is_lost_or_invented(seed):
    image, mask = changed(DISC, seed)
    assert np.mean((image[..., 0] > 127) != mask) < 0.002
    assert 0 < mask.sum() != DISC.sum()
    speck = np.pad(np.ones((2, 2), np.uint8), 47)
    assert changed(speck, seed, largest=0.5)[1].any()
    assert not changed(0 * DISC, seed)[1].any()


def test_a_set_stores_the_masks_that_were_painted_and_given_masks_stay_as_they_are(drawn, tmp_path):
    sets = {
        "prior": {"generator": "gan"},
        "small": {"generator": "gan", "latent": "fitted", "deform": {"largest": 0.6}},
    }
    run_here(plan := planned(tmp_path, **generating(drawn, steps=2) | {"synthetic": sets, "arms": {"real": {}}}))
    shares = {}
    for name in sets:
        api.export_set(plan, name, tmp_path / name, keep_copies=True)
        shares[name] = np.mean([np.asarray(Image.open(file)) > 0 for file in (tmp_path / name / "masks").iterdir()])
    assert 0.15 < shares["small"] / shares["prior"] < 0.4

    mine = save(tmp_path / "mine.png", 255 * DISC[30:62, 20:52])
    api.generate(plan, "small", tmp_path / "given", masks=mine, keep_copies=True)
    (written,) = (tmp_path / "given/masks").iterdir()
    assert (np.asarray(Image.open(written)) == np.asarray(Image.open(mine))).all()


@pytest.mark.parametrize(
    ("entry", "message"),
    [({"deform": {"smallest": 2}}, "above `largest`"), ({"deform": True, "prompts": "box"}, "paints none")],
)
def test_what_cannot_be_deformed_is_refused(entry, message, drawn, tmp_path):
    sections = {"generators": {"gan": {"model": "psdm"}}, "synthetic": {"prior": {"generator": "gan"} | entry}}
    with pytest.raises(UserError, match=message):
        planned(tmp_path, **generating(drawn) | sections)
