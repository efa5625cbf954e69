import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from tests.models.helpers import CPU, coloured, tiny, train
from trainables.errors import UserError
from trainables.metrics.classes import confusion, jackknife, summarise


@given(st.integers(0, 999), st.integers(2, 4))
def test_scores_equal_scikit_learns_also_with_ties(seed, count):
    random = np.random.default_rng(seed)
    truths, scores = random.permutation(np.arange(30) % 7 % count), random.integers(1, 6, (30, count)) / 5
    own, predicted = np.eye(count)[truths], scores.argmax(1)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(truths, predicted, average=None, zero_division=0)
    expected = {"auc": metrics.roc_auc_score(own, scores), "accuracy": metrics.accuracy_score(truths, predicted)}
    expected |= {"average_precision": metrics.average_precision_score(own, scores)}
    expected |= {"precision": precision.mean(), "recall": recall.mean(), "f1": f1.mean()}
    expected |= {f"sensitivity[{name}]": each for name, each in zip("abcd", recall, strict=False)}
    assert summarise(scores, truths, "abcd") == pytest.approx(expected)
    assert (confusion(scores, truths) == metrics.confusion_matrix(truths, predicted)).all()


def test_one_class_alone_has_no_auc():
    scores = summarise(np.array([[0.2, 0.8], [0.6, 0.4]]), np.array([1, 1]), "ab")
    assert ("auc" in scores, scores["sensitivity[b]"]) == (False, 0.5)


def test_the_jackknife_over_single_images_is_close_to_delongs_variance():
    truths = np.arange(200) % 4 // 3
    scores = 1 / (1 + np.exp(-np.random.default_rng(0).normal(truths)))
    wins = scores[truths == 1, None] > scores[truths == 0]
    delong = wins.mean(1).var(ddof=1) / 50 + wins.mean(0).var(ddof=1) / 150
    values = jackknife(np.column_stack([1 - scores, scores]), truths, np.arange(200))
    assert (values.mean(), values.var(ddof=1) / 200) == pytest.approx((wins.mean(), delong), rel=0.03)


def test_it_learns_each_images_own_class_in_the_order_of_its_names():
    data, model = (
        coloured(),
        tiny("classifier", classes=["red", "blue"], steps=30, batch=8, validate_every=30, augment="classical"),
    )
    trained = train(model, data=data[:48], validation=data[48:])
    predicted = np.stack(list(model.predict(trained.weights, data[48:], CPU))).argmax(1)
    assert (np.array(["red", "blue"])[predicted] == data.labels[48:]).all()
    assert trained.facts["best_val_auc"] == 1


def test_a_vit_takes_the_studys_size_and_an_unknown_name_is_refused():
    tiny("classifier", network="vit_tiny_patch16_224").preflight()
    with pytest.raises(UserError, match="Cannot load"):
        tiny("classifier", network="resnet11").preflight()
