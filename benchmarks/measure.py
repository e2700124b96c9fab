"""Time and peak memory of one call."""

import ctypes
import gc
import re
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

_FEWEST_RUNS, _MOST_TURNS = 3, 10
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
    return in_turns([call], _SECONDS_PER_CALL)[0]


def in_turns(calls, each, pick=statistics.median, runs=_FEWEST_RUNS):
    """Each call's time. They take turns, so that a slow spell of the machine hits them alike.

    A call runs for about `each` seconds in all, and at least `runs` times.
    """
    times = [[] for _ in calls]
    for turn in range(1, _MOST_TURNS + 1):
        for call, own in zip(calls, times, strict=True):
            while len(own) < min(turn, runs) or sum(own) < each * turn / _MOST_TURNS:
                own.append(seconds(call))
    return list(map(pick, times))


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


def beside_fastest(ours, calls):
    """Our time, and the name and time of the quickest of the calls. Each has been run before."""
    trial = {name: seconds(call) for name, call in calls.items()}
    close = [name for name in calls if trial[name] < _HOPELESS_RATIO * min(trial.values())]
    own, *times = in_turns([ours, *map(calls.get, close)], 2 * _SECONDS_PER_CALL)
    return own, *min(zip(close, times, strict=True), key=lambda pair: pair[1])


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
