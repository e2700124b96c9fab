"""Engines, batches and partitions follow the bytes that rows take."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import rankgauge as rg
from rankgauge.config.settings import Settings
from rankgauge.dataflow import chunks, local, spill_store
from rankgauge.io import sizes
from rankgauge.io.files import scanned, streams
from rankgauge.pipeline.loading import Reading
from rankgauge.runtime import memory_limit
from tests.cases import assert_equal
from tests.io.test_formats import WRITERS

ROOM, ROWS = 20_000_000, 20_000
RANDOM = np.random.default_rng(0)
LOG = pl.DataFrame({"y": RANDOM.integers(2, size=ROWS), "s": RANDOM.random(ROWS)}).with_columns(
    g=pl.format("u{}", pl.int_range(ROWS) % 5_000)
)
LONG = pl.col("g").str.pad_start(500, "x")
IDS = {
    "long": LONG,
    "late": pl.when(pl.int_range(ROWS) > ROWS // 2).then(LONG.str.pad_start(1000)).otherwise("g"),
}
FRAMES = {
    "Polars": lambda log: log,
    "categorical": lambda log: log.cast({"g": pl.Categorical}),
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "Arrow": pl.DataFrame.to_arrow,
    "dict": lambda log: log.to_dict(as_series=False),
}
OPTIONS = {"label": "y", "score": "s", "group": "g", "metrics": "gauc", "diagnosis": False}


@pytest.fixture
def spilled_bytes(monkeypatch):
    """The bytes of each chunk that a spilled pass works on, with room for 20 MB of rows."""
    seen, run = [], local.Local.run

    def watching(self, source, rows, work, keeps):
        def watched(chunk):
            if self.folder and "work" not in chunk:  # a join's jobs are no rows
                seen.append(chunks.bytes_in(chunk))
            return work(chunk)

        return run(self, source, rows, watched, keeps)

    monkeypatch.setattr(local.Local, "run", watching)
    monkeypatch.setattr(memory_limit, "room", lambda limit: ROOM if limit else 10**12)
    for module, name in [(sizes, "_WINDOW_BYTES"), (scanned, "_LARGE_ROW_GROUP")]:
        monkeypatch.setattr(module, name, 1 << 19)
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1 << 19)
    return seen


def source_of(log, kind, folder):
    if kind in FRAMES:
        return FRAMES[kind](log)
    WRITERS[kind](log, folder / f"log.{kind}")
    return folder / f"log.{kind}"


@pytest.mark.parametrize("kind", [*WRITERS, *FRAMES])
def test_short_ids_stay_in_memory(kind, spilled_bytes, tmp_path):
    rg.evaluate(source_of(LOG, kind, tmp_path), **OPTIONS, memory_limit="1GB")
    assert not spilled_bytes


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("kind", [*WRITERS, *FRAMES])
def test_long_ids_spill_in_small_chunks(kind, ids, spilled_bytes, tmp_path):
    source = source_of(LOG.with_columns(g=IDS[ids].str.replace_all(" ", "x")), kind, tmp_path)
    found = rg.evaluate(source, **OPTIONS, memory_limit="1GB").to_dict()
    assert 0 < max(spilled_bytes) < ROOM / 4
    assert_equal(found, rg.evaluate(source, **OPTIONS).to_dict())


@pytest.mark.parametrize("kind", ["parquet", "Polars", "pandas", "matrix"])
def test_wide_score_lists(kind, spilled_bytes, tmp_path):
    scores = RANDOM.random((ROWS // 4, 400))
    log = LOG[: ROWS // 4].with_columns(s=pl.Series(scores).arr.to_list())
    source = {"y": log["y"], "s": scores} if kind == "matrix" else source_of(log, kind, tmp_path)
    rg.evaluate(source, label="y", score="s", metrics="accuracy", memory_limit="1GB")
    assert 0 < max(spilled_bytes) < ROOM / 4


def test_long_ids_in_a_joined_table(spilled_bytes):
    users = LOG.select(key="g", g=LONG).unique()
    join = [{"source": users, "on": "key"}]
    rg.evaluate(LOG.rename({"g": "key"}), **OPTIONS, join=join, memory_limit="1GB")
    assert 0 < max(spilled_bytes) < ROOM / 4


def test_a_highly_compressed_log_spills(spilled_bytes, tmp_path):
    with pa.CompressedOutputStream(str(path := tmp_path / "log.csv.zst"), "zstd") as stream:
        stream.write(b"y,s\n" + b"1,0.5\n0,0.2\n" * 200_000)
    assert path.stat().st_size < 1_000
    assert (
        rg.evaluate(path, label="y", score="s", metrics="auc", memory_limit="1GB").value("auc") == 1
    )
    assert spilled_bytes


def test_a_log_that_fits_is_read_once(tmp_path, monkeypatch):
    source, size = source_of(LOG, "csv", tmp_path), Reading.size

    def without_another_read(*given):
        found = size(*given)
        monkeypatch.setattr(streams, "blocks_of", None)
        return found

    monkeypatch.setattr(Reading, "size", without_another_read)
    assert rg.evaluate(source, **OPTIONS).value("gauc") == rg.evaluate(LOG, **OPTIONS).value("gauc")


def test_a_sample_holds_only_its_own_text():
    ids = pl.Series(np.arange(ROWS)).cast(pl.String).str.pad_start(500, "x")
    sample = chunks.Sample.of({"g": ids}, 10).rows["g"]
    assert sample.to_arrow(compat_level=pl.CompatLevel.newest()).get_total_buffer_size() < 20_000


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
def test_spilled_pieces_grow_no_faster_than_the_data(monkeypatch):
    pieces, put = [], spill_store.SpillFiles.put
    monkeypatch.setattr(spill_store.SpillFiles, "put", lambda *a: pieces.append(1) or put(*a))
    monkeypatch.setattr(memory_limit, "room", lambda _: ROOM // 2)
    scores = {f"m{at}": RANDOM.random(3 * ROWS) for at in range(32)}
    log = pl.concat([LOG] * 3).with_columns(**scores, g=np.arange(3 * ROWS) % 1_000)

    def count(models):
        pieces.clear()
        rg.evaluate(log, label="y", score=list(scores)[:models], group="g", memory_limit="1GB")
        return len(pieces)

    assert 0 < count(32) <= 16 * count(8)


def test_many_threads_share_a_few_spill_files(tmp_path):
    store, together = spill_store.SpillFiles(str(tmp_path)), threading.Barrier(30)

    def put(at):
        together.wait()
        return store.put({"at": np.full(1_000, at)})

    with ThreadPoolExecutor(30) as pool:
        addresses = list(pool.map(put, range(30)))
    assert {file for file, _, _ in addresses} == set(range(spill_store.MOST_FILES))
    assert store.get(addresses)["at"].tolist() == np.repeat(np.arange(30), 1_000).tolist()


def test_spark_measures_text_and_lists(spark):
    from rankgauge.io.spark.source import SparkSource, size_of

    ids = "IF(id < 50, 'u', REPEAT('u', 500)) AS g"
    log = spark.range(100, numPartitions=2).selectExpr("id", ids, "ARRAY_REPEAT(0.5d, 100) AS s")
    size = size_of(SparkSource(log), Settings(), ["g", "s"], of_items=False)
    assert (size.widest, size.largest_column) == (516 + 816, 816)
