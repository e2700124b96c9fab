"""When a log is spilled, from what it is read, and what is left when that goes wrong."""

import json
import os
import pickle
import signal
import stat
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import psutil
import pytest

import rankgauge as rg
from rankgauge import diagnosis
from rankgauge.dataflow import local, spill_store
from rankgauge.dataflow.chunks import take
from rankgauge.diagnosis.inspected import InPartitions
from rankgauge.engines.partitioned import rows
from rankgauge.evaluation import engine_choice
from rankgauge.evaluation.partitioned import PartitionedScanner
from rankgauge.runtime import memory_limit
from tests.cases import CASES, USUAL, assert_equal, everything_in, make_log, sorted_rows

pytestmark = pytest.mark.filterwarnings("ignore::rankgauge.UndefinedMetricWarning")
LOG = make_log().drop("classes", "others", "codes")
FLAGS = ["--label=click", "--score=new", "--group=uid", "--memory-limit=1KB"]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")


@pytest.fixture(autouse=True)
def _small_partitions(monkeypatch):
    monkeypatch.setattr(engine_choice, "FEWEST_PARTITION_ROWS", 200)


@pytest.fixture
def chunk_rows():
    """Of every chunk that is worked on."""
    seen, run = [], local.Local.run

    def watching(self, source, rows, work, keeps):
        def watched(chunk):
            seen.extend([local.length(chunk)] * (self.partition_rows < sys.maxsize))
            return work(chunk)

        return run(self, source, rows, watched, keeps)

    with mock.patch.object(local.Local, "run", watching):
        yield seen


def saved(kind, folder):
    if kind == "partitioned Parquet":
        LOG.write_parquet(folder / "log", partition_by="item")
        return folder / "log"
    if kind == "one Parquet file":
        LOG.write_parquet(folder / "log.parquet", row_group_size=70)
        return folder / "log.parquet"
    if kind == "CSV":  # at first, the watch times look like whole numbers
        whole = pl.col("watch").cast(pl.String).str.strip_suffix(".0")
        log = LOG.sort(pl.col("watch") % 1, maintain_order=True).with_columns(watch=whole)
        for at, part in enumerate(log.iter_slices(400)):
            part.write_csv(folder / f"{at}.csv")
        return folder / "*.csv"
    if kind == "pandas":
        return LOG.to_pandas().astype({"name": "category", "country": "category"})
    return LOG.lazy()


@pytest.mark.parametrize(
    "case", ["conditions", "derived columns", "objectives", "left join", "weights"]
)
@pytest.mark.parametrize(
    "kind", ["partitioned Parquet", "one Parquet file", "CSV", "pandas", "lazy"]
)
def test_every_kind_of_source(kind, case, tmp_path):
    source = saved(kind, tmp_path)
    spilled, whole = (rg.evaluate(source, **CASES[case], memory_limit=size) for size in (1, None))
    assert_equal(everything_in(spilled), everything_in(whole))


@pytest.mark.parametrize(
    "settings",
    [
        {
            "where": "ROW_NUMBER() OVER (PARTITION BY uid) < 99",
            "by": "ROW_NUMBER() OVER (PARTITION BY item) % 2",
        },
        {"join": CASES["left join"]["join"], "by": "ROW_NUMBER() OVER (PARTITION BY item) % 2"},
        {"score": "decimal", "group": "wide"},
        {"score": "lists", "label": "stars", "missing": "drop"},
    ],
)
def test_batches_that_are_unlike_the_log(settings):
    log = make_log().with_columns(
        decimal=pl.col("new").cast(pl.Decimal(12, 6)),
        wide=pl.col("uid").cast(pl.Int128),
        lists=pl.when(pl.int_range(pl.len()) >= 300).then("classes"),
    )
    spilled, whole = (
        rg.evaluate(log.lazy(), **USUAL | settings, memory_limit=size) for size in (1, None)
    )
    assert_equal(spilled.to_dict(), whole.to_dict())


def test_lists_of_another_length_in_a_later_batch():
    log = pl.DataFrame({"y": [0, 1] * 200, "s": [[0.1, 0.9]] * 200 + [[0.1, 0.2, 0.7]] * 200})
    with pytest.raises(rg.InputError, match="Rows have 2 and 3 scores"):
        rg.evaluate(log.lazy(), label="y", score="s", memory_limit=1)


def test_no_chunk_is_much_larger_than_a_partition(chunk_rows):
    """Not with a skewed group, nor where most scores are equal."""
    rg.evaluate(LOG, **USUAL, metrics=["auc", "gauc", "gxauc", "xauc", "ndcg@3"], memory_limit=1)
    assert LOG["uid"].value_counts()["count"].max() > 350
    assert 100 < max(chunk_rows) <= 300


