"""Which files a path stands for on each engine, and files that change or are too long."""

import io
import os
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import rankgauge as rg
from rankgauge.config.settings import TextOptions
from rankgauge.io.files import paths, streams
from rankgauge.io.opening import open_source
from rankgauge.pipeline.loading import Reading
from tests.cases import assert_equal
from tests.io.test_formats import WRITERS

ROWS = pl.DataFrame({"k": [1, 2], "y": [0, 1], "s": [0.25, 0.5]})
QUICK = {"label": "y", "score": "s", "metrics": "mse", "intervals": False, "diagnosis": False}
ICEBERG = "metadata/00001-5d0c0a2e-8b7c-4c0e-9d53-0c1f4f4f7a11.metadata.json"


def write(folder, *names):
    for name in names:
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        WRITERS.get(path.suffix[1:], lambda _, path: path.write_text("{}"))(ROWS, path)


def rows_read(source, **options):
    return rg.evaluate(source, **QUICK, **options).to_dict()["rows"]["read"]


@pytest.fixture(params=["local", "url", "spark", "spark with a url"])
def route(request, monkeypatch):
    """A `file:` URL stands in for an object store, once it is no longer taken for a path."""
    if "spark" in request.param:
        request.getfixturevalue("spark")
    if "url" in request.param:
        monkeypatch.setattr(paths, "without_file_scheme", str)
    prefix = "file://" if "url" in request.param else ""
    return prefix, {"engine": "spark" if "spark" in request.param else "local"}


@pytest.mark.parametrize(
    ("mark", "kind"),
    [
        ("_delta_log/00000000000000000000.json", "Delta Lake"),
        (".hoodie/hoodie.properties", "Hudi"),
        (ICEBERG, "Iceberg"),
        ("metadata/v2.metadata.json", "Iceberg"),
        ("schema/schema-0", "Paimon"),
        ("data/d=1/delete_delta_0000002_0000002_0000/a.parquet", "transactional Hive"),
    ],
)
def test_tables_that_keep_deleted_rows(mark, kind, route, tmp_path):
    files = ["data/d=1/a.parquet", "data/d=1/b.parquet"]
    write(tmp_path / "lake/t", mark, *files)
    table = f"{route[0]}{tmp_path}/lake/t"
    sources = [f"{table}/", f"{table}/data/d=1/"]
    if "Hive" not in kind:
        sources += [f"{table}/data/*/*.parquet", [f"{table}/{name}" for name in files]]
        sources += [f"{route[0]}{tmp_path}/lake/*/data/*/*.parquet"]
    for source in sources:
        with pytest.raises(rg.InputError, match=f"lake/t(/data/d=1)? is an? {kind} table") as error:
            rows_read(source, **route[1])
        assert "glob" not in str(error.value)


def test_other_ways_into_a_table(tmp_path, monkeypatch):
    write(tmp_path / "my table", ICEBERG, "data/a.parquet")
    (tmp_path / "link").symlink_to(data := tmp_path / "my table/data")
    monkeypatch.chdir(data)
    for source in ("a.parquet", ".", tmp_path, tmp_path / "link", f"{data.as_uri()}/*.parquet"):
        with pytest.raises(rg.InputError, match="Iceberg"):
            rows_read(source)
    with pytest.raises(rg.InputError, match="Iceberg"):
        rows_read(ROWS, join={"source": data, "on": "k", "prefix": "t_"})


def test_folders_that_only_resemble_tables(route, tmp_path):
    write(tmp_path, "metadata/model.metadata.json", "metadata/validation.metadata.json")
    write(
        tmp_path, "schema/schema-1.json", "delta_log/0.json", "t/_delta_log/0.json", "t/export.csv"
    )
    write(tmp_path, "data/base_20260101/a.parquet", "data/delta_20260101_20260102/a.parquet")
    assert rows_read(f"{route[0]}{tmp_path}/data/", **route[1]) == 4
    assert rows_read(f"{route[0]}{tmp_path}/t/export.csv", **route[1]) == 2


@pytest.mark.parametrize(
    ("patterns", "files"),
    [([""], 5), (["*/*.parquet"], 2), (["", "2026/", "top.parquet"], 5), (["_temporary/"], 1)],
)
def test_each_engine_reads_the_same_files(patterns, files, route, tmp_path):
    names = ["top", "2026/a", "2026/01/part[0]", "2026/a b/c", "_day=1/a"]
    names += ["_temporary/a", ".staging/a", "2026/_a", "2026/.a"]
    write(tmp_path, *(f"{name}.parquet" for name in names), "_SUCCESS")
    if route != ("file://", {"engine": "local"}):  # Polars lists no folder with two suffixes
        write(tmp_path, "b.parquet._COPYING_")
    assert rows_read([f"{route[0]}{tmp_path}/{p}" for p in patterns], **route[1]) == 2 * files


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_each_engine_gives_folders_the_same_values(suffix, spark, tmp_path):
    folders = ["v=1.1", "v=1.10", "v=1.1/late", "v=01", "v=a%2Fb c+d", "v=%E4%BA%AC", "v=京", "v="]
    folders += ["v=__HIVE_DEFAULT_PARTITION__", "v=1.10/y=7"]
    write(tmp_path, *(f"day={d}/{own}/a.{suffix}" for d in (1, 2) for own in folders))
    (tmp_path / "day=1/v=01/000001_0").touch()
    options = QUICK | {"by": ["v", "day"], "where": "day < 3"}
    found, expected = (rg.evaluate(tmp_path, engine=e, **options) for e in ("spark", "local"))
    assert_equal(found.to_dict(), expected.to_dict())
    assert {"v = 1.1", "v = 1.10", "v = 京"} < set(found.to_polars()["slice"])


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_a_streaming_jobs_folder_has_only_its_committed_files(engine, tmp_path, request):
    if engine == "spark":
        request.getfixturevalue("spark")
    write(tmp_path, "a.parquet", "failed.parquet", "_spark_metadata/0")
    (tmp_path / "_spark_metadata/0").write_text('v1\n{"path":"file:///old/a.parquet","size":1}')
    assert rows_read(tmp_path, engine=engine) == 2


