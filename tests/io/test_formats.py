"""Every format, from folders, pipes and URLs, and with a row for each item or each request."""

import functools
import gc
import http.server
import json
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import orc

import rankgauge as rg
from rankgauge.evaluation import engine_choice
from rankgauge.io.files import paths
from tests.cases import assert_equal
from tests.io.test_sources import gauc

WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "csv": pl.DataFrame.write_csv,
    "jsonl": pl.DataFrame.write_ndjson,
    "arrow": pl.DataFrame.write_ipc,
    "arrows": pl.DataFrame.write_ipc_stream,
    "orc": lambda table, path: orc.write_table(table.to_arrow(), path),
}
COLUMNS = {"label": "click", "score": "base", "group": "user"}
FLAGS = [f"--{name}={column}" for name, column in COLUMNS.items()]


@pytest.fixture(params=[None, 1], ids=["in memory", "spilled"])
def limit(request, monkeypatch):
    monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", 120)
    return request.param


def partitioned(table, folder, suffix):
    """The files differ in the order, case and width of their columns."""
    days = {
        "2026-01-01": table[:100].cast({"user": pl.Int8, "click": pl.Boolean}),
        "a%2Fb": table[100:200].select(reversed(table.columns)).rename({"base": "Base"}),
        "__HIVE_DEFAULT_PARTITION__": table[200:].with_columns(extra=1),
        "none": table[:0],
    }
    for day, rows in days.items():
        (folder / f"dt={day}").mkdir(parents=True)
        WRITERS[suffix](rows, folder / f"dt={day}" / "000000_0")
        (folder / f"dt={day}" / "000001_0").touch()
        (folder / f"dt={day}" / ".000000_0.crc").write_text("x")
    (folder / "_SUCCESS").touch()
    return table.with_columns(dt=pl.Series(["2026-01-01"] * 100 + ["a/b"] * 100 + [None] * 100))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_partitioned_folder_of_unlike_files(suffix, limit, log, tmp_path):
    whole = partitioned(pl.DataFrame(log), tmp_path, suffix)
    found = rg.evaluate([tmp_path, tmp_path / "*/*"], **COLUMNS, by="dt", memory_limit=limit)
    assert_equal(found.to_dict(), rg.evaluate(whole, **COLUMNS, by="dt").to_dict())


def test_signed_and_unsigned_ids_stay_apart(limit, tmp_path):
    for at, (user, kind) in enumerate([(-1, pl.Int64), (2**64 - 1, pl.UInt64)]):
        rows = {"user": [user] * 2, "click": [0, 1], "base": [2 * at, 2 * at + 1]}
        pl.DataFrame(rows, schema_overrides={"user": kind}).write_parquet(tmp_path / f"{at}")
    assert gauc(tmp_path, memory_limit=limit) == 1


