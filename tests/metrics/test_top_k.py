"""Top-K metrics against every order of their ties, and against scikit-learn."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from sklearn.metrics import ndcg_score

import rankgauge as rg
from tests.oracles import close, of_one_order, over_all_orders, rows_by_group

FUNCTIONS = {
    "recall": rg.recall_at_k,
    "precision": rg.precision_at_k,
    "hit_rate": rg.hit_rate_at_k,
    "ndcg": rg.ndcg_at_k,
    "map": rg.map_at_k,
    "mrr": rg.mrr,
}


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
@pytest.mark.usefixtures("parts", "ordering")
@pytest.mark.parametrize("name", FUNCTIONS)
@settings(max_examples=30)
@given(data=st.data())
def test_ties_give_the_mean_over_all_orders(name, data):
    label = st.sampled_from([0, 0, 1, 2, 3.5] if name == "ndcg" else [0, 1])
    score = st.sampled_from([math.nan, -math.inf, -0.0, 0.0, 1.0, 1.0, 1 + 2**-52, math.inf])
    groups = data.draw(
        st.lists(st.lists(st.tuples(label, score), min_size=1, max_size=5), min_size=1, max_size=3)
    )
    rows = data.draw(
        st.permutations([(*row, at) for at, rows in enumerate(groups) for row in rows])
    )
    k = data.draw(st.integers(1, 6) | (st.none() if name == "mrr" else st.nothing()))
    options = (
        {"gain": data.draw(st.sampled_from(["linear", "exponential"]))} if name == "ndcg" else {}
    )
    values = [
        over_all_orders(name, rows, k, **options) for rows in groups if any(r[0] for r in rows)
    ]
    arguments = list(zip(*rows, strict=True))
    options |= {"k": k, "missing": "unranked"}
    assert FUNCTIONS[name](*arguments, **options) == close(np.mean(values) if values else math.nan)
    with_zeros = FUNCTIONS[name](*arguments, empty_groups="zero", **options)
    assert with_zeros == close(sum(values) / len(groups))


@pytest.mark.parametrize("k", [1, 10, 100, 10**12])
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("click_rate", [0.002, 0.3])
def test_long_lists_as_a_matrix_and_as_rows(name, k, click_rate):
    random = np.random.default_rng(2)
    labels, scores = random.random((100, 1000)) < click_rate, random.random((100, 1000))
    ranked = np.take_along_axis(labels, np.argsort(-scores), axis=1).astype(int).tolist()
    expected = close(np.mean([of_one_order(name, row, row, k) for row in ranked if any(row)]))
    assert FUNCTIONS[name](labels, scores, k=k) == expected
    ids = np.tile(np.arange(100), 1000)
    assert FUNCTIONS[name](labels.T.ravel(), scores.T.ravel(), ids, k=k) == expected


@pytest.mark.parametrize("k", [5, 200])
def test_graded_ndcg_with_ties_matches_scikit_learn(k):
    random = np.random.default_rng(3)
    labels, scores = random.integers(5, size=(40, 300)), random.integers(60, size=(40, 300))
    assert rg.ndcg_at_k(labels, scores, k=k) == close(ndcg_score(labels, scores, k=k))
    exponential = rg.ndcg_at_k(labels, scores, k=k, gain="exponential")
    assert exponential == close(ndcg_score(2**labels - 1, scores, k=k))


def test_one_positive_among_100_equal_scores():
    assert rg.recall_at_k([[1] + [0] * 99], [[0.5] * 100], k=10) == close(0.1)


def test_retrieval_is_judged_against_all_positives():
    log = {"user": [1] * 5, "label": [1, 1, 0, 1, 1], "score": [0.9, 0.8, 0.1, None, None]}
    columns = {"label": "label", "score": "score", "group": "user"}
    report = rg.evaluate(log, metrics="recall@1000", missing="unranked", **columns)
    assert report.value("recall@1000") == 0.5


def test_micro_recall():
    labels, scores = [[1, 1, 1], [0, 0, 1], [0, 0, 0]], [[3, 2, 1]] * 3
    assert rg.recall_at_k(labels, scores, k=2, average="micro") == 0.5


@pytest.mark.usefixtures("parts")
def test_chance_is_the_value_of_a_constant_score(log):
    metrics = [f"{name}@4" for name in FUNCTIONS]
    columns = {"label": "click", "group": "user", "metrics": metrics}
    results = rg.evaluate(log, score="new", **columns).to_dict()["results"]
    constant = rg.evaluate(log, score="new * 0", **columns)
    assert [result["chance"] for result in results] == close(list(map(constant.value, metrics)))
    groups = rows_by_group(log["click"], log["new"], log["user"]).values()
    shares = [min(4 / len(rows), 1) for rows in groups if any(row[0] for row in rows)]
    assert results[0]["chance"] == close(np.mean(shares))


MATRICES = {
    "lists": np.ndarray.tolist,
    "column order": np.asfortranarray,
    "torch": torch.tensor,
    "sparse torch": lambda matrix: torch.tensor(matrix).to_sparse(),
    "sparse scipy": csr_array,
    "pandas frame": pd.DataFrame,
    "pandas lists": lambda matrix: pd.Series(list(matrix)),
    "polars frame": lambda matrix: pl.DataFrame(matrix, orient="row"),
    "polars arrays": pl.Series,
    "polars lists": lambda matrix: pl.Series(matrix.tolist()),
    "arrow lists": lambda matrix: pa.array(matrix.tolist()),
}


@pytest.mark.parametrize("wrap", MATRICES.values(), ids=MATRICES)
def test_matrix_containers(wrap):
    labels, scores = np.array([[0, 1, 1], [1, 0, 0]]), np.array([[1.0, 3, 2], [1, 2, 3]])
    assert rg.recall_at_k(wrap(labels), wrap(scores), k=1) == 0.25


def test_padding_in_a_matrix_can_be_left_out():
    labels, scores = [[0, 1, 0], [1, 0, 0]], [[9, 2, 1], [1, 2, 3]]
    assert rg.mrr(labels, scores, sample_weight=[[0, 1, 1], [1, 1, 0]]) == 0.75
    assert rg.mrr(labels, scores, sample_weight=[1, 0]) == 0.5
    assert rg.mrr(labels, [[None, 2, 1], [1, 2, None]], missing="drop") == 0.75


@pytest.mark.parametrize(
    ("labels", "scores", "message"),
    [
        ([0, 1], [1, 2], "pass groups"),
        (np.array([[0], [1]]), [[2], [1]], "pass groups"),
        ([[0, 1, 0]] * 2, [[1, 2]] * 3, "y_true is 2 by 3 and y_score is 3 by 2"),
        ([[0, 1], [0]], [[1, 2], [1]], "2 values in its first row but 1 in row 1"),
        ([[0, 1], [0, 1]], [[1, 2], [math.nan] * 2], "in 1 row, first at row 1"),
        ([[0, 2]], [[1, 2]], "0 or 1 .* for recall"),
    ],
)
def test_bad_matrices(labels, scores, message):
    with pytest.raises(rg.InputError, match=message):
        rg.recall_at_k(labels, scores, k=1)
