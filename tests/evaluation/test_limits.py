"""The limits that the docs state hold just inside, and are named just outside."""

from unittest import mock

import numpy as np
import pytest

import rankgauge as rg
from rankgauge.columns import checks
from rankgauge.evaluation import engine_choice
from rankgauge.evaluation import runner as evaluation

COLUMNS = {"label": "click", "score": "base", "group": "user"}


@pytest.mark.parametrize("limit", [None, "500MB"])
def test_a_million_slices_are_refused_before_any_metric(limit, monkeypatch):
    monkeypatch.setattr(evaluation, "evaluate_objective", never := mock.Mock())
    ids = np.arange(1_000_000)
    log = {"user": ids, "click": ids % 2, "base": ids}
    with pytest.raises(rg.InputError, match="slices, over the limit of 10,000"):
        rg.evaluate(log, **COLUMNS, by="user", memory_limit=limit)
    never.assert_not_called()


def test_rows_in_memory(log, monkeypatch):
    assert checks.MOST_ROWS == 2_147_483_647
    expected = rg.gauc(log["click"], log["base"], log["user"])
    for module in (checks, engine_choice):
        monkeypatch.setattr(module, "MOST_ROWS", 299)
    with pytest.raises(rg.InputError, match="300 rows, over the limit of 299"):
        rg.gauc(log["click"], log["base"], log["user"])
    monkeypatch.setattr(engine_choice, "MOST_PARTITION_ROWS", 100)
    assert rg.evaluate(log, **COLUMNS).value("gauc") == pytest.approx(expected, abs=1e-12)


def test_a_group_with_more_pairs_than_32_bits_count():
    half = 1_000_000
    scores = np.arange(2 * half)  # each positive is just above a negative
    labels, group = scores % 2, np.zeros(2 * half, int)
    for metric in (rg.gauc, rg.gxauc):
        assert metric(labels, scores, group) == pytest.approx((half + 1) / (2 * half), abs=1e-15)


@pytest.mark.parametrize(
    ("expression", "most", "message"),
    [
        (lambda n: "(" * n + "base" + " / 1)" * n, 50, "nested more than 50 deep"),
        (lambda n: "ABS(" * n + "base" + ")" * n, 50, "nested more than 50 deep"),
        (lambda n: "CASE WHEN user < 0 THEN 0 ELSE " * n + "base" + " END" * n, 50, "nested"),
        (lambda n: "base * " + "1 / (" * n + "1 + 0 * base" + ")" * n, 50, "nested"),
        (lambda n: "NULLIF(" * n + "base" + ", 7)" * n, 50, "nested"),
        (lambda n: "base * " + "NULLIF(" * n + "1" + ", 7)" * n, 50, "nested"),
        (
            lambda n: "base * " + "CASE " * n + "1" + " WHEN 1 THEN 1 WHEN 2 THEN 1 ELSE 0 END" * n,
            50,
            "nested",
        ),
        (lambda n: "base" + " / 1" * n, 500, "more than 500 operators"),
        (lambda n: "CASE " + "WHEN user < 0 THEN 0 " * n + "ELSE base END", 500, "operators"),
    ],
)
def test_the_size_of_an_expression(expression, most, message, log):
    def value(score):
        return rg.evaluate(log, label="click", score=score).value("auc")

    assert value(expression(most)) == value("base")
    with pytest.raises(rg.InputError, match=message):
        value(expression(most + 1))


def test_a_list_of_values_has_no_limit(log):
    report = rg.evaluate(log, **COLUMNS, where=f"user IN {tuple(range(-20_000, 10))}")
    assert report.to_dict()["rows"]["used"] == (log["user"] < 10).sum()
