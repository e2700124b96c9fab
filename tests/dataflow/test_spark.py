"""What is particular to Spark. Its reports are compared in `test_engines`."""

import json
import pickle
from unittest import mock

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.diagnosis.inspected import InPartitions
from rankgauge.evaluation import engine_choice
from tests.cases import CASES, USUAL, assert_equal, make_log
from tests.io.test_formats import WRITERS

LOG = make_log().drop("classes", "others", "codes")
QUICK = USUAL | {"metrics": "gauc", "intervals": False, "diagnosis": False}


def test_a_task_that_fails_once_is_retried(spark, tmp_path, monkeypatch):
    """It fails when it has shuffled its rows, once in each job."""
    from pyspark import TaskContext

    from rankgauge.dataflow import spark as backend

    def failing(decode, work, batches):
        from rankgauge.dataflow.spark import _task

        yield from _task(decode, work, batches)
        context = TaskContext.get()
        if context.partitionId() == context.attemptNumber() == 0:
            (tmp_path / f"failed in stage {context.stageId()}").touch()
            raise RuntimeError("an executor was lost")

    monkeypatch.setattr(backend, "_task", failing)
    options = QUICK | {"intervals": True}
    found = rg.evaluate(spark.createDataFrame(LOG.to_arrow()), **options).to_dict()
    assert_equal(found, rg.evaluate(LOG, **options).to_dict())
    assert len(list(tmp_path.iterdir())) > 2


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_rows_that_come_in_another_order_in_each_job(spark):
    """As they do after a shuffle between executors. Here each row is a unit of two objectives."""

    def shuffled(batches):
        return (batch.take(np.random.default_rng().permutation(len(batch))) for batch in batches)

    log = spark.createDataFrame(LOG.to_arrow())
    options = CASES["objectives of rows"] | {"metrics": "mse", "diagnosis": False}
    found = rg.evaluate(log.mapInArrow(shuffled, log.schema), **options)
    assert_equal(found.to_dict(), rg.evaluate(LOG, **options).to_dict())