@pytest.mark.parametrize("suffix", [suffix for suffix in WRITERS if suffix != "csv"])
@pytest.mark.parametrize("lost", [8, 40])
def test_a_file_that_is_cut_short(suffix, lost, log, tmp_path):
    WRITERS[suffix](pl.DataFrame(log), path := tmp_path / f"log.{suffix}")
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(rg.InputError, match=f"log.{suffix}.*cut short"):
        gauc(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_standard_input(suffix, log, tmp_path):
    WRITERS[suffix](pl.DataFrame(log), path := tmp_path / "log")
    (scratch := tmp_path / "scratch").mkdir()
    flags = [*FLAGS, "--metric=gauc", "--format=json", "--temp-dir", scratch]
    flags += ["--memory-limit=1KB", "--per-group", tmp_path / "groups.csv"]
    command = [sys.executable, "-m", "rankgauge", "eval", "-", *flags]
    done = subprocess.run(command, input=path.read_bytes(), capture_output=True, check=True)
    assert json.loads(done.stdout)["results"][0]["value"] == pytest.approx(gauc(log))
    assert pl.read_csv(tmp_path / "groups.csv")["rows"].sum() == 300
    assert not list(scratch.iterdir())


def test_the_flags_for_hive_text(log, tmp_path, command):
    table = pl.DataFrame(log).select("user", "click", "base")
    table.write_csv(tmp_path / "000000_0", include_header=False, separator="\x01")
    flags = ["--columns", "user,click,base", "--encoding=gbk", "--format=json", "-m", "gauc"]
    out = command("eval", tmp_path, *FLAGS, *flags)[1]
    assert json.loads(out)["results"][0]["value"] == pytest.approx(gauc(log))


@pytest.mark.parametrize(
    ("suffix", "pattern"),
    [
        ("parquet", ""),
        ("parquet", "*/*"),
        ("arrow", "*/*.arrow"),
        ("csv", "*/*.csv"),
        ("jsonl", "**/*.jsonl"),
    ],
)
def test_a_url_of_many_files(suffix, pattern, limit, log, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "without_file_scheme", str)  # so that Polars lists and fetches them
    whole = pl.DataFrame(log).with_columns(dt=pl.format("00{}", "weight"))
    for (day,), rows in whole.group_by("dt"):
        (tmp_path / f"dt={day}").mkdir()
        rows = rows.cast({"user": pl.Int8}) if day == "000" else rows
        WRITERS[suffix](rows.drop("dt"), tmp_path / f"dt={day}" / f"part.{suffix}")
    (tmp_path / "_SUCCESS").write_text("done")
    options = COLUMNS | {"by": "dt", "memory_limit": limit, "temp_dir": tmp_path}
    urls = [f"{tmp_path.as_uri()}/{end}" for end in (pattern, f"dt=001/*.{suffix}")]
    found = rg.evaluate(urls, **options).to_dict()
    with pytest.raises(rg.InputError, match="absent"):
        rg.evaluate([*urls, f"{tmp_path.as_uri()}/absent/*.{suffix}"], **options)
    assert_equal(found, rg.evaluate(whole, **options).to_dict())
    gc.collect()
    assert not list(tmp_path.glob("rankgauge-*"))


def test_a_missing_file_on_a_web_server(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(rg.InputError, match=r"Cannot read http://.*absent.*Check the URL"):
            gauc(f"http://127.0.0.1:{server.server_port}/absent.parquet")
        server.shutdown()


@pytest.fixture
def items(log):
    table = pl.DataFrame(log).with_columns(request=pl.col("user") * 2 + pl.col("weight") % 2)
    place = pl.int_range(1, pl.len() + 1).over("request")
    return table.sort("request").with_columns(list_position=place)


def requests_of(items):
    lists = items.group_by("request", "user", maintain_order=True).agg("click", "base", "new")
    return pl.concat(
        [
            lists,
            pl.DataFrame(
                {"click": [[]], "base": [[]]},
                {"click": pl.List(pl.Int64), "base": pl.List(pl.Float64)},
            ),
        ],
        how="diagonal",
    )


def saved_lists(kind, table, folder):
    if kind in ("parquet", "jsonl", "orc"):
        WRITERS[kind](table, folder / "log")
    elif kind == "csv":
        pd.DataFrame(table.to_dicts(), dtype=object).to_csv(folder / "log", index=False)
    elif kind == "hive":
        joined = pl.col("click", "base", "new").cast(pl.List(pl.String)).list.join("\x02")
        table.with_columns(joined).write_csv(folder / "log", separator="\x01", quote_style="never")
    else:
        frames = {"pandas": table.to_pandas, "arrow": table.to_arrow, "lazy": table.lazy}
        return frames[kind]() if kind in frames else table.to_dict(as_series=False)
    return folder


def figures(report):
    return [(r["slice"], r["value"], r["ci_low"]) for r in report.to_dict()["results"]]


@pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
@pytest.mark.parametrize(
    "kind", ["parquet", "jsonl", "orc", "csv", "hive", "pandas", "arrow", "lazy", "dict", "spark"]
)
def test_a_row_for_each_request(kind, limit, items, tmp_path, request):
    if kind == "spark":
        table = requests_of(items).to_arrow()
        source = request.getfixturevalue("spark").createDataFrame(table)
    else:
        source = saved_lists(kind, requests_of(items), tmp_path)
    options = {
        "label": "click > 0",
        "score": ["base", "new"],
        "diagnosis": False,
        "metrics": "gauc",
    }
    if limit:
        options |= {"group": "user", "by": "list_position > 2"}
    found = rg.evaluate(source, **options, memory_limit=limit)
    assert_equal(figures(found), figures(rg.evaluate(items, **{"group": "request"} | options)))


def test_matrices_and_missing_lists(limit):
    log = {"y": np.array([[0, 1], [1, 0], [0, 1]]), "s": [[0.1, 0.2], None, [0.4, 0.3]]}
    options = {"label": "y", "score": "s", "memory_limit": limit}
    assert rg.evaluate(log, **options, missing="drop").value("gauc") == 0.5
    assert (
        rg.evaluate(log, **options, missing="unranked", metrics="recall@2").value("recall@2")
        == 2 / 3
    )
    with pytest.raises(rg.InputError, match="'s' is NaN or null in 2 rows"):
        rg.evaluate(log, **options)


def test_lists_of_unequal_length(limit):
    log = pa.table({"y": [[0, 1]] * 200, "s": [[1, 2]] * 177 + [[1, 2, 3]] + [[1]] * 22})
    with pytest.raises(rg.InputError, match=r"in row 177 .* 2 in 'y' and 3 in 's'"):
        rg.evaluate(log, label="y", score="s", memory_limit=limit)


@pytest.mark.parametrize(
    ("labels", "cities"),
    [("[0 1 1]", """["New York", null, 'a, b']"""), ("0\x021\x021", "New York\x02\\N\x02a, b")],
)
def test_lists_of_text_that_start_late(labels, cities, limit, tmp_path):
    lines = ["y\x01city", *[f"{labels}\x01"] * 250, f"{labels}\x01{cities}"]
    (tmp_path / "log").write_text("\n".join(lines))
    report = rg.evaluate(
        tmp_path, label="y", score="y", metrics="mse", by="city", memory_limit=limit
    )
    found = [
        (result["slice"]["city"], result["rows_used"]) for result in report.to_dict()["results"][1:]
    ]
    assert found == [("New York", 1), ("a, b", 1), (None, 751)]


def test_a_list_that_is_cut_short(tmp_path):
    (tmp_path / "log").write_text("y\ts\n[0,1]\t[0.1,0.2]\n[0,1]\t[0.1,0.")
    with pytest.raises(rg.InputError, match="cut short"):
        rg.evaluate(tmp_path, label="y", score="s")


@pytest.mark.parametrize("users", [[1], [1, 2, 3]])
def test_a_plain_column_of_another_length(users, limit):
    log = {"y": [[0, 1], [1, 0]], "s": [[1, 2], [1, 2]], "u": users}
    with pytest.raises(rg.InputError, match="Lengths differ"):
        rg.evaluate(log, label="y", score="s", group="u", memory_limit=limit)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_by_its_path_and_its_url(suffix, log, tmp_path):
    WRITERS[suffix](pl.DataFrame(log), path := tmp_path / f"log.{suffix}")
    assert rg.evaluate([path, path.as_uri()], **COLUMNS).to_dict()["rows"]["read"] == 300


def test_float32_ids_beside_integers(log, tmp_path):
    for kind in (pl.Int64, pl.Float32):
        pl.DataFrame(log).cast({"user": kind}).write_parquet(tmp_path / str(kind))
    with pytest.raises(rg.InputError, match="Save both with one type"):
        gauc(tmp_path)


def test_text_in_place_of_a_path():
    with pytest.raises(rg.InputError, match="No file matches"):
        gauc("user,click,base\n" * 99)
