"""One table of expressions gives the same, right rows on every engine."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.evaluation import engine_choice

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
START = datetime(2026, 1, 30, 20, tzinfo=ZoneInfo("Asia/Shanghai"))
LOG = pl.DataFrame(
    {
        "row": range(6),
        "k": [0, 1, 2, -3, None, 4],
        "f": pl.Series([0.1, 0.2, np.nan, 0.05, 0.1, None], dtype=pl.Float32),
        "big": [4_000_000_000, 1, 2, 3, 2**62, 5],
        "a": pl.Series([1, 2, 3, 4, 5, 6], dtype=pl.UInt32),
        "b": pl.Series([6, 5, 4, 3, 2, 1], dtype=pl.UInt32),
        "like": [True, False, True, False, None, True],
        "odd name": ["it's", "b", "ab", "B", None, "c"],
        "dt": ["2026-01-30", "2026-01-31", "2026/2/1", "2026/1/5", None, "2026-02-03"],
        "day": [date(2026, 1, 29) + timedelta(days=n) for n in range(6)],
        "at": [START + timedelta(hours=3 * n) for n in range(6)],
    }
).with_columns(y=pl.lit(0), s=2.0 ** pl.col("row"))
KEPT_ROWS = {
    "k > 1 /* a/b */": "25",
    "k > 1 -- 0 < k < 9": "25",
    "f <= 0.1": "034",
    "f <= 0.1 AND k + 0 < 9": "03",
    "f > 0": "0134",
    "1 / k > 0": "125",
    "5 % k = 1": "25",
    "k // 2 = -1": "3",
    "LN(k) < 1": "012",
    "k > 0 IS NOT TRUE": "034",
    "big * big > 0": "012345",
    "big + big + big > 0": "012345",
    "POW(big, 2) > 1e19": "04",
    "a - b < 0": "012",
    "big > 1000 * 60 * 60 * 24 * 365": "4",
    "like = 1": "025",
    "like - (k > 0) < 0": "1",
    "NOT like": "13",
    "k IN ('1', '2')": "12",
    "\"odd name\" = 'b' OR `odd name` = 'c'": "15",
    "`odd name` ILIKE '%b'": "123",
    "LENGTH(`odd name`) - LENGTH(dt) < -8": "15",
    "big LIKE '4%'": "04",
    "dt >= '2026-01-31'": "125",
    "day BETWEEN DATE '2026-01-30' AND '2026-01-31'": "12",
    "day > DATE '2026-02-02' - INTERVAL '1 day'": "45",
    "at >= '2026-01-31 00:00:00'": "2345",
    "EXTRACT(HOUR FROM at) < 6": "23",
    "DATE(at) = '2026-01-30'": "01",
    "SUM(1 / k) OVER (PARTITION BY like) > 0.7": "025",
    "ROW_NUMBER() OVER (PARTITION BY like ORDER BY k DESC) = 1": "145",
}


@pytest.fixture(params=["in memory", "spilled", "spark"])
def evaluate(request, monkeypatch, tmp_path):
    def run(log, **settings):
        log.write_parquet(path := tmp_path / "log.parquet")
        if request.param == "spark":
            path = request.getfixturevalue("spark").read.parquet(str(path))
        elif request.param == "spilled":
            monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", 2)
            settings["memory_limit"] = 1
        return rg.evaluate(
            path, **{"label": "y", "intervals": False, "diagnosis": False} | settings
        )

    return run


def rows_of(result):
    """Each row's error is a power of two."""
    total = round(result["value"] * result["rows_used"])
    return "".join(str(row) for row in range(6) if total >> row & 1)


def test_conditions(evaluate):
    """As slices, so that Spark takes one call for all."""
    found = evaluate(LOG, score="s", metrics="mae", by=list(KEPT_ROWS)).to_dict()["results"]
    kept = {c: rows_of(r) for r in found for c, value in (r["slice"] or {}).items() if value}
    assert kept == KEPT_ROWS


@pytest.mark.parametrize("condition", ["f <= 0.1", "1 / k > 0", "dt >= '2026-01-31'", "NOT like"])
def test_conditions_that_spark_may_filter_by(condition, evaluate):
    found = evaluate(LOG, score="s", metrics="mae", where=[condition, "row + 0 < 9"]).to_dict()
    assert rows_of(found["results"][0]) == KEPT_ROWS[condition]
    assert list(found["rows"]["dropped"].values()) == [6 - len(KEPT_ROWS[condition]), 0]


def test_integers_do_not_wrap_around(evaluate):
    log = pl.DataFrame({"y": [1, 0], "a": [4_000_000_000, 1]})
    with pytest.raises(rg.InputError, match=r"too large for 64 bits.*CAST\(a AS DOUBLE\)"):
        evaluate(log, score="a * a")
    report = evaluate(log, score=["CAST(a AS DOUBLE) * a", "a * a / 2"])
    assert report.to_polars()["value"].to_list() == [1, 1]


def test_unsigned_integers_go_below_zero():
    log = {"y": [1, 0], "a": np.array([5, 1], np.uint64), "b": np.array([2, 2], np.uint64)}
    assert rg.evaluate(log, label="y", score="a - b").value("auc") == 1
    assert rg.evaluate(log, label="y", score="-a").value("auc") == 0
    with pytest.raises(rg.InputError, match="too large"):
        rg.evaluate(log, label="y", score=" * ".join("a" * 60) + " > 0")


@pytest.mark.parametrize("text", ["k; k", "(SELECT 1) + k", "k > 'a", "k +", "k /* a", "SUM(k)"])
def test_what_is_no_expression_is_named(text):
    with pytest.raises(rg.InputError, match=r"neither a column nor|one value for each row"):
        rg.evaluate(LOG, label="y", score=text)


def test_functions_that_are_named_like_types_are_parsed_once():
    with pytest.raises(rg.InputError, match="Cannot compute"):
        rg.evaluate(LOG, label="y", score="DATE(" * 45 + "k" + ")" * 45)
