"""Files and frames give the value of the same columns in memory, or a message."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import rankgauge as rg
from tests.oracles import brute_gauc

CSV = "user,click,base\n007,0,0.1\n007,1,0.2\n7,0,0.3\n7,1,0.4\n7,0,0.5\n"
CSV_GAUC = (2 * 1 + 3 * 0.5) / 5


def gauc(source, **options):
    columns = {"label": "click", "score": "base", "group": "user"}
    return rg.evaluate(source, metrics="gauc", **columns | options).value("gauc")


@pytest.fixture
def expected(log):
    return pytest.approx(brute_gauc(log["click"], log["base"], log["user"]), abs=1e-12)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table])
def test_frames(frame, log, expected):
    assert gauc(frame(log)) == expected


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_folders_and_globs(suffix, log, expected, tmp_path):
    table = pl.DataFrame(log)
    for day, rows in [("1", table[:100]), ("2", table[100:].select(reversed(table.columns)))]:
        (tmp_path / f"dt={day}").mkdir()
        getattr(rows, f"write_{suffix}")(tmp_path / f"dt={day}" / f"part[0].{suffix}")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "dt=1" / ".part.crc").touch()
    (tmp_path / "_temporary").mkdir()
    getattr(table, f"write_{suffix}")(tmp_path / "_temporary" / f"unfinished.{suffix}")
    files = sorted(tmp_path.glob("dt=*/part*"))
    for source in (
        tmp_path,
        f"{tmp_path}/*/*.{suffix}",
        f"{tmp_path}/**",
        files,
        [*files, tmp_path],
    ):
        assert gauc(source) == expected


def test_folder_names_are_columns_and_keep_their_zeros(tmp_path):
    table = pl.read_csv(CSV.encode(), schema_overrides={"user": pl.String})
    for (user, click), rows in table.group_by("user", "click"):
        folder = tmp_path / f"user={user}" / f"click={click}"
        folder.mkdir(parents=True)
        rows.select("base").write_parquet(folder / "part.parquet")
    assert gauc(tmp_path) == pytest.approx(CSV_GAUC)


def test_parquet_of_many_row_groups_with_nulls(tmp_path):
    log = rg.simulate(400_000, 5_000).columns
    gaps = np.arange(400_000) % 99_999 == 5
    table = pl.DataFrame(log).with_columns(text=pl.col("user_id").cast(pl.String))
    holed = table.with_columns(pl.when(pl.Series(~gaps)).then(pl.col("user_id", "text")))
    holed.write_parquet(tmp_path / "log.parquet", row_group_size=30_000)
    expected = rg.gauc(*(log[name][~gaps] for name in ("is_click", "new", "user_id")))
    for source in (tmp_path, pl.read_parquet(tmp_path / "log.parquet")):
        for group in ("user_id", "text"):
            value = gauc(source, label="is_click", score="new", group=group, missing="drop")
            assert value == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", ["*", "^b.*$", "a.b (c)", "分数"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_column_names_are_never_patterns(name, suffix, log, expected, tmp_path):
    for role, column in [("score", log["base"]), ("group", log["user"].astype(str))]:
        table = pl.DataFrame({name: column} | log)
        with_a_gap = pl.concat([table, pl.DataFrame({"click": [1]})], how="diagonal")
        getattr(with_a_gap, f"write_{suffix}")(tmp_path / f"log.{suffix}")
        for source in (tmp_path, with_a_gap, with_a_gap.lazy()):
            assert gauc(source, missing="drop", **{role: name}) == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table, path: path.write_text(CSV), "Cannot read .*b.parquet"),
        (lambda table, path: table.drop("base").write_parquet(path), "b.parquet.*base"),
        (
            lambda table, path: table.cast({"user": pl.String}).write_parquet(path),
            "b.parquet.*user",
        ),
        (lambda table, path: table.write_csv(path.with_suffix(".csv")), "one format"),
        (lambda table, path: path.with_name("_delta_log").mkdir(), "Delta Lake"),
    ],
)
def test_a_bad_file_among_good_ones_is_named(spoil, message, log, tmp_path):
    pl.DataFrame(log).write_parquet(tmp_path / "a.parquet")
    spoil(pl.DataFrame(log), tmp_path / "b.parquet")
    for source in (tmp_path, f"{tmp_path}/*"):
        with pytest.raises(rg.InputError, match=message):
            gauc(source)


def test_no_file_and_no_rows(log, tmp_path):
    with pytest.raises(rg.InputError, match="No file matches"):
        gauc(tmp_path / "absent.parquet")
    pl.DataFrame(log).clear().write_parquet(tmp_path / "empty.parquet")
    with pytest.raises(rg.InputError, match="no rows"):
        gauc(tmp_path)