def test_what_spark_cannot_read_alike_is_refused(spark, tmp_path):
    write(tmp_path, "_a.parquet", "day=1/a.parquet", "other/a.parquet")
    with pytest.raises(rg.InputError, match="Spark skips files with a name like"):
        rows_read([tmp_path / "_a.parquet", tmp_path / "other"], engine="spark")
    with pytest.raises(rg.InputError, match="Only some files are in a folder day="):
        rows_read(tmp_path, engine="spark", by="day")
    assert rows_read(tmp_path / "**/a.parquet", engine="spark") == 4


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_names_with_a_meaning_in_urls(suffix, tmp_path):
    names = ["a b", "a%20b", "a%2520b", "a#b", "a?b", "a[1]", "用户", "a*", "a\\b"]
    for at, name in enumerate(names):
        WRITERS[suffix](ROWS.with_columns(k=at), tmp_path / name)
    (tmp_path / "empty").mkdir()
    for folder in (tmp_path, tmp_path / "empty/.."):
        assert set(open_source(folder, TextOptions(), None).take(["k"])["k"]) == set(range(9))


def cut_at_a_line_end(path, _):
    data = path.read_bytes()
    os.truncate(path, data.rfind(b"\n", 0, len(data) // 2) + 1)


def replaced(path, suffix):
    WRITERS[suffix](pl.concat([ROWS.reverse()] * 50), other := path.with_name("other"))
    other.replace(path)


def rewritten(path, suffix):
    WRITERS[suffix](pl.concat([ROWS.reverse()] * 50), path)
    os.utime(path, (0, 0))  # the clock may not have moved


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("options", [{}, {"memory_limit": 1}])
@pytest.mark.parametrize(
    "change", [cut_at_a_line_end, replaced, rewritten, lambda p, _: p.unlink()]
)
def test_a_file_that_changes_once_it_is_open(suffix, options, change, tmp_path, monkeypatch):
    WRITERS[suffix](pl.concat([ROWS] * 50), path := tmp_path / f"log.{suffix}")
    size = Reading.size

    def after_a_change(*given):
        change(path, suffix)
        return size(*given)

    monkeypatch.setattr(Reading, "size", after_a_change)
    with pytest.raises(rg.InputError, match=f"log.{suffix} changed while it was read"):
        rows_read(path, **options)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_file_that_is_cut_once_spark_has_opened_it(suffix, spark, tmp_path, monkeypatch):
    from rankgauge.pipeline.batched.spark import open_in_spark

    WRITERS[suffix](pl.concat([ROWS] * 50), path := tmp_path / f"log.{suffix}")

    def after_a_cut(*given):
        cut_at_a_line_end(path, suffix)
        return open_in_spark(*given)

    monkeypatch.setattr("rankgauge.pipeline.batched.spark.open_in_spark", after_a_cut)
    with pytest.raises(rg.InputError, match=f"log.{suffix} changed while it was read"):
        rows_read(path, engine="spark")


def test_text_that_is_cut_between_two_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 100)
    pl.concat([ROWS] * 50_000).write_csv(path := tmp_path / "log.csv")
    batches = open_source(path, TextOptions(), None).batches(["y"], 10)
    next(batches)
    cut_at_a_line_end(path, "csv")
    with pytest.raises(rg.InputError, match="changed while it was read"):
        list(batches)


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux")
def test_no_file_is_mapped_into_memory(suffix, tmp_path):
    """Reading a mapped page that a cut has removed kills the process with SIGBUS."""
    WRITERS[suffix](pl.DataFrame({"name": ["a long name, kept apart"] * 9}), tmp_path / "log")
    columns = open_source(tmp_path, TextOptions(), None).take(["name"])
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()
    os.truncate(tmp_path / "log", 0)
    assert columns["name"][8] == "a long name, kept apart"


def write_nulls(path, row_groups):
    """Of 2**24 rows each. The footer lists the same one again and again."""
    pq.write_table(pa.table({"y": pa.nulls(1 << 24, pa.int8())}), path, row_group_size=1 << 24)
    one, whole, footer = pq.read_metadata(path), pq.read_metadata(path), io.BytesIO()
    for _ in range(row_groups - 1):
        whole.append_row_groups(one)
    whole.write_metadata_file(footer)
    path.write_bytes(path.read_bytes()[: -8 - one.serialized_size] + footer.getvalue()[4:])


def test_files_with_more_rows_together_than_polars_counts(tmp_path):
    for name in "ab":
        write_nulls(tmp_path / f"{name}.parquet", 129)
    source = open_source(tmp_path, TextOptions(), None)
    batches = list(source.batches(["y"], 1 << 22))
    assert sum(rows for rows, _ in batches) == 258 << 24
    assert len(batches[-1][1]()["y"]) == 1 << 22


@pytest.mark.skipif(pl.get_index_type() != pl.UInt32, reason="this build counts in 64 bits")
def test_one_table_with_more_rows_than_polars_counts(tmp_path):
    write_nulls(path := tmp_path / "log.parquet", 257)
    for source, advice in [(path, "Split the file"), (pl.scan_parquet(path), "Pass the paths")]:
        with pytest.raises(rg.InputError, match=f"4,294,967,295. {advice}.*rt64"):
            rg.evaluate(source, label="y", score="y")
