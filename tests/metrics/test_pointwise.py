"""Pointwise and multiclass metrics against scikit-learn and the definitions."""

import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import logit
from sklearn import metrics

import rankgauge as rg
from tests.oracles import brute_ece, brute_gauc, close

OF_PROBABILITIES = [rg.log_loss, rg.normalized_entropy, rg.pcoc, rg.ece, rg.accuracy]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("rows", "digits"), [(37, 1), (200_003, 2), (200_003, 9)])
def test_against_scikit_learn(rows, digits, weighted):
    random = np.random.default_rng(4)
    scores = random.uniform(0.06, 0.94, rows).round(digits).astype(np.float32)
    labels, exact = (random.random(rows) < scores).astype(np.int8), scores.astype(float)
    weights = random.random(rows) if weighted else None
    options = {"sample_weight": weights}
    loss, rate = metrics.log_loss(labels, exact, **options), np.average(labels, weights=weights)
    expected = {
        rg.log_loss: loss,
        rg.normalized_entropy: loss / metrics.log_loss(labels, np.full(rows, rate), **options),
        rg.pcoc: np.average(exact, weights=weights) / rate,
        rg.pr_auc: metrics.average_precision_score(labels, exact, **options),
        rg.mae: metrics.mean_absolute_error(labels, exact, **options),
        rg.mse: metrics.mean_squared_error(labels, exact, **options),
        rg.accuracy: metrics.accuracy_score(labels, exact > 0.5, **options),
    }
    assert {f: f(labels, scores, **options) for f in expected} == close(expected, 1e-11)


@pytest.mark.usefixtures("parts")
@pytest.mark.parametrize("seed", range(6))
def test_ece_puts_equal_scores_in_the_bin_of_their_mid_rank(seed):
    random = np.random.default_rng(seed)
    labels, scores = random.integers(2, size=40), random.random(40).round(1 + seed % 2)
    weights = random.integers(1, 4, size=40) if seed > 2 else np.ones(40, int)
    rows = list(zip(labels.tolist(), scores.tolist(), weights.tolist(), strict=True))
    assert rg.ece(labels, scores, sample_weight=weights) == close(brute_ece(rows))


@pytest.mark.parametrize("function", OF_PROBABILITIES)
def test_logits_and_negative_sampling(function):
    random = np.random.default_rng(6)
    labels, scores = random.integers(2, size=99), random.uniform(0.01, 0.99, 99)
    assert function(labels, logit(scores), logits=True) == close(function(labels, scores))
    corrected = close(function(labels, scores / (scores + (1 - scores) / 0.25)))
    assert function(labels, scores, negative_sampling_rate=0.25) == corrected
    assert function(labels, logit(scores), logits=True, negative_sampling_rate=0.25) == corrected
    with pytest.raises(rg.InputError, match=r"from 0 to 1.*set logits"):
        function(labels, logit(scores))


def test_a_confident_mistake_keeps_its_digits():
    assert rg.log_loss([0, 1], [30, -30], logits=True) == close(30)


def test_a_constant_weight_moves_no_row_to_another_bin():
    random = np.random.default_rng(0)
    scores = random.random(70_005)
    labels = random.random(70_005) < scores
    assert rg.ece(labels, scores, sample_weight=np.full(70_005, 0.3)) == close(
        rg.ece(labels, scores)
    )


def test_lists_of_one_score_are_a_column():
    assert rg.accuracy([0, 0], [[0.9], [0.1]]) == 0.5


def test_certain_and_wrong_is_clipped():
    assert rg.log_loss([1] * 40, [0.0] * 40) == close(-math.log(1e-15))
    assert rg.log_loss([1, 1], [-math.inf, -1e9], logits=True) == close(-math.log(1e-15))


def test_long_decimals_keep_their_values_beside_a_rank_metric():
    scores = pl.Series([Decimal("0.25"), Decimal("0.5")], dtype=pl.Decimal(38, 20))
    report = rg.evaluate(
        {"y": [0, 1], "s": scores}, label="y", score="s", metrics=["auc", "pcoc", "ece"]
    )
    assert [report.value(name) for name in ("auc", "pcoc", "ece")] == [1, 0.75, 0.375]


def test_errors_of_integers_do_not_wrap():
    assert rg.mse(np.array([200], np.uint8), np.array([3], np.uint8)) == 197**2


def test_a_threshold_may_be_on_any_scale():
    assert rg.accuracy([0, 0, 1], [-3, 2, 5], threshold=2) == 1


