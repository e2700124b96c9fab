"""Run the cases and print their table."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from benchmarks import calls, processes, training
from benchmarks.cases import CASES, M

RUNS = {case.name: partial(calls.run_case, case) for case in CASES} | {
    name: partial(run, name, *arguments)
    for name, run, *arguments in [
        ("scaling, 1M to 10M rows", calls.run_scaling, 10 * M),
        ("scaling, 10M to 100M rows", calls.run_scaling, 100 * M),
        ("training, GroupedAUC epoch", training.run_epoch),
        ("training, DecayAUC update", training.run_decay_update),
        ("training, 10,000th update", training.run_late_call, "update"),
        ("training, 10,000th forward", training.run_late_call, "forward"),
        ("training, LightGBM round", training.run_boosting_round),
        ("command, 100M-row Parquet", processes.run_large_file, 100 * M),
        ("command, 50,000 rows", processes.run_small_file),
        ("command, first run", processes.run_first_time),
    ]
}


GPU_RUNS = {
    name: partial(run, name, *arguments)
    for name, run, *arguments in [
        ("GPU, gauc of 100M rows", training.run_large_on_gpu),
        ("GPU, GroupedAUC epoch", training.run_epoch, "cuda"),
    ]
}


def _time(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def _line(row):
    ratio = row.theirs / row.ours
    target = (
        f"{round(row.target, 2):g}x{' (missed)' if ratio < row.target else ''}"
        if row.target
        else ""
    )
    memory = "" if row.our_memory is None else f"{row.our_memory:.1f}x / {row.peer_memory:.1f}x"
    cells = [
        row.case,
        _time(row.ours),
        row.peer,
        _time(row.theirs),
        f"{ratio:.{1 if ratio > 1 else 2}f}x",
        target,
        memory,
    ]
    return f"| {' | '.join(cells)} |"


def _run(name):
    return (RUNS | GPU_RUNS)[name]()


def main(words):
    chosen = [name for name in RUNS if not words or any(w in name for w in words)]
    chosen += GPU_RUNS if "GPU" in words else []
    if not chosen:
        raise SystemExit(f"No case matches. The cases: {'; '.join(RUNS)}")
    print("| case | rankgauge | fastest peer | its time | ratio | target | memory, ours / its |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for name in chosen:
        # A process for each case, so that one case's leftovers do not slow the next.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(_line(pool.submit(_run, name).result()), flush=True)