@pytest.mark.parametrize("gap", ["20m", "3h", "500ms"])
@pytest.mark.parametrize("where", ["item >= 0", "item = 1"])
def test_sizes_and_sessions_of_a_skewed_key_stay_in_pieces(gap, where, chunk_rows):
    """The rows that a condition drops have no key, and so are skewed too."""
    settings = USUAL | {"time": "ts", "session_gap": gap, "where": where, "weight": "weight"}
    settings |= {"columns": {"size": {"group_size": True}}, "by": "size", "metrics": "gauc"}
    spilled, whole = (rg.evaluate(LOG, **settings, memory_limit=size) for size in (1, None))
    assert_equal(spilled.to_dict(), whole.to_dict())
    assert_equal(sorted_rows(spilled.per_group()), sorted_rows(whole.per_group()))
    assert max(chunk_rows) <= 300


def test_a_log_is_spilled_only_if_memory_is_short(chunk_rows, monkeypatch):
    monkeypatch.setattr(engine_choice, "_ALWAYS_FITS", 0)
    expected = rg.evaluate(LOG, **USUAL).value("gauc", "new")
    assert not chunk_rows
    monkeypatch.setattr(psutil, "virtual_memory", lambda: mock.Mock(available=10_000))
    assert rg.evaluate(LOG, **USUAL).value("gauc", "new") == pytest.approx(expected, abs=1e-12)
    assert chunk_rows


def test_sizes():
    sizes = ["2GB", "1.5 g", "512MiB", 1000, "64kb"]
    assert list(map(memory_limit.bytes_in, sizes)) == [2e9, 1.5e9, 2**29, 1000, 64_000]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"memory_limit": "lots"}, "such as '2GB'"),
        ({"memory_limit": "0GB"}, "above 0"),
        ({"temp_dir": "absent"}, "absent is not a folder"),
        ({"engine": "sprak"}, "Did you mean 'spark'"),
        ({"score": "new - AVG(new)"}, "needs the whole log at once"),
        ({"score": "SUM(new) OVER (PARTITION BY uid) / SUM(new)"}, "needs the whole log at once"),
        (
            {"score": "SUM(new) OVER (PARTITION BY uid) / SUM(new) OVER (PARTITION BY item)"},
            "whole log",
        ),
        ({"label": "CASE WHEN n = 777 THEN 5 ELSE 0 END"}, "In a batch of 200 rows.* at row 777 "),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(rg.InputError, match=message):
        rg.evaluate(LOG.with_row_index("n"), **USUAL | {"memory_limit": 1} | settings)


def test_lost_rows_are_noticed(monkeypatch):
    get = spill_store.SpillFiles.get
    monkeypatch.setattr(spill_store.SpillFiles, "get", lambda *a: take(get(*a), slice(1, None)))
    with pytest.raises(rg.InputError, match=r"rows went in, but \d+ came out"):
        rg.evaluate(LOG, **USUAL, memory_limit=1)


def test_the_report_keeps_no_rows(tmp_path):
    source = saved("one Parquet file", tmp_path)
    report = rg.evaluate(source, **USUAL, memory_limit=1)
    copy = pickle.loads(pickle.dumps(report))
    assert str(copy) == str(report)
    with pytest.raises(rg.InputError, match="pickled report"):
        copy.per_group()
    LOG[:500].write_parquet(source)
    with pytest.raises(rg.InputError, match="has changed"):
        report.per_group()


@pytest.mark.parametrize("damage", [slice(-20, None), slice(10, 2_000)])
def test_a_corrupt_file_among_many(damage, tmp_path, command):
    folder = saved("partitioned Parquet", tmp_path)
    (victim,) = (folder / "item=2").iterdir()
    data = bytearray(victim.read_bytes())
    data[damage] = bytes(len(data[damage]))
    victim.write_bytes(data)
    status, out, err = command("eval", folder, *FLAGS, "--html", tmp_path / "r.html")
    assert (status, out, (tmp_path / "r.html").exists()) == (2, "", False)
    assert f"Cannot read {victim}" in err


def spill_files(folder, process="self"):
    found = []
    for link in Path(f"/proc/{process}/fd").iterdir():
        try:
            if os.readlink(link).startswith(str(folder)):
                found.append(link.stat())
        except FileNotFoundError:
            pass
    return found


