import json
import math

import polars as pl
import pytest

import rankgauge as rg
from tests.oracles import brute_gauc, close

LABELS = {"user": [1, 1, 1, 2], "item": ["a", "b", "c", "a"], "click": [1, 1, 0, 1]}
SCORES = {"user": [2, 2, 1, 1], "item": ["z", "a", "z", "a"], "score": [2.0, 1.0, 1.0, 2.0]}
KEY = ["user", "item"]


def evaluate(join, source=LABELS, **options):
    columns = {"label": "click", "score": "score", "group": "user", "metrics": "recall@1"}
    return rg.evaluate(source, join=join, **columns | options)


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_scores_and_attributes_saved_apart(suffix, log, tmp_path):
    table = pl.DataFrame(log).with_row_index("row")
    joins = [{"source": table.select("user", "value").unique().to_pandas(), "on": "user"}]
    for model in ("base", "new"):
        path = tmp_path / f"{model}.{suffix}"
        scores = table.select(pl.col("row").cast(pl.Int64), score=model).reverse()
        getattr(scores, f"write_{suffix}")(path)
        joins.append({"source": path, "on": "row", "prefix": f"{model}_"})
    options = {"score": ["base_score", "new_score"], "metrics": "gauc", "where": "value > 1"}
    report = evaluate(joins, table.select("row", "user", "click"), **options)
    used = table.filter(pl.col("value") > 1)
    for model in ("base", "new"):
        expected = brute_gauc(*(used[name].to_list() for name in ("click", model, "user")))
        assert report.value("gauc", f"{model}_score") == close(expected)
    assert report.to_dict()["rows"]["read"] == 300


@pytest.mark.parametrize("in_csv", [[], ["labels"], ["scores"], ["labels", "scores"]])
def test_a_full_join_serves_retrieval(in_csv, tmp_path):
    sources = {"labels": LABELS, "scores": SCORES}
    for name in in_csv:
        pl.DataFrame(sources[name]).write_csv(tmp_path / f"{name}.csv")
        sources[name] = tmp_path / f"{name}.csv"
    join = {"source": sources["scores"], "on": KEY, "how": "full", "fill": {"click": 0}}
    report = evaluate(join, sources["labels"], missing="unranked", where="user >= 1")
    assert report.value("recall@1") == (0.5 + 0) / 2
    rows = report.to_dict()["rows"]
    assert (rows["read"], rows["added_by_joins"], rows["used"]) == (6, 2, 6)


def test_a_fill_leaves_the_logs_own_nulls_alone():
    join = {"source": SCORES, "on": KEY, "how": "full", "fill": {"click": 0}}
    with pytest.raises(rg.InputError, match="'click' is NaN or null in 1 row"):
        evaluate(join, LABELS | {"click": [1, None, 0, 1]}, missing="unranked")


def test_rows_without_a_match():
    join = {"source": SCORES, "on": KEY}
    for options in ({}, {"where": "score > 0"}, {"missing": "drop"}):
        with pytest.raises(rg.InputError, match=r"2 of the log's 4 rows have no match.*item = 'b'"):
            evaluate(join, **options)
    assert evaluate(join, where="item = 'a'").value("recall@1") == 1
    assert evaluate(join | {"unmatched": "keep"}, missing="unranked").value("recall@1") == 0.75
    assert evaluate(join | {"fill": {"score": 5}}).value("recall@1") == (0.25 + 1) / 2


@pytest.mark.parametrize(
    ("join", "message"),
    [
        ({"source": {"user": [1, 1, 2], "score": [1, 2, 3]}, "on": "user"}, "2 rows share 1 key"),
        ({"source": {"user": ["01", "02"], "score": [1, 2]}, "on": "user"}, "No row of the log"),
        ({"source": {"user": [1.0, 2.0], "score": [1, 2]}, "on": "user"}, "Int64 in the log but"),
        ({"source": {"uid": [1], "score": [1]}, "on": "user"}, r"join\[0\]: Unknown column 'user'"),
        ({"source": SCORES | {"click": [0] * 4}, "on": KEY}, "more than one column called 'click'"),
        ({"source": SCORES, "on": KEY, "fill": {"scor": 0}}, "Did you mean 'score'"),
        ({"source": SCORES, "on": KEY, "fill": {"click": 0}}, "for a left join to fill"),
        ({"source": SCORES, "on": ["user", "user"]}, "each named once"),
        ({"source": SCORES, "on": KEY, "fill": {"score": "low"}}, "does not suit"),
        ({"source": SCORES, "on": KEY, "how": "inner"}, "Choose from 'left', 'full'"),
        ({"source": SCORES}, "missing required field `on`"),
    ],
)
def test_bad_joins(join, message):
    with pytest.raises(rg.InputError, match=message):
        evaluate(join)


@pytest.mark.parametrize(
    "options",
    [
        {"where": "app = 'web'"},
        {"by": "app"},
        {"where": "score > 0"},
        {"label": {"positive": "click = 1", "negative": "app = 'web'"}},
    ],
)
def test_a_full_joins_nulls_cannot_part_a_list(options):
    join = {"source": SCORES, "on": KEY, "how": "full", "fill": {"click": 0}}
    with pytest.raises(rg.InputError, match="cannot choose or slice rows"):
        evaluate(join, LABELS | {"app": ["web"] * 4}, missing="unranked", **options)
    apps = {"source": {"user": [1, 2], "app": ["web"] * 2}, "on": "user"}
    assert evaluate([join, apps], missing="unranked", where="app = 'web'").value("recall@1") == 0.25


def test_filled_rows_are_counted_and_an_infinite_fill_is_stored():
    report = evaluate({"source": SCORES, "on": KEY, "fill": {"score": -math.inf}})
    stored = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert stored["rows"]["unmatched"] == {"the table of join[0]": 2}
    again = evaluate(stored["settings"]["join"][0] | {"source": SCORES})
    assert again.value("recall@1") == report.value("recall@1") == 0.75