def test_the_driver_gets_only_summaries_and_nothing_stays_cached(spark, monkeypatch):
    from rankgauge.dataflow import spark as backend

    monkeypatch.setattr(backend, "_MOST_SUMMARIES", 2)
    monkeypatch.setattr(engine_choice, "MOST_PARTITION_ROWS", 200_000)
    received, users = [], "id DIV 2 AS uid"

    def loads(data):
        received.append(len(data))
        return pickle.loads(data)

    log = spark.range(1_000_000, numPartitions=5).selectExpr(
        users, "id % 2 AS click", "id % 3 AS new"
    )
    with mock.patch.object(backend, "pickle", mock.Mock(loads=loads)):
        report = rg.evaluate(log, **QUICK | {"score": "new", "intervals": True})
    ids = np.arange(1_000_000)
    assert report.value("gauc") == pytest.approx(rg.gauc(ids % 2, ids % 3, ids // 2))
    assert 0 < sum(received) < 400_000
    assert spark._jsparkSession.sharedState().cacheManager().isEmpty()


def test_nothing_is_diagnosed_until_it_is_shown(spark):
    caches = spark._jsparkSession.sharedState().cacheManager()
    options = QUICK | {"diagnosis": True, "score": "flat"}
    with mock.patch.object(InPartitions, "summarise", side_effect=AssertionError):
        earlier, last = (
            rg.evaluate(spark.createDataFrame(LOG.to_arrow()), **options) for _ in range(2)
        )
    del last
    assert_equal(earlier.to_dict(), rg.evaluate(LOG, **options).to_dict())
    del earlier
    assert caches.isEmpty()


def test_a_kept_report_lends_no_rows_to_a_later_one(spark, tmp_path, monkeypatch):
    """Spark answers from a cache whose plan is equal, even if the files are new."""
    options, reports = QUICK | {"diagnosis": True, "score": "new", "engine": "spark"}, []
    for log in (LOG, LOG.with_columns(-pl.col("new"))):
        log.write_parquet(tmp_path / "log.parquet")
        reports.append(rg.evaluate(tmp_path / "log.parquet", **options))
    assert sum(report.value("gauc") for report in reports) == pytest.approx(1)


def test_a_report_outlives_its_session(spark):
    options = QUICK | {"diagnosis": True}
    reports = [rg.evaluate(spark.createDataFrame(LOG.to_arrow()), **options) for _ in range(2)]
    with mock.patch.object(spark.sparkContext, "_jsc", None):  # as `stop` leaves it
        for found in (report.to_dict() for report in reports):
            assert "session has stopped" in found["diagnosis"][0]["text"]
            assert_equal(found["results"], rg.evaluate(LOG, **options).to_dict()["results"])


@pytest.mark.parametrize("kind", ["parquet", "csv", "table"])
def test_the_command_on_paths_and_tables(kind, spark, tmp_path, command):
    LOG.write_parquet(tmp_path / "parquet", partition_by="item")
    LOG.with_columns(name=pl.format("{}", "uid").str.zfill(pl.col("query") + 1)).write_csv(
        tmp_path / "log.csv"
    )
    path = source = tmp_path / ("log.csv" if kind == "csv" else "parquet")
    if kind == "table":
        spark.read.parquet(str(path)).write.saveAsTable(source := "impressions")
    flags = [
        "--label=click",
        "--score=new + watch / 50",
        "--group=name",
        "--where=item > 0 AND watch < 9",
    ]
    flags += ["-m", "gauc", "--no-intervals", "--no-diagnosis", "--format=json"]
    groups = ["--per-group", tmp_path / "groups.parquet"] * (kind == "table")
    status, out, _ = command("eval", source, "--engine=spark", *flags, *groups)
    assert status == 0
    assert_equal(json.loads(out), json.loads(command("eval", path, *flags)[1]))
    if groups:
        assert (
            pl.read_parquet(groups[1] / "*.parquet")["rows"].sum()
            == json.loads(out)["rows"]["used"]
        )


@pytest.mark.parametrize("kind", ["log.jsonl", "log.orc", "000000_0"])
def test_other_formats(kind, spark, tmp_path):
    log, options = LOG.select("some", "click", "flat", "new"), QUICK | {"group": "some"}
    options |= {"missing": "drop"}
    if kind == "000000_0":
        log.write_csv(tmp_path / kind, include_header=False, separator="\x01", null_value="\\N")
        options |= {"header": log.columns}
    else:
        WRITERS[kind[4:]](log, tmp_path / kind)
    found, expected = (
        rg.evaluate(tmp_path / kind, engine=e, **options) for e in ("spark", "local")
    )
    assert_equal(found.to_dict(), expected.to_dict())


def test_lists_of_unequal_length(spark):
    log = spark.createDataFrame(
        [(5, [0, 1], [1, 2]), (6, [0, 1], [1])], "u int, y array<int>, s array<int>"
    )
    with pytest.raises(rg.InputError, match="row with u = 6: there are 2 in 'y' and 1 in 's'"):
        rg.evaluate(log, label="y", score="s", group="u")


def test_a_local_frame_and_a_decimal_result(spark):
    log, options = LOG.cast({"uid": pl.UInt32}), QUICK | {"by": "buy * 0.5", "metrics": "mse"}
    found, expected = (rg.evaluate(log, engine=e, **options).to_dict() for e in ("spark", "local"))
    assert_equal(found, expected)


def test_expressions_are_sparks(spark):
    log = spark.createDataFrame(LOG.to_arrow()).selectExpr("*", "named_struct('p', new) AS `a.b`")
    found = rg.evaluate(log, **QUICK | {"score": "`a.b`.p", "group": "pmod(uid, 7)"})
    assert found.value("gauc") == pytest.approx(rg.gauc(LOG["click"], LOG["new"], LOG["uid"] % 7))


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("absent/*.parquet", {}, "Cannot read absent"),
        ("absent_table", {}, "Cannot read absent_table.*cannot be found"),
        ("log", {"score": "no_such(new)"}, "(?i)Cannot compute no_such"),
        ("log", {"score": "LOG(2, new)"}, r"write LN\(x\) / LN\(base\)"),
        ("log", {"score": "flat new"}, "Unknown column 'flat new'"),
        ("log", {"group": "7"}, "Unknown column '7'"),
        ("log", {"where": "item > 9"}, "true for none of 900 rows"),
        ("damaged", {}, "broken.parquet"),
    ],
)
def test_failures_are_told_in_a_sentence(source, settings, message, spark, tmp_path, monkeypatch):
    for name in ("log", "damaged"):
        (tmp_path / name).mkdir()
        LOG.write_parquet(tmp_path / name / "a.parquet")
    (tmp_path / "damaged/broken.parquet").write_bytes(b"PAR1 and no more")
    source = tmp_path / source if (tmp_path / source).exists() else source
    with pytest.raises(rg.InputError, match=message) as raised:
        rg.evaluate(source, engine="spark", **QUICK | settings)
    assert "\n" not in str(raised.value)