@on_linux
def test_a_full_disk(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(spill_store, "os", mock.Mock(write=full))
    with pytest.raises(rg.InputError, match=f"Cannot spill rows to {tmp_path}: No space left"):
        rg.evaluate(LOG, **USUAL, memory_limit=1, temp_dir=tmp_path)
    assert spill_files(tmp_path) == list(tmp_path.iterdir()) == []


@on_linux
def test_a_report_keeps_its_spill_files_until_it_is_shown_or_dropped(tmp_path):
    spill = partial(rg.evaluate, LOG, **USUAL, memory_limit=1, temp_dir=tmp_path)
    with mock.patch.object(InPartitions, "summarise", side_effect=AssertionError):
        first = spill()
        held = len(spill_files(tmp_path))
        spill().per_group()
        assert len(spill_files(tmp_path)) == held > 0
    everything_in(first)
    assert not spill_files(tmp_path)


@pytest.mark.parametrize("case", ["defaults", "objectives", "no groups"])
def test_a_report_depends_neither_on_its_log_nor_on_later_reports(case, tmp_path):
    source = saved("one Parquet file", tmp_path)
    earlier = rg.evaluate(source, **CASES[case], memory_limit=1)
    source.unlink()
    rg.evaluate(LOG, **USUAL, memory_limit=1)
    expected = everything_in(rg.evaluate(LOG, **CASES[case]))
    for report in (earlier, pickle.loads(pickle.dumps(earlier))):
        assert_equal(everything_in(report), expected)


@pytest.mark.parametrize("change", [pl.col("new") / 2, pl.col("new").reverse()])
def test_no_table_of_groups_comes_from_a_changed_log(change, tmp_path):
    report = rg.evaluate(source := saved("one Parquet file", tmp_path), **USUAL, memory_limit=1)
    LOG.with_columns(change).write_parquet(source)
    with pytest.raises(rg.InputError, match="changed"):
        report.per_group()


def test_the_command_diagnoses_in_the_pass_of_the_metrics(tmp_path, command):
    source = saved("one Parquet file", tmp_path)
    flags = ["eval", source, *FLAGS[:3], "--score=flat", "--by=query", "--format=json"]
    with (
        mock.patch.object(rows, "_over_partition", side_effect=rows._over_partition) as passes,
        mock.patch.object(diagnosis, "plot") as plot,
    ):
        command(*flags, FLAGS[3], "--no-diagnosis")
        without = passes.call_count
        spilled = json.loads(command(*flags, FLAGS[3])[1])
    assert (passes.call_count, plot.call_count) == (2 * without, 0)
    assert spilled["diagnosis"]
    assert_equal(spilled, json.loads(command(*flags)[1]))


def test_a_disk_that_is_full_only_for_the_rows_before_a_funnel_step(monkeypatch):
    """Labels that cannot be read on those rows cost one figure. A failed pass is an error."""
    scan, full = (
        PartitionedScanner.scan,
        mock.Mock(write=mock.Mock(side_effect=OSError(28, "No space"))),
    )

    def scan_on_a_full_disk(scanner, task, *others, **options):
        on_all_rows = task.stage.name == "buy" and task.stage.after is None
        with mock.patch.object(spill_store, "os", full if on_all_rows else os):
            return scan(scanner, task, *others, **options)

    monkeypatch.setattr(PartitionedScanner, "scan", scan_on_a_full_disk)
    funnel = {"click": {"label": "click"}, "buy": {"label": "buy", "after": "click"}}
    with pytest.raises(rg.InputError, match=r"Objective buy: Cannot spill rows to .*: No space"):
        rg.evaluate(LOG, objectives=funnel, score="new", group="uid", memory_limit=1)


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """A command that takes some seconds, since its partitions are so small."""
    path, random = tmp_path_factory.mktemp("long") / "log.parquet", np.random.default_rng(0)
    new, luck = random.random((2, 1_000_000))
    pl.DataFrame(
        {"uid": np.arange(len(new)) % 9_999, "click": luck < new, "new": new}
    ).write_parquet(path)
    return [sys.executable, "-m", "rankgauge", "eval", path, *FLAGS]


@on_linux
@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGINT, "Ctrl-C"), (signal.SIGTERM, "SIGTERM")]
)
def test_being_stopped(number, cause, long_run, tmp_path):
    command = [*long_run, "--temp-dir", tmp_path, "--html", tmp_path / "r.html"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        command, **pipes, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        while not any(file.st_size for file in spill_files(tmp_path, process.pid)):
            assert process.poll() is None
            time.sleep(0.01)
        assert {stat.S_IMODE(file.st_mode) for file in spill_files(tmp_path, process.pid)} == {
            0o600
        }
        process.send_signal(number)
        out, err = process.communicate()
    assert (process.returncode, out, list(tmp_path.iterdir())) == (128 + number, "", [])
    assert err.endswith(f"Stopped by {cause}.\n")
    assert "Traceback" not in err


def test_progress_shows_only_on_a_terminal(capsys, monkeypatch):
    options = USUAL | {"memory_limit": 1, "metrics": "gauc", "diagnosis": False}
    rg.evaluate(LOG, **options)
    assert capsys.readouterr() == ("", "")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    rg.evaluate(LOG, **options)
    assert "Pass 1" in capsys.readouterr().err
