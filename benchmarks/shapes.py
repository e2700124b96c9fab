"""Every array function on input that the kernels were not tuned on, and every way in.

`make shapes` prints the tables of docs/benchmarks.md. `CASES` picks functions, or `ways`.
"""

import statistics
import sys
import uuid
import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import polars as pl

from benchmarks import ways_in
from benchmarks.functions import FUNCTIONS
from benchmarks.measure import best_seconds, check_equal, in_turns

SIZES = (1_000, 1_000_000, 10_000_000)
_GROWN_ROWS = 4 * SIZES[-1]  # both are far beyond the cache
SHAPES = {
    "half positive": "y",
    "equal scores": "s",
    "sorted scores": "s",
    "groups of 2": "g",
    "groups of 100,000": "g",
    "int64 labels": "y",
    "float64 labels": "y",
    "categorical ids": "g",
    "UUID ids": "g",
}
"""With the column that each is about."""
_SECONDS_EACH = 0.3
_ROLES = {"watch": "y", "class": "y", "matrix": "s", "codes": "s"}


@cache
def _uuids(count):
    random = np.random.default_rng(0)
    return pl.Series([str(uuid.UUID(bytes=random.bytes(16))) for _ in range(count)])


def columns_of(shape, rows):
    random = np.random.default_rng(5)
    groups = max(rows // {"groups of 2": 2, "groups of 100,000": 100_000}.get(shape, 50), 1)
    appeal, luck = random.random((2, rows), np.float32)
    appeal = np.sort(appeal) if shape == "sorted scores" else appeal
    scores = np.full(rows, 0.5, np.float32) if shape == "equal scores" else 0.01 + 0.98 * appeal
    kind = {"int64 labels": np.int64, "float64 labels": np.float64}.get(shape)
    clicks = luck < appeal * (1 if shape == "half positive" else 0.3)
    user = random.permutation(rows) % groups
    ids = random.integers(2**63, size=groups)[user]
    if "ids" in shape:
        ids = _uuids(groups).cast(pl.Categorical if "cat" in shape else pl.String).gather(user)
    return {
        "y": clicks.astype(kind or np.int8),
        "s": scores,
        "g": ids,
        "p": 0.9 + 0.1 * random.random(rows),
        "watch": (600 * appeal * luck * (clicks if "half" in shape else 1)).astype(kind or "f4"),
        "class": (clicks + (luck < 0.1).astype(np.int8)).astype(kind or np.int8),
        "matrix": np.stack([1 - scores, scores / 2, scores], axis=1),
        "codes": (scores[:, None] * np.array([2**4, 2**12, 2**20])).astype(np.int64) % 256,
    }


def measure(function, shape, columns, only=None):
    """Our seconds, and the fastest peer's name and seconds. `only` names the one to try."""
    value = (ours := function.call(columns))()
    calls = {name: c for name, c in function.peers(columns).items() if only in (None, name)}
    found = {name: best_seconds(call, enough=_SECONDS_EACH) for name, call in calls.items()}
    # The top-K peers break ties as they fall.
    breaks_ties = function.tolerance == 1e-3 and function.sorts and shape == "equal scores"
    if function.tolerance and not breaks_ties:
        values = {name: value for name, (value, _) in found.items()}
        check_equal(function.ours.__name__, value, values, function.tolerance * max(value, 1))
    peer = min(found, key=lambda name: found[name][1])
    if found[peer][1] > _SECONDS_EACH:  # more runs of the peer would take too long
        return best_seconds(ours)[1], peer, found[peer][1]
    own, theirs = in_turns([ours, calls[peer]], min(100 * found[peer][1], _SECONDS_EACH), min)
    return own, peer, min(theirs, found[peer][1])


def _applies(function, shape):
    return SHAPES[shape] in {_ROLES.get(name, name) for name in function.arguments.split()}


def _ratio(number):
    return f"{float(f'{number:.2g}'):g}"


def run(functions):
    found, growths = {}, defaultdict(list)
    for shape in SHAPES:
        for rows in SIZES:
            columns = columns_of(shape, rows)
            for function in (f for f in functions if _applies(f, shape)):
                # On the most rows, only the peer runs that was fastest on a tenth of them.
                only = found[function, shape, SIZES[1]][1] if rows == SIZES[2] else None
                ours, peer, theirs = found[function, shape, rows] = measure(
                    function, shape, columns, only
                )
                line = f"{function.ours.__name__}, {shape}, {rows:,}: {1000 * ours:.3g} ms"
                print(f"{line}, {theirs / ours:.2f}x {peer}", file=sys.stderr, flush=True)
        grown = columns_of(shape, _GROWN_ROWS)
        for function in (f for f in functions if _applies(f, shape)):
            times = in_turns([function.call(columns), function.call(grown)], 0, min, runs=2)
            growths[function].append(times[1] / times[0])
            print(f"{function.ours.__name__}, {shape}: {times}", file=sys.stderr, flush=True)
        del grown
    print("| function | target | 1,000 rows | 1M rows | 10M rows | its worst shape | growth |")
    print("|---|--:|--:|--:|--:|---|--:|")
    for function in functions:
        own = {key[1:]: times for key, times in found.items() if key[0] is function}
        ratios = {key: theirs / ours for key, (ours, _, theirs) in own.items()}
        cells = [[r for key, r in ratios.items() if key[1] == rows] for rows in SIZES]
        ranges = " | ".join(
            f"{_ratio(min(of_size))} to {_ratio(max(of_size))}x" for of_size in cells
        )
        worst = min((key for key in ratios if key[1] > SIZES[0]), key=ratios.get)
        growth = f"{statistics.median(growths[function]):.1f}x, {max(growths[function]):.1f}x"
        target = 3 if function.sorts else 1
        goal = f"{target}x{' (missed)' * (ratios[worst] < target)}"
        print(f"| `{function.ours.__name__}` | {goal} | {ranges} | {worst[0]} | {growth} |")


def main(words):
    warnings.simplefilter("ignore")  # some values are undefined on equal scores
    if functions := [f for f in FUNCTIONS if not words or f.ours.__name__ in words]:
        run(functions)
    if not words or "ways" in words:
        ways_in.run({rows: columns_of("int64 labels", rows) for rows in SIZES})


if __name__ == "__main__":
    main(sys.argv[1:])
