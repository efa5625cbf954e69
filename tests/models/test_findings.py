import numpy as np
import pytest

from trainables.metrics.boxes import Detections
from trainables.tasks.findings import of_boxes, of_classes, of_masks

LEFT, MIRRORED, ELSEWHERE = [0.1, 0.2, 0.3, 0.6], [0.7, 0.2, 0.9, 0.6], [0.4, 0.7, 0.6, 0.9]


def found(*boxes):
    table = np.array(boxes).reshape(-1, 5)
    return Detections(table[:, :4], np.full(len(table), "polyp"), table[:, 4])


@pytest.mark.parametrize(
    ("plain", "mirrored", "expected"),
    [
        ([[*LEFT, 0.9], [*ELSEWHERE, 0.1]], [[*MIRRORED, 0.6]], (0.6, 1, False)),
        ([[*LEFT, 0.9]], [[0.7, 0.2, 0.9, 0.4, 0.9]], (0.9, 0.5, False)),
        ([[*LEFT, 0.9]], [[*LEFT, 0.9]], (0.9, 0, False)),
        ([[*LEFT, 0.9]], [[*MIRRORED, 0.9], [*ELSEWHERE, 0.7]], (0.7, 0, False)),
        ([[*LEFT, 0.9], [0.1, 0.2, 0.3, 0.4, 0.8]], [[*MIRRORED, 0.9], [0.7, 0.2, 0.9, 0.4, 0.8]], (0, 0, False)),
        ([], [[*MIRRORED, 0.9]], (0, 0, False)),
        ([[*LEFT, 0.2]], [], (0, 0, True)),
    ],
)
def test_boxes_are_judged_by_the_weakest_in_either_look(plain, mirrored, expected):
    assert of_boxes(found(*plain), found(*mirrored), threshold=0.5)[1:] == pytest.approx(expected)


def test_masks_are_judged_by_their_mean_probability_and_their_overlap():
    plain, nothing = np.array([[0.9, 0.7, 0.1, 0.1]]), np.zeros((1, 4))
    assert of_masks(plain, np.array([[0.1, 0.1, 0.1, 0.7]]))[1:] == pytest.approx((0.8, 0.5, False))
    assert of_masks(plain, nothing)[1:] == (0, 0, False)
    assert of_masks(nothing, nothing).is_clear


def test_a_class_is_judged_by_its_mean_probability_and_by_whether_both_looks_name_it():
    assert of_classes(np.array([0.1, 0.9]), np.array([0.6, 0.4]), ["flat", "round"]) == ("round", 0.65, 0, False)
