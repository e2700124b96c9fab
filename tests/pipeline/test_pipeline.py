"""Filters, expressions, label rules, derived columns, time, objectives and slices."""

import datetime as dt
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import rankgauge as rg
from tests.oracles import brute_gauc, close

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")

START = 1_767_225_600  # 2026-01-01, UTC


@pytest.fixture
def table(log):
    random = np.random.default_rng(12)
    return pd.DataFrame(log).assign(
        bucket=random.choice(["control", "treatment"], 300),
        dwell=np.where(log["click"], random.exponential(3, 300), np.nan),
        buy=log["click"] * random.integers(2, size=300),
        ts=START + random.integers(3 * 86_400, size=300),
    )


@pytest.fixture(params=["pandas", "polars", "parquet", "csv"])
def source(request, table, tmp_path):
    if request.param in ("pandas", "polars"):
        return table if request.param == "pandas" else pl.from_pandas(table)
    getattr(table, f"to_{request.param}")(tmp_path / f"log.{request.param}", index=False)
    return tmp_path


def evaluate(source, **options):
    defaults = {"label": None if "objectives" in options else "click", "group": "user"}
    defaults |= {"score": None if "models" in options else "new", "metrics": "gauc"}
    return rg.evaluate(source, **defaults | options)


def gauc(rows, label="click", score="new", group="user", **options):
    ids = list(zip(*(rows[name] for name in group.split()), strict=True))
    return close(brute_gauc(rows[label], rows[score], ids, **options))


def slices(report):
    return {
        tuple(result["slice"].values()): math.nan if result["value"] is None else result["value"]
        for result in report.to_dict()["results"]
        if result["slice"]
    }


def test_filters_and_label_rules_account_for_every_row(source, table):
    where = ["bucket = 'treatment'", "user > 2"]
    rules = {"positive": "click = 1 AND dwell >= 1", "negative": "weight >= 1"}
    report = evaluate(source, where=where, label=rules, score="new * 2 + base")
    treated = table[table["bucket"] == "treatment"]
    filtered = treated[treated["user"] > 2].eval("label = dwell >= 1\nscore = new * 2 + base")
    used = filtered[filtered["label"] | (filtered["weight"] >= 1)]
    assert report.value("gauc") == gauc(used, "label", "score")
    rows = report.to_dict()["rows"]
    assert (rows["read"], rows["used"]) == (300, len(used))
    assert rows["dropped"] == {
        "where: bucket = 'treatment'": 300 - len(treated),
        "where: user > 2": len(treated) - len(filtered),
        "label_rule": len(filtered) - len(used),
    }


