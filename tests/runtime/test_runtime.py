"""Threads, forks, imports and the compile cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rankgauge as rg
from rankgauge.dataflow.spill_store import SpillFiles
from rankgauge.runtime.threads import in_threads

LARGE_CALL = """
import rankgauge as rg
log = rg.simulate(300_000, 3_000).columns
def values():
    labels, scores = log["is_click"], log["new"]
    return rg.gauc(labels, scores, log["user_id"]), rg.auc(labels, scores)
"""


def python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | environment
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done


def test_calls_from_several_threads():
    logs = [rg.simulate(200_000, 2_000, seed=seed).columns for seed in range(4)]

    def value(log):
        return rg.gauc(log["is_click"], log["new"], log["user_id"])

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(value, logs * 3)) == list(map(value, logs)) * 3


def test_a_log_large_enough_for_huge_pages():
    log = rg.simulate(5_000_000, 50_000, contiguous=True).columns
    columns = [log[name] for name in ("is_click", "new", "user_id")]
    interleaved = [column.reshape(-1, 100).T.ravel() for column in columns]
    assert rg.gauc(*interleaved) == pytest.approx(rg.gauc(*columns), abs=1e-12)


def test_an_error_in_any_thread_reaches_the_caller():
    for failing in range(4):
        with pytest.raises(ZeroDivisionError):
            in_threads(lambda item, failing=failing: 1 / (item - failing), range(4))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gets_the_same_values():
    script = """
import multiprocessing
before = values()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(values) == before)
"""
    assert python("-c", LARGE_CALL + script).stdout == "True\n"


def test_numeric_arrays_need_no_polars():
    script = f"import sys; sys.modules['polars'] = None\n{LARGE_CALL}\nprint(values()[0] > 0.6)"
    assert python("-c", script).stdout == "True\n"


@pytest.mark.slow
def test_torch_metrics_need_no_polars():
    script = """import sys; sys.modules["polars"] = None
from rankgauge.torch import from_config
print(from_config("metrics { grouped_auc {} }")["grouped_auc"]([1, 2], [0, 1], ["a", "a"]).item())
"""
    assert python("-c", script).stdout == "1.0\n"


def test_help_loads_no_numba():
    imports = python("-X", "importtime", "-m", "rankgauge", "eval", "--help").stderr
    assert "typer" in imports
    assert "numba" not in imports
    assert "polars" not in imports


@pytest.mark.slow
def test_only_the_first_run_says_that_it_compiles(log, tmp_path):
    pl.DataFrame(log).write_csv(tmp_path / "log.csv")
    command = ["-m", "rankgauge", "eval", tmp_path / "log.csv", "--label=click", "--score=new"]
    first, second = (python(*command, NUMBA_CACHE_DIR=str(tmp_path / "cache")) for _ in range(2))
    assert first.stderr.count("Compiling") == 1
    assert (second.stderr, second.stdout) == ("", first.stdout)


@pytest.mark.slow
def test_a_changed_helper_in_another_file_is_compiled_again(tmp_path):
    package = tmp_path / "rankgauge"
    shutil.copytree(Path(rg.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    start = "from rankgauge.kernels.jit import kernel\n"
    (package / "kernels/caller.py").write_text(
        f"{start}from rankgauge.kernels.helper import inner\n@kernel\ndef outer(): return inner()"
    )
    script = "from rankgauge.kernels.caller import outer as f; print(f(), len(f.stats.cache_hits))"

    def result_and_hits(result, before=""):
        (package / "kernels/helper.py").write_text(f"{start}@kernel\ndef inner(): return {result}")
        done = python("-B", "-c", before + script, PYTHONPATH=str(tmp_path), NUMBA_CACHE_DIR="")
        return tuple(map(int, done.stdout.split()))

    assert [result_and_hits(result) for result in (1, 1, 2, 2)] == [(1, 0), (1, 1), (2, 0), (2, 1)]
    if sys.platform == "linux":  # there is room for the cache's index, but not for the code
        full_disk = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (2048, 2048)); "
        assert [result_and_hits(3, full_disk), result_and_hits(3)] == [(3, 0), (3, 0)]


def test_spilling_needs_nothing_that_windows_lacks(log, monkeypatch):
    for name in ("pread", "preadv", "pwrite", "pwritev", "readv", "writev", "sched_getaffinity"):
        monkeypatch.delattr(os, name, raising=False)
    report = rg.evaluate(log, label="click", score="new", group="user", memory_limit=1)
    assert report.value("gauc") == pytest.approx(rg.gauc(log["click"], log["new"], log["user"]))


def test_threads_read_the_same_spill_files_at_once(tmp_path):
    files = SpillFiles(str(tmp_path))
    with ThreadPoolExecutor(4) as pool, closing(files):
        addresses = list(pool.map(lambda at: files.put({"x": np.full(9_000, at)}), range(500)))
        found = pool.map(lambda address: set(files.get([address])["x"]), addresses)
        assert list(found) == [{at} for at in range(500)]


@pytest.mark.slow
def test_works_where_no_cache_can_be_written():
    # Numba tries each folder by making a temporary file there. File modes would not stop root.
    script = """
import tempfile
def refuse(*_, **__): raise PermissionError
tempfile.TemporaryFile = refuse
import rankgauge as rg
from rankgauge.kernels import pairs
print(rg.gauc([0, 1], [1.0, 2.0], [7, 7]), pairs._compare.stats.cache_path)
"""
    assert python("-c", script).stdout == "1.0 None\n"