@pytest.mark.parametrize(
    ("function", "labels", "scores", "reason"),
    [
        (rg.normalized_entropy, [1, 1], [0.5, 0.5], "no negative"),
        (rg.pcoc, [0, 0], [0.5, 0.5], "no positive"),
        (rg.mse, [0.5], [1e200], "too large"),
        (rg.pnr, [1, 2], [1, 2], "no denominator"),
        (rg.multiclass_auc, [0, 1], [[1, 0, 0], [0, 1, 0]], "for class 2"),
    ],
)
def test_undefined(function, labels, scores, reason):
    with pytest.warns(rg.UndefinedMetricWarning, match=reason):
        assert math.isnan(function(labels, scores))


@pytest.fixture
def classes():
    random = np.random.default_rng(8)
    labels = random.choice(4, 200, p=[0.5, 0.3, 0.1, 0.1])
    scores = random.random((200, 4)) + 0.3 * np.eye(4)[labels]
    return labels, scores / scores.sum(axis=1, keepdims=True), random.random(200)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_multiclass(average, classes, tmp_path):
    labels, scores, weights = classes
    options = {"average": average, "sample_weight": weights}
    expected = metrics.roc_auc_score(labels, scores, multi_class="ovr", **options)
    assert rg.multiclass_auc(labels, scores, **options) == close(expected)
    ids = np.arange(200) % 9
    each = [brute_gauc(labels == c, scores[:, c], ids, weights) for c in range(4)]
    grouped = np.average(each, weights=np.bincount(labels, weights) if average != "macro" else None)
    assert rg.multiclass_gauc(labels, scores, ids, **options) == close(grouped)

    pl.DataFrame({"y": labels, "s": scores.tolist(), "w": weights, "g": ids}).write_parquet(
        tmp_path / "x"
    )
    names = [f"multiclass_{kind}(average={average})" for kind in ("auc", "gauc")]
    report = rg.evaluate(tmp_path, label="y", score="s", weight="w", group="g", metrics=names)
    assert list(map(report.value, names)) == close([expected, grouped])


def test_top_k_accuracy(classes):
    labels, scores, weights = classes
    for k in (1, 3):
        expected = metrics.top_k_accuracy_score(labels, scores, k=k, sample_weight=weights)
        assert rg.accuracy(labels, logit(scores), top_k=k, sample_weight=weights) == close(expected)
    assert rg.accuracy([1], [[9, 5, 5, 5]], top_k=2) == close(1 / 3)


def test_a_null_list_is_a_missing_score():
    for scores in ([[2, 1], None, [1, 2]], pl.Series([[2, 1], None, [1, 2]])):
        assert rg.multiclass_auc([0, 0, 1], scores, missing="drop") == 1


def test_unique_ratio():
    codes = np.random.default_rng(9).integers(20, size=(100_000, 4)) + 2**60
    expected = len(np.unique(codes, axis=0)) / len(codes)
    assert rg.unique_ratio(codes) == expected
    report = rg.evaluate(pl.DataFrame({"codes": codes}), score="codes", metrics="unique_ratio")
    assert report.value("unique_ratio") == expected
    for frame in (pd.DataFrame, pl.DataFrame):
        assert rg.unique_ratio(frame({"a": [2**60, 2**60 + 1], "b": [0.5, 0.5]})) == 1
    assert rg.unique_ratio([[1.0, 1.0], [-1.0, -(1 + 2**-18)]]) == 1
    assert rg.unique_ratio([[0.0, 1], [-0.0, 1]]) == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rg.multiclass_auc([0, 2], [[1, 2], [3, 4]]), "from 0 to 1"),
        (lambda: rg.multiclass_auc([0, 1], [1, 2]), "a score for each class"),
        (lambda: rg.accuracy([0, 1], [0.1, 0.2], top_k=2), "top_k needs"),
        (lambda: rg.accuracy([0], [[1, 2]], threshold=0.5), "only takes top_k"),
        (lambda: rg.mae([1, 2], [1, math.inf]), "must be finite"),
        (lambda: rg.log_loss([1], [0.5], negative_sampling_rate=0), "above 0"),
        (lambda: rg.ndcg_at_k([[-1, 2]], [[1, 2]], k=1), ">= 0"),
        (lambda: rg.ndcg_at_k([[0, 5000]], [[1, 2]], k=1, gain="exponential"), "gain=linear"),
        (lambda: rg.recall_at_k([[0, 1]], [[1, 2]], k=0), "k must be a whole number >= 1"),
        (lambda: rg.xauc([0, 1], [1, 2], seed=3), "only matters to a sample"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(rg.InputError, match=message):
        call()