def test_only_remaining_rows_are_checked_and_errors_give_the_logs_row(tmp_path):
    lines = ["user,click,new,keep", "a,-1,oops,0", "a,0,1,1", "a,1,2,1", "b,1,,2", "b,7,3,3"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    assert evaluate(tmp_path, where="keep = 1").value("gauc") == 1
    for where, message in [
        ("keep IN (1, 2)", "null in 1 row, first at row 3"),
        ("keep % 2 = 1", "row 4"),
    ]:
        with pytest.raises(rg.InputError, match=message):
            evaluate(tmp_path, where=where)


def test_sql_neither_wraps_nor_rounds():
    log = {"y": np.array([0, 1], np.int8), "a": [10**9, 10**9 + 1], "b": [3 * 10**12] * 2}
    for score in ("y * 100 * 2", "a / b", "a * 1.0 / b"):
        assert rg.evaluate(log, label="y", score=score).value("auc") == 1


def test_text_in_a_condition_is_left_as_written():
    log = {"y": [0, 1, 1], "s": [1, 2, 0], "version": ["1.5", "1.5", "2"]}
    assert rg.evaluate(log, label="y", score="s", where="version = '1.5'").value("auc") == 1


def test_windows_see_the_whole_log_in_any_order_of_conditions(table):
    heavy = "COUNT(*) OVER (PARTITION BY user) >= 12"
    rows = table[table.groupby("user")["user"].transform("size") >= 12].query("weight > 0")
    for where in ([heavy, "weight > 0"], ["weight > 0", heavy], "weight > 0 AND heavy"):
        report = evaluate(table, where=where, columns={"heavy": heavy}, by="heavy")
        assert slices(report) == {(True,): gauc(rows)}


def test_text_that_reads_as_one_number_stays_apart(tmp_path):
    lines = ["v,click,new", "1.1,0,1", "1.1,1,2", "1.10,0,4", "1.10,1,3"]
    for extra, where in [([], []), (["beta,0,1"], "v <> 'beta'")]:
        (tmp_path / "log.csv").write_text("\n".join(lines + extra))
        report = evaluate(tmp_path, where=where, columns={"k": "v"}, group="k", by="k")
        assert (report.value("gauc"), slices(report)) == (0.5, {("1.1",): 1, ("1.10",): 0})


@pytest.mark.parametrize(
    "where",
    [
        "day >= DATE '2026-01-02'",
        "day >= '2026-01-02'",
        "CAST(at AS DATE) > '2026-01-01'",
        "at >= '2026-01-02 00:00:00'",
    ],
)
def test_dates_compare_alike_in_every_source(where, table, tmp_path):
    at = pd.to_datetime(table["ts"], unit="s")
    table = table.assign(at=at, day=at.dt.date)
    table.to_csv(tmp_path / "log.csv")
    zoned = table.assign(at=at.dt.tz_localize("Asia/Shanghai"))
    for source in (table, tmp_path, zoned, pl.from_pandas(zoned)):
        assert evaluate(source, where=where).value("gauc") == gauc(
            table[table["ts"] >= START + 86_400]
        )


def test_slices_keep_the_names_and_order_that_the_caller_knows(table):
    table["level"] = pd.cut(table["weight"] * 5, [-1, 2, 5, 10, 15])
    table["rate"] = (table["weight"] / 10).astype(np.float32)
    report = evaluate(table, by=["level", "rate"])
    assert list(slices(report))[:4] == [("(-1, 2]",), ("(2, 5]",), ("(5, 10]",), ("(10, 15]",)]
    for slice_ in ({"level": pd.Interval(2, 5)}, {"rate": 0.1}):
        assert report.value("gauc", slice=slice_) == gauc(table.query("weight == 1"))


def test_slices_and_crosses(source, table):
    report = evaluate(source, by=["bucket", ["bucket", "dwell > 2"]])
    assert list(slices(report))[:5] == [
        *[("control",), ("treatment",)],
        *[("control", False), ("control", True), ("control", None)],
    ]
    for bucket, rows in table.groupby("bucket"):
        assert report.value("gauc", slice={"bucket": bucket}) == gauc(rows)
    assert report.value("gauc") == gauc(table)


def test_a_null_slice_stays_apart_from_zero():
    log = {"y": [0, 1] * 2, "s": [1, 2, 2, 1], "k": pl.Series([0, 0, None, None])}
    assert slices(rg.evaluate(log, label="y", score="s", by="k")) == {(0,): 1, (None,): 0}


def test_slices_of_a_large_log():
    log = rg.simulate(400_000, 2_000).columns | {"k": np.arange(400_000) // 7 % 50 * 10**15}
    report = rg.evaluate(
        log, label="is_click", score="new", group="user_id", by="k", metrics="gauc"
    )
    for (value,), sliced in slices(report).items():
        rows = log["k"] == value
        assert sliced == close(
            rg.gauc(*(log[name][rows] for name in ("is_click", "new", "user_id")))
        )
    assert len(slices(report)) == 50


@pytest.mark.parametrize("column", ["weight", "base", "ts"])
@pytest.mark.parametrize("quantiles", [2, 7])
def test_quantiles_are_those_of_the_used_rows(column, quantiles, table):
    table.loc[table[column] > table[column].quantile(0.8), "new"] = np.nan
    columns = {"stratum": {"cut": column, "quantiles": quantiles}}
    report = evaluate(table, where="user > 2", missing="drop", columns=columns, by="stratum")
    used = table[table["user"] > 2].dropna(subset="new")
    strata = used.groupby(pd.qcut(used[column], quantiles, duplicates="drop"), observed=True)
    assert list(slices(report).values()) == [gauc(rows) for _, rows in strata]


def test_edges_sizes_and_expressions_serve_as_slices_and_keys(source, table):
    columns = {
        "level": {"cut": "doubled", "edges": [2, 4]},
        "doubled": "weight * 2",
        "size": {"group_size": True},
        "heavy": {"cut": "size", "edges": [12]},
    }
    table = table.assign(level=pd.cut(table["weight"] * 2, [-np.inf, 2, 4, np.inf], labels=False))
    report = evaluate(source, columns=columns, by="level")
    assert slices(report) == {
        (name,): gauc(table[table["level"] == at])
        for at, name in enumerate(["(-inf, 2]", "(2, 4]", "(4, inf)"])
    }
    heavy = table[table.groupby("user")["user"].transform("size") > 12]
    assert slices(evaluate(source, columns=columns, by="heavy"))["(12, inf)",] == gauc(heavy)
    columns["size"] = {"group_size": "user"}
    keyed = evaluate(source, columns=columns, group=["user", "level"])
    assert keyed.value("gauc") == gauc(table, group="user level")


TIMES = {
    "seconds": (lambda ts: ts, None),
    "float seconds": (lambda ts: ts.astype(float), None),
    "milliseconds": (lambda ts: ts * 1000, "ms"),
    "nanoseconds": (lambda ts: ts * 10**9, "ns"),
    "datetimes": (lambda ts: pd.to_datetime(ts, unit="s"), None),
    "zoned": (
        lambda ts: pd.to_datetime(ts, unit="s", utc=True).dt.tz_convert("Europe/Paris"),
        None,
    ),
    "text": (lambda ts: pd.to_datetime(ts, unit="s").astype(str), None),
    "text with offset": (
        lambda ts: pd.to_datetime(ts + 3600, unit="s").astype(str) + "+01:00",
        None,
    ),
}


@pytest.mark.parametrize(("written", "unit"), TIMES.values(), ids=TIMES)
def test_decay_and_local_days(written, unit, table):
    options = {"time": "when", "time_unit": unit, "timezone": "Asia/Shanghai", "by": "day"}
    options |= {"half_life": dt.timedelta(hours=12), "columns": {"day": {"period": "1d"}}}
    report = evaluate(table.assign(when=written(table["ts"])), **options)
    table["decay"] = 2 ** ((table["ts"] - table["ts"].max()) / 43_200)
    assert report.value("gauc") == gauc(table, sample_weight=table["decay"])
    second = table[(table["ts"] + 8 * 3600 - START) // 86_400 == 1]
    on_that_day = report.value("gauc", slice={"day": dt.date(2026, 1, 2)})
    assert on_that_day == gauc(second, sample_weight=second["decay"])


@pytest.mark.parametrize(("period", "pandas_period"), [("10m", "10min"), ("1h", "h"), ("1d", "D")])
def test_periods_in_a_zone_with_an_odd_offset(period, pandas_period, table):
    options = {"time": "ts", "timezone": "Asia/Kathmandu", "columns": {"p": {"period": period}}}
    sizes = evaluate(table, group="p", **options).per_group()["rows"].to_list()
    local = pd.to_datetime(table["ts"], unit="s", utc=True).dt.tz_convert("Asia/Kathmandu")
    assert sizes == local.dt.floor(pandas_period).value_counts().sort_index().tolist()


@pytest.mark.usefixtures("parts")
def test_very_old_rows_keep_their_pairs_and_their_proportions():
    old = 10_000 * 3_600
    log = {
        "user": ["old"] * 3 + ["mixed"] * 3 + ["new"] * 2,
        "click": [0, 1, 1] * 2 + [0, 1],
        "new": [2, 1, 3] * 2 + [1, 2],
        "ts": START - np.array([old, old + 3_600, old, 0, old + 3_600, old, 0, 0]),
    }
    metrics = ["uauc", "gauc", "gauc(weighting=clicks)", "gxauc"]
    report = evaluate(log, time="ts", half_life="1h", metrics=metrics)
    assert [report.value(name) for name in metrics[:3]] == close([7 / 9, 8 / 9, 1])
    assert [result["groups_used"] for result in report.to_dict()["results"]] == [3] * 4


def test_sessions_are_cut_at_longer_pauses(source, table):
    ordered = table.sort_values(["user", "ts"])
    table["session"] = (ordered.groupby("user")["ts"].diff() > 6 * 3600).cumsum()
    report = evaluate(source, time="ts", session_gap="6h")
    assert report.value("gauc") == gauc(table, group="user session")
    assert report.per_group().columns[:2] == ["user", "session"]
    assert report.per_group()["session"][0] == 0


def test_rows_that_are_left_out_bridge_no_pause(table):
    options = {"time": "ts", "session_gap": "6h"}
    expected = close(evaluate(table[table["weight"] > 0], **options).value("gauc"))
    assert evaluate(table, weight="weight > 0", **options).value("gauc") == expected
    holed = table.assign(new=table["new"].where(table["weight"] > 0))
    assert evaluate(holed, missing="drop", **options).value("gauc") == expected


def test_rows_of_weight_0_are_no_part_of_a_funnels_coverage(table):
    objectives = {"click": {"label": "click"}, "buy": {"label": "buy", "after": "click"}}
    options = {"objectives": objectives, "metrics": ["auc", "gauc"]}
    reports = [
        evaluate(table, weight="user < 9", **options),
        evaluate(table.query("user < 9"), **options),
    ]
    weighted, alone = (
        [r["coverage"] for r in report.to_dict()["results"][2:]] for report in reports
    )
    assert weighted == alone


def test_a_pause_of_exactly_the_gap_continues_the_session():
    log = {"user": [1, 1], "click": [0, 1], "new": [1, 2], "ts": [START, START + 1800]}
    assert evaluate(log, time="ts", session_gap="30m").value("gauc") == 1
    assert math.isnan(evaluate(log, time="ts", session_gap="29 minutes").value("gauc"))


def test_decayed_stratified_funnel_of_two_models(source, table):
    report = evaluate(
        source,
        objectives={
            "click": {"label": "click", "share": 3},
            "buy": {"label": "buy", "share": 1, "after": "click", "where": "user < 20"},
            "dwell": {"label": "dwell", "after": "click", "metrics": "xauc"},
        },
        models={"a": "base", "b": {"click": "new", "buy": "weight", "dwell": "new"}},
        time="ts",
        half_life="1d",
        by="bucket",
    )
    table["decay"] = 2 ** ((table["ts"] - START) / 86_400)

    def part(rows, label, score):
        return brute_gauc(rows[label], rows[score], rows["user"], rows["decay"])

    for slice_, rows in [
        (None, table),
        ({"bucket": "control"}, table.query("bucket == 'control'")),
    ]:
        funnel = part(rows.query("click == 1 and user < 20"), "buy", "weight")
        combined = 0.75 * part(rows, "click", "new") + 0.25 * funnel
        assert report.value("gauc", "b", objective="combined", slice=slice_) == close(combined)
    stored = report.to_dict()
    overall = {(r["objective"], r["model"]): r for r in stored["results"] if not r["slice"]}
    buy = overall["buy", "b"]
    assert buy["all_rows"] == close(part(table.query("user < 20"), "buy", "weight"))
    assert buy["coverage"] == buy["groups_used"] / 20
    assert overall["dwell", "b"]["all_rows"] is None
    dropped = {
        "after": (table["click"] == 0).sum(),
        "where": len(table.query("click == 1 and user >= 20")),
    }
    assert stored["rows"]["objectives"]["buy"]["dropped"] == dropped
    assert set(report.per_group()["objective"]) == {"click", "buy"}


def test_one_undefined_part_makes_the_combination_undefined(table):
    objectives = {"click": {"label": "click * 0", "share": 1}}
    objectives["buy"] = {"label": "buy", "after": "click", "share": 1}
    with pytest.warns(rg.UndefinedMetricWarning) as caught:
        report = evaluate(table, objectives=objectives, by="bucket")
    assert math.isnan(report.value("gauc", objective="combined"))
    assert "buy.gauc is undefined: there are no rows" in [str(w.message) for w in caught]
    assert "undefined" in str(report)


def test_default_metrics_suit_the_columns(table):
    def chosen(source=table, **options):
        report = evaluate(source, metrics=None, **options)
        return [result["metric"] for result in report.to_dict()["results"]]

    assert chosen() == ["auc", "gauc"]
    assert chosen(label="ts") == ["xauc", "gxauc"]
    matrix = table.assign(new=table[["base", "new"]].to_numpy().tolist())
    assert chosen(matrix) == ["multiclass_auc", "multiclass_gauc"]
    for label in ("weight", "new / 2"):
        with pytest.raises(rg.InputError, match="must be 0 or 1"):
            chosen(label=label)


STRATA = {"q": {"cut": "new", "quantiles": 2}}
CLICK = {"label": "click", "share": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "bukcet = 'x'"}, "Unknown column 'bukcet'. Did you mean 'bucket'"),
        ({"where": "bucket = "}, "neither a column nor a SQL expression"),
        ({"where": "bucket = 1"}, "Cannot compute .* bucket is String"),
        ({"where": "bucket = 'x'"}, "true for none of 300 rows"),
        ({"where": "weight"}, "no condition"),
        ({"where": "1 < weight < 3"}, "two comparisons in a row"),
        ({"where": "weight > 1 & click == 1"}, "two comparisons in a row"),
        ({"columns": {"unused": "nwe + 1"}}, "Did you mean 'new'"),
        ({"time_unit": "ms"}, "Set time"),
        ({"half_life": "7d", "time": "2026010108 + weight"}, "a date's digits"),
        ({"score": "base new"}, "Unknown column 'base new'"),
        ({"score": "MAX(new)"}, "one value for each row"),
        (
            {"label": {"positive": "user < 0", "negative": "user < 0"}},
            "none matches either label rule",
        ),
        ({"columns": {"a": "b", "b": "a + 1"}, "by": "a"}, "derived from itself"),
        ({"columns": {"base": "new"}, "score": "base"}, "more than one column called 'base'"),
        ({"columns": {"q": {"cut": "new"}}}, "either quantiles or edges"),
        ({"columns": {"q": {"cut": "new", "edges": [2, 1]}}}, "finite and rising"),
        ({"columns": {"day": {"period": "1d"}}}, "set time"),
        ({"columns": {"day": {"period": "1d"}}, "time": "ts", "timezone": "CST8"}, "timezone"),
        ({"columns": STRATA, "where": "q IS NOT NULL"}, "cannot help to choose"),
        ({"half_life": "7d"}, "Set time"),
        ({"half_life": "7", "time": "ts"}, "such as '7d'"),
        ({"half_life": "7d", "time": "ts * 1000"}, "Set time_unit to 'ms'"),
        ({"half_life": "7d", "time": "ts", "time_unit": "ms"}, "Set time_unit to 's'"),
        ({"half_life": "7d", "time": "20260101 + weight"}, "a date's digits"),
        ({"half_life": "7d", "time": "bucket"}, "must hold times"),
        ({"session_gap": "1h", "time": "ts", "metrics": "auc"}, "None of the metrics uses session"),
        ({"logits": True}, "None of the metrics uses logits"),
        ({"metrics": "ndcg"}, "as in 'ndcg@10'"),
        ({"metrics": "recall@3(average=micro, empty_groups=zero)"}, "no weight"),
        ({"by": ["user", "user"]}, "twice"),
        ({"objectives": {"a": CLICK}, "label": "click"}, "not both"),
        ({"objectives": {"combined": CLICK}}, "is taken"),
        ({"objectives": {"a": CLICK | {"after": "b"}, "b": CLICK}}, "Unknown earlier objective"),
        ({"objectives": {"a": CLICK | {"share": 0}}}, "above 0"),
        ({"objectives": {"a": CLICK, "b": CLICK | {"metrics": "auc"}}}, "no metric in common"),
        (
            {"objectives": {"a": CLICK, "b": CLICK}, "models": {"m": {"a": "new"}}},
            "no score for .* b",
        ),
        ({"objectives": {"a": {"label": "weight"}}}, "Objective a: Column 'weight' must be 0 or 1"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message, table):
    with pytest.raises(rg.InputError, match=message):
        evaluate(table, **options)


def test_too_many_slices_are_refused():
    log = {"y": np.arange(20_000) % 2, "s": np.arange(20_000)}
    with pytest.raises(rg.InputError, match="20,000 slices, over the limit of 10,000"):
        rg.evaluate(log, label="y", score="s", by="s")


@pytest.mark.parametrize(
    ("condition", "kept"),
    [
        ("a / b > 1", 1),
        ("a / -(b + 0) * 2 < -1", 1),
        ("a/CASE WHEN b > 0 THEN b ELSE 0 END::DOUBLE > 1", 1),
        ("a / b::DOUBLE > 1 AND a / 2e-1 > 1", 1),
        ("a / LN(b - 2) = 0 AND a / SUM(b) OVER (PARTITION BY b) > 0", 2),
        ("NOT a / b > 1", 1),
        ("COALESCE(a / b, 0) < 1", 3),
        ("b = 0 OR a / b > 1", 3),
        ("LN(a - 1) > -1", 1),
        ("SQRT(a - 1) + POW(a - 1, 0.5) >= 0", 3),
        ("SUM(a / b) OVER () > b", 4),
    ],
)
def test_a_nan_that_an_expression_makes_is_null(condition, kept):
    log = {"a": [0, 1, 4, 1], "b": [0, 0, 2, 2]}
    report = rg.evaluate(log, label="a", score="b", metrics="mse", where=condition)
    assert report.to_dict()["rows"]["used"] == kept
