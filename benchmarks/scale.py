"""Logs larger than memory, and Spark. `make scale` prints the tables of docs/scale.md.

`CASES` picks some of the runs: disk, billion, wide, spark.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import polars as pl

import rankgauge as rg
from benchmarks import peers
from benchmarks.cases import M
from benchmarks.measure import check_equal, seconds

_FILE_ROWS = 10 * M
_LIMIT = "2GB"
_WRITERS = {
    "Parquet": pl.DataFrame.write_parquet,
    "Arrow": pl.DataFrame.write_ipc,
    "CSV": pl.DataFrame.write_csv,
    "JSON Lines": pl.DataFrame.write_ndjson,
}

_SPARK_GAUC = """
WITH ranked AS (
    SELECT g, y, rank() OVER w AS lowest, count(*) OVER w AS highest
    FROM log WINDOW w AS (PARTITION BY g ORDER BY {score})
), groups AS (
    SELECT double(count(*)) AS n, double(sum(y)) AS p, sum((lowest + highest) * y) / 2 AS ranks
    FROM ranked GROUP BY g
)
SELECT sum((ranks - p * (p + 1) / 2) / (p * (n - p)) * n) / sum(n) FROM groups WHERE p > 0 AND p < n
"""
# Equal scores are added up first, in parallel, since the window then runs in one task.
_SPARK_AUC = """
WITH ties AS (SELECT {score} AS score, sum(y) AS p, count(*) - sum(y) AS q FROM log GROUP BY 1),
ranked AS (SELECT *, sum(q) OVER (ORDER BY score ROWS UNBOUNDED PRECEDING) AS up_to FROM ties)
SELECT sum(p * (up_to - q / 2)) / (double(sum(p)) * sum(q)) FROM ranked
"""


@contextmanager
def _log(rows):
    """A folder of Parquet files, with 100 rows for each user, in random order."""
    random = np.random.default_rng(1)
    ids = random.integers(2**63, size=rows // 100)
    with tempfile.TemporaryDirectory() as folder:
        for at in range(rows // _FILE_ROWS):
            score, noise, luck = random.random((3, _FILE_ROWS), np.float32)
            columns = {"y": (luck < 0.3 * score).astype(np.int8), "s": score, "base": score * noise}
            columns["g"] = ids[random.integers(len(ids), size=_FILE_ROWS)]
            pl.DataFrame(columns).write_parquet(Path(folder, f"{at:03}.parquet"))
        os.sync()  # or the first run would share the machine with the writing
        yield folder


def _process(*arguments):
    """Its output, seconds and peak resident bytes."""
    # The peak of a child starts from that of its parent, so a small process stands between.
    between = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start, command = (
        time.perf_counter(),
        [sys.executable, "-c", between, sys.executable, *arguments],
    )
    *lines, peak = subprocess.run(
        command, stdout=subprocess.PIPE, check=True, text=True
    ).stdout.splitlines()
    return "\n".join(lines), time.perf_counter() - start, 1024 * int(peak)


def _ours(folder, rows, runs, *flags):
    command = ["-m", "rankgauge", "eval", folder, "--label=y", "--score=s", "--group=g", *flags]
    command += ["-m", "gauc", "--format=json", f"--memory-limit={_LIMIT}"]
    out = _timed(f"{rows // M:,}M rows, {' '.join(flags) or 'default report'}", rows, runs, command)
    return json.loads(out)["results"][0]["value"]


def _timed(case, rows, runs, command):
    """Prints the median time and the highest peak, and gives the output."""
    outputs, times, peaks = zip(*(_process(*command) for _ in range(runs)), strict=True)
    taken = np.median(times)
    cells = f"{taken:.1f} s | {max(times):.1f} s | {1e9 * taken / rows:.0f} ns"
    print(f"| {case} | {cells} | {max(peaks) / 1e9:.2f} GB |", flush=True)
    return outputs[0]


def run_disk():
    print("| case | time | slowest | for each row | peak memory |\n|---|--:|--:|--:|--:|")
    for rows in (30 * M, 300 * M):
        with _log(rows) as folder:
            value = _ours(folder, rows, 3)
            _ours(folder, rows, 3, "--no-intervals", "--no-diagnosis")
            if rows == 300 * M:
                command = ["-m", "benchmarks.scale", "duckdb", folder]
                out = _timed("300M rows, DuckDB window", rows, 3, command)
                check_equal("300M rows", value, {"DuckDB": float(out)})


def run_billion():
    with _log(1000 * M) as folder:
        _ours(folder, 1000 * M, 1)


def run_wide():
    """Rows that are wide for their long ids, or for their many models."""
    print("| case | time | slowest | for each row | peak memory |\n|---|--:|--:|--:|--:|")
    random = np.random.default_rng(1)

    def run(case, log, write, limit, scores):
        with tempfile.TemporaryDirectory() as folder:
            write(log, Path(folder, "log"))
            command = ["-m", "rankgauge", "eval", folder, "--label=y", "--group=g", "--format=json"]
            command += [f"--memory-limit={limit}", *(f"--score={name}" for name in scores)]
            _timed(f"{case}, limit {limit}", len(log), 1, command)

    def log_of(rows, models, group_rows):
        scores = {f"m{at}": random.random(rows, np.float32) for at in range(models)}
        users = random.integers(rows // group_rows, size=rows)
        return pl.DataFrame(
            {"y": random.integers(2, size=rows, dtype=np.int8), "g": users} | scores
        )

    log = log_of(1_500_000, 1, 10).with_columns(pl.col("g").cast(pl.String).str.pad_start(500, "u"))
    for name, write in _WRITERS.items():
        run(f"1.5M rows with ids of 500 characters, {name}", log, write, "1GB", ["m0"])
    for models in (8, 32):
        log = log_of(500_000, models, 50)
        run(f"500,000 rows of {models} models", log, _WRITERS["Parquet"], "450MB", log.columns[2:])


def _duckdb(folder):
    import duckdb

    with tempfile.TemporaryDirectory() as spill:
        connection = duckdb.connect(config={"memory_limit": _LIMIT, "temp_directory": spill})
        connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
        connection.read_parquet(f"{folder}/*.parquet").create_view("log")
        print(connection.execute(peers.WINDOW_SQL.format(keys="g")).fetchone()[0])


def run_spark():
    from pyspark.sql import SparkSession

    os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    options = {
        "driver.memory": "4g",
        "sql.shuffle.partitions": 16,
        "ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local[2]")
    spark = builder.config(
        map={f"spark.{key}": value for key, value in options.items()}
    ).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")

    def shuffled_bytes():
        context = spark.sparkContext
        with urlopen(
            f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/stages"
        ) as page:
            return sum(stage["shuffleWriteBytes"] for stage in json.load(page))

    def measured(call):
        before, values = shuffled_bytes(), []
        taken = seconds(lambda: values.append(call()))
        return values[0], taken, (shuffled_bytes() - before) / rows

    def ours(log, scores, metrics, **options):
        report = rg.evaluate(
            log, label="y", score=scores, group="g", metrics=metrics, diagnosis=False, **options
        )
        return report.to_polars()["value"].sum()

    def theirs(log, scores, metrics):
        log.createOrReplaceTempView("log")
        queries = [{"auc": _SPARK_AUC, "gauc": _SPARK_GAUC}[metric] for metric in metrics]
        return sum(spark.sql(sql.format(score=s)).first()[0] for sql in queries for s in scores)

    print("| case | rankgauge | window SQL | ratio | shuffled bytes for each row, ours / its |")
    print("|---|--:|--:|--:|--:|")
    rows, both = 30 * M, (["base", "s"], ["auc", "gauc"])
    with _log(rows) as folder:
        log = spark.read.parquet(folder)
        some = spark.read.parquet(f"{folder}/000.parquet").sample(0.3, seed=0)
        ours(some, *both, memory_limit="200MB"), theirs(some, *both)  # warms up both
        for name, asked in {"GAUC": (["s"], ["gauc"]), "AUC and GAUC of two models": both}.items():
            value, own, own_bytes = measured(partial(ours, log, *asked, intervals=False))
            other, taken, other_bytes = measured(partial(theirs, log, *asked))
            check_equal(name, value, {"Spark SQL": other})
            times = f"{own:.1f} s | {taken:.1f} s | {taken / own:.1f}x"
            print(f"| {name} | {times} | {own_bytes:.0f} / {other_bytes:.0f} |", flush=True)
        _, own, own_bytes = measured(partial(ours, log, *both))
        print(f"| the same with intervals | {own:.1f} s | | | {own_bytes:.0f} |")
    print(f"The largest Python worker peaked at {_worker_peak_bytes() / 1e6:.0f} MB.")


def _worker_peak_bytes():
    import psutil

    workers = [p for p in psutil.Process().children(recursive=True) if "python" in p.name()]
    peaks = (
        Path(f"/proc/{worker.pid}/status").read_text().split("VmHWM:")[1] for worker in workers
    )
    return 1024 * max(int(peak.split()[0]) for peak in peaks)


def main(words):
    runs = {"disk": run_disk, "billion": run_billion, "wide": run_wide, "spark": run_spark}
    for name in words or ("disk", "spark"):
        runs[name]()


if __name__ == "__main__":
    _duckdb(sys.argv[2]) if sys.argv[1:2] == ["duckdb"] else main(sys.argv[1:])
