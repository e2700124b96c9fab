"""Time and peak memory of one call."""

import ctypes
import gc
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

_FEWEST_RUNS = 3
_SECONDS_PER_CALL = 1.5
_HOPELESS_RATIO = 1.4


@dataclass
class Row:
    """One line of the table."""

    case: str
    ours: float
    peer: str
    theirs: float
    target: float | None
    our_memory: float | None = None
    peer_memory: float | None = None
    """Peak bytes beyond what the process held before, over the input's bytes."""


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def typical_seconds(call):
    """The median of several warm runs."""
    times = []
    while len(times) < _FEWEST_RUNS or sum(times) < _SECONDS_PER_CALL:
        times.append(seconds(call))
    return statistics.median(times)


def best_seconds(call, enough=None):
    """The call's result, and the least time of up to five runs.

    Runs stop after `enough` seconds. Without that, there are two or more.
    """
    start = time.perf_counter()
    result, times = call(), []
    times.append(time.perf_counter() - start)
    while len(times) < 5 and (sum(times) < enough if enough else sum(times[1:]) < 0.3):
        times.append(seconds(call))
    return result, min(times)


def fastest(calls):
    """The name and time of the quickest call. Each has been run before."""
    trial = {name: seconds(call) for name, call in calls.items()}
    close = [name for name in calls if trial[name] < _HOPELESS_RATIO * min(trial.values())]
    return min(((name, typical_seconds(calls[name])) for name in close), key=lambda pair: pair[1])


def with_peak_bytes(call):
    """The call's result, and how far it raised the resident memory. Linux only."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = _status_bytes("VmRSS")
    result = call()
    return result, _status_bytes("VmHWM") - before


def _status_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def check_equal(case, ours, theirs, tolerance=1e-9):
    for name, value in theirs.items():
        if not abs(value - ours) <= tolerance:
            raise SystemExit(f"{case}: rankgauge gives {ours!r}, but {name} gives {value!r}")
