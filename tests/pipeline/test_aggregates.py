"""Expressions that look at other rows, or that Spark computes."""

import polars as pl
import pytest

import rankgauge as rg

QUICK = {"label": "y", "intervals": False, "diagnosis": False}


@pytest.mark.parametrize(
    ("aggregate", "value"),
    [
        ("SUM(x)", 15),
        ("total(x)", 15),
        ("COUNT_IF(x > 1)", 3),
        ("MAX_BY(x, x)", 8),
        ("ARG_MAX(x, x)", 8),
        ("ARG_MIN(x, -x)", 8),
        ("FIRST_VALUE(x)", 8),
        ("ANY_VALUE(x)", 8),
        ("APPROX_COUNT_DISTINCT(x)", 4),
        ("CAST(BOOL_OR(x > 4) AS INT)", 1),
        ("CAST(EVERY(x < 8) AS INT)", 0),
    ],
)
def test_an_aggregate_sees_the_rows_that_a_condition_drops(aggregate, value):
    log = pl.DataFrame({"x": [8, 4, 2, 1], "y": [8, 4, 2, 1]})
    report = rg.evaluate(log, score=f"x + {aggregate}", where="x < 8", metrics="mae", **QUICK)
    assert report.value("mae") == pytest.approx(value)


def test_spark_keeps_expressions_apart_that_differ_only_in_case(spark):
    rows = [(0, {"a": 1.0, "A": 2.0}), (1, {"a": 2.0, "A": 1.0})]
    frame = spark.createDataFrame(rows, "y int, m map<string, double>")
    report = rg.evaluate(frame, score=["m['a']", "m['A']"], **QUICK)
    assert [report.value("auc", model) for model in ("m['a']", "m['A']")] == [1, 0]
