"""The evaluator of boxes against pycocotools and worked numbers, and `polyplab evaluate`."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from orchestrator import api
from orchestrator.analysis.interval import over_seeds_and_groups
from tests.helpers import polyplab, save
from trainables.errors import UserError
from trainables.metrics.boxes import Matches


def coco(boxes_by_image, classes=1):
    images = [{"id": id, "file_name": f"{id}.jpg", "width": 100, "height": 100} for id in boxes_by_image]
    boxes = [(id, box) for id, own in boxes_by_image.items() for box in own]
    annotations = [
        {
            "id": number,
            "image_id": id,
            "category_id": box[4] if box[4:] else 1,
            "bbox": box[:4],
            "iscrowd": 0,
            "area": 1,
        }
        for number, (id, box) in enumerate(boxes, 1)
    ]
    categories = [{"id": id, "name": f"class {id}"} for id in range(1, classes + 1)]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}


def detection(image, box, score, category=1):
    return {"image_id": image, "category_id": category, "bbox": box, "score": score}


def cocos_ap(predicted, truth):
    reference = COCO()
    reference.dataset = deepcopy(truth)
    reference.createIndex()
    evaluation = COCOeval(reference, reference.loadRes(deepcopy(predicted)), "bbox")
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    return {"map50_95": evaluation.stats[0], "map50": evaluation.stats[1]}


@pytest.fixture
def evaluate(tmp_path):
    def scored(predicted, truth, **options):
        return api.evaluate(save(tmp_path / "p.json", predicted), save(tmp_path / "t.json", truth), **options)

    return scored


@given(st.integers(0, 9999), st.integers(1, 3), st.sampled_from([4, 40, 330]))
def test_ap_equals_pycocotools_with_ties_crowded_frames_and_empty_ones(evaluate, seed, classes, most):
    random = np.random.default_rng(seed)

    def box():  # a coarse grid, so that IoUs tie with each other and with the thresholds
        return [*(random.integers(0, 3, 2) * 5).tolist(), *(random.integers(4, 9, 2) * 5).tolist()]

    def category():
        return int(random.integers(1, classes + 1))

    ids = random.permutation(12).tolist()
    truth = coco({id: [[*box(), category()] for _ in range(random.integers(id == 0, 4))] for id in ids}, classes)
    predicted = [
        detection(id, box(), round(random.random(), 1), category())
        for id in ids
        for _ in range(random.integers(id == 0, most))
    ]
    scores, expected = evaluate(predicted, truth), cocos_ap(predicted, truth)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


SMALL, LARGE = [0, 0, 10, 10], [40, 40, 50, 50]
TRUTH = coco({1: [LARGE], 2: [SMALL], 3: [], 4: []})
HIT_MISS_HIT = [detection(1, LARGE, 0.9), detection(3, LARGE, 0.6), detection(2, SMALL, 0.4)]


def test_worked_numbers_at_a_fixed_confidence(evaluate, tmp_path):
    table = save(tmp_path / "about.csv", "File;Centre\n1;C1\n2;C2\n3;C2\n")
    scores = evaluate(HIT_MISS_HIT, TRUTH, confidence=0.5, metadata=table, curve=tmp_path / "curve.csv")
    assert scores == pytest.approx(
        dict.fromkeys(["map50", "map50_95"], (51 + 50 * 2 / 3) / 101)
        | dict.fromkeys(["precision", "recall", "f1", "false_positive_rate", "false_alarms", "confidence"], 0.5)
        | {"recall_small": 0, "recall_large": 1, "recall[centre=C1]": 1, "recall[centre=C2]": 0}
        | {"negative_frames": 2, "best_f1_confidence": 0.4}
    )
    assert list(pd.read_csv(tmp_path / "curve.csv")["f1"]) == pytest.approx([2 / 3, 0.5, 0.8])


def test_no_detections_score_zero_and_no_lesions_give_only_false_alarms(evaluate):
    assert [evaluate([], TRUTH)[name] for name in ("map50", "precision", "f1", "false_alarms")] == [0] * 4
    scores = evaluate(HIT_MISS_HIT, coco({id: [] for id in range(1, 5)}))
    assert scores == {"false_positive_rate": 0.75, "false_alarms": 0.75, "negative_frames": 4, "confidence": 0.25}


def test_predictions_that_name_their_files_are_paired_by_name(evaluate):
    predicted = coco({7: [SMALL], 8: [LARGE]})
    predicted["images"][0]["file_name"], predicted["images"][1]["file_name"] = "images/2.jpg", "1.png"
    assert evaluate([detection(9, LARGE, 1) | {"file_name": "1.jpg"}], TRUTH)["recall"] == 0.5
    assert evaluate(predicted, TRUTH)["map50_95"] == 1


@pytest.mark.parametrize(
    ("predicted", "truth", "message"),
    [
        ([detection(9, SMALL, 0.5)], TRUTH, "the truth has no image_id 9"),
        ([detection(1, SMALL, 0.5, category=0)], TRUTH, "the truth has no category_id 0"),
        ([{"image_id": 1, "category_id": 1, "bbox": SMALL}], TRUTH, "an entry has no 'score'"),
        ([detection(1, SMALL, float("nan"))], TRUTH, "is no box"),
        ([detection(1, SMALL, 0.5, category=2)], TRUTH | {"categories": [{"id": 1}, {"id": 2}]}, "Number the classes"),
        (TRUTH, HIT_MISS_HIT, "The predictions come first"),
        ("{", TRUTH, "p.json is not valid COCO"),
    ],
)
def test_bad_coco_is_refused(evaluate, predicted, truth, message):
    with pytest.raises(UserError, match=message):
        evaluate(predicted, truth)


@pytest.fixture
def masks(tmp_path):
    """Two frames: one whose polyp is found by half, and one with none."""
    half, whole = np.zeros((2, 40, 40), np.uint8)
    half[:10, :20], whole[:20, :20] = 1, 1
    save(tmp_path / "truth/a.png", whole * 255), save(tmp_path / "truth/b.png", 0 * whole)
    return half


@pytest.mark.parametrize(("found", "background"), [(255, 0), (1, 0), (76, 0), (200, 90)])
def test_masks_score_alike_as_binary_class_numbers_or_probabilities(masks, tmp_path, found, background):
    save(tmp_path / "out/a_mask.png", np.where(masks, found, background).astype(np.uint8))
    save(tmp_path / "out/b_mask.png", np.full_like(masks, background))
    scores = api.evaluate(tmp_path / "out", tmp_path / "truth")
    assert (scores["dice"], scores["iou"], scores["dice_large"]) == pytest.approx((5 / 6, 3 / 4, 2 / 3))


def test_a_faint_map_is_not_stretched_and_a_missing_one_is_named(masks, tmp_path):
    save(tmp_path / "out/a.png", masks * 255)
    assert "b.png has no prediction" in polyplab("evaluate", tmp_path / "out", tmp_path / "truth", status=2).stderr
    save(tmp_path / "out/b.png", masks)
    assert api.evaluate(tmp_path / "out", tmp_path / "truth")["false_positive_rate"] == 0
    (tmp_path / "out/b.png").unlink()
    save(tmp_path / "out/b.tif", masks * np.float32(9) - 4)
    with pytest.raises(UserError, match="not logits"):
        api.evaluate(tmp_path / "out", tmp_path / "truth")


def test_the_jackknife_gives_the_spread_of_map50_over_fresh_test_sets():
    random = np.random.default_rng(0)

    def test_set():
        """40 patients with 3 frames each. A patient's frames are all easy or all hard."""
        skill = random.normal(size=40).repeat(3)
        frame = {"classes": ["polyp"] * 2, "true_classes": ["polyp"], "found_at": [0], "shares": [0.1]}
        return Matches(frame | {"scores": random.normal([s + 1, 0], 0.5), "hits": [int(s > -1), 0]} for s in skill)

    sets = [test_set() for _ in range(200)]
    values = [each.jackknife(np.arange(40).repeat(3)) for each in sets]
    estimates = [over_seeds_and_groups(np.stack([each, each]), np.arange(40)) for each in values]
    assert [each.difference for each in estimates] == pytest.approx([each.summary(0)["map50"] for each in sets])
    spread = np.var([each.difference for each in estimates])
    assert np.mean([each.error**2 for each in estimates]) == pytest.approx(spread, rel=0.25)
