"""GAUC through each container, file format and command."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import torch
from pyarrow import orc

import rankgauge as rg
import rankgauge.torch
from benchmarks import peers
from benchmarks.measure import best_seconds, check_equal

_CONTAINERS = {
    "NumPy": lambda column: column,
    "pandas": pd.Series,
    "Polars": pl.Series,
    "Arrow": pa.array,
    "torch": torch.from_numpy,
}
_FILES = {
    "Parquet": (pl.DataFrame.write_parquet, pl.scan_parquet),
    "Arrow": (pl.DataFrame.write_ipc, pl.scan_ipc),
    "ORC": (
        lambda table, path: orc.write_table(table.to_arrow(), path),
        lambda path: pl.DataFrame(orc.read_table(path)).lazy(),
    ),
    "CSV": (pl.DataFrame.write_csv, pl.scan_csv),
    "JSON Lines": (pl.DataFrame.write_ndjson, pl.scan_ndjson),
}


def _evaluate(source):
    options = {"label": "y", "score": "s", "group": "g", "metrics": "gauc"}
    return rg.evaluate(source, **options).value("gauc")


def _streaming(y, s, g):
    metric = rankgauge.torch.GroupedAUC(weighting="impressions")
    metric.update(s, y, g)
    return metric.compute().item()


def _script(load):
    """The Polars queries, from the same source."""

    def run(query, engine):
        return query(load(), ["g"]).collect(engine=engine).item()

    return [
        partial(run, query, engine)
        for query in (peers.rank_over, peers.rank_in_group_by)
        for engine in ("in-memory", "streaming")
    ]


def _requests(table):
    return table.group_by("g").agg("y", "s")


def _ways(columns, folder):
    """By name: our call, and the peers'."""
    table = pl.DataFrame({name: columns[name] for name in "ysg"})
    in_memory = _script(table.lazy)
    for name, convert in _CONTAINERS.items():
        yield f"`gauc`, {name}", partial(rg.gauc, *(convert(columns[c]) for c in "ysg")), in_memory
    tensors = (torch.from_numpy(columns[name]) for name in "ysg")
    yield "`GroupedAUC`", partial(_streaming, *tensors), in_memory
    yield "`evaluate`, pandas", partial(_evaluate, table.to_pandas()), in_memory
    yield "`evaluate`, Polars", partial(_evaluate, table), in_memory
    lists = _requests(table)
    exploded = _script(lambda: lists.lazy().explode("y", "s"))
    yield "`evaluate`, lists", partial(_evaluate, lists), exploded
    for name, (write, scan) in _FILES.items():
        write(table, path := str(Path(folder, name)))
        yield f"`evaluate`, {name} file", partial(_evaluate, path), _script(partial(scan, path))


def _commands(columns, folder):
    table = pl.DataFrame({name: columns[name] for name in "ysg"})
    row, path = pl.int_range(pl.len()), Path(folder, "log.parquet")
    table.with_columns(item=row % 7, position=row % 5).write_parquet(path)
    estimate = ["--position=position", "--query=g", "--item=item", "--min-clicks=1"]
    for words in (["eval", "--score=s", "--group=g"], ["propensity", *estimate]):
        command = [sys.executable, "-m", "rankgauge", *words, path, "--label=y"]
        yield words[0], partial(subprocess.run, command, check=True, capture_output=True)


def run(columns_by_size):
    cells = {}
    for columns in columns_by_size.values():
        peer_times = {}
        with tempfile.TemporaryDirectory() as folder:
            for name, call, scripts in _ways(columns, folder):
                value, ours = best_seconds(call)
                if tuple(scripts) not in peer_times:
                    peer_times[tuple(scripts)] = [best_seconds(s, enough=0.3) for s in scripts]
                other, theirs = min(peer_times[tuple(scripts)], key=lambda found: found[1])
                check_equal(name, value, {"Polars": other}, 1e-6)
                cells.setdefault(name, []).append(f"{1000 * ours:.3g} ms, {theirs / ours:.2g}x")
            for name, call in _commands(columns, folder):
                cells.setdefault(f"`rankgauge {name}`", []).append(f"{best_seconds(call)[1]:.1f} s")
    print("\n| way in | 1,000 rows | 1M rows | 10M rows |\n|---|--:|--:|--:|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |".replace("e+03 ms", " s"))
