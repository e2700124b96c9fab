"""Cut rows in memory into partitions of whole groups, each small enough for the cache."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.kernels import buckets, cells
from rankgauge.kernels.distinct import Numbering
from rankgauge.kernels.jit import read_only
from rankgauge.runtime.threads import over_blocks, thread_count

_PROBED_ROWS, _FEW_GROUPS = 2048, 128
# Small partitions share out evenly among threads; large ones spend less time in Python.
_FEWEST_PARTITIONS = 8
_MOST_HASHED_ROWS = 320_000
_MOST_CONTIGUOUS_ROWS = 1 << 20
# On one thread, moving rows into fewer buckets costs more than the cache gives back.
_FEWEST_BUCKETS = 4


@dataclass(slots=True)
class Partition:
    """Whole groups, laid out as in `kernels.cells`."""

    bounds: Array
    columns: list[Array]
    example_rows: Array | None
    """One row of each group, as a position in the whole input, if that was asked for."""


def cut_by_group(
    rows: Rows, columns: list[Array], track_rows: bool
) -> list[Callable[[], Partition]]:
    """A builder for each partition, so that it is built in the thread that uses it."""
    keys, labels = rows.keys, rows.positive
    if keys is not None and len(keys) <= buckets.BUCKET_ROWS:
        return _uncut(keys, labels, columns)
    if keys is None:
        lists = np.arange(0, len(labels) + 1, rows.list_length, dtype=np.uint32)
        return _cut_between_runs(lists, labels, columns)
    if (starts := _contiguous_starts(keys)) is not None:
        return _cut_between_runs(starts, labels, columns)
    if len(keys) <= _FEWEST_BUCKETS * buckets.BUCKET_ROWS and thread_count() == 1:
        return _uncut(keys, labels, columns)
    step = len(keys) // _PROBED_ROWS + 1
    known, firsts = np.unique(keys[::step], return_index=True)
    if len(known) <= _FEW_GROUPS and (layout := buckets.by_few_keys(keys, known, labels)):
        return _cut_by_bucket(layout, firsts * step, columns)
    return _cut_by_hash(keys, labels, columns, track_rows)


def _partition_rows(rows: int, most: int) -> int:
    return min(max(rows // _FEWEST_PARTITIONS, buckets.BUCKET_ROWS), most)


def _uncut(keys: Array, labels: Array, columns: list[Array]) -> list[Callable[[], Partition]]:
    codes, first_rows = Numbering()(keys)
    whole = Partition(*cells.from_codes(codes, len(first_rows), labels, columns), first_rows)
    return [lambda: whole]


def _cut_between_runs(
    starts: Array, labels: Array, columns: list[Array]
) -> list[Callable[[], Partition]]:
    def build(runs: Array) -> Partition:
        span = slice(runs[0], runs[-1])
        own_columns = [column[span] for column in columns]
        return Partition(*cells.from_runs(runs - runs[0], labels[span], own_columns), runs[:-1])

    partition_rows = _partition_rows(len(labels), _MOST_CONTIGUOUS_ROWS)
    return [partial(build, runs) for runs in buckets.split_bounds(starts, partition_rows)]


def _cut_by_bucket(
    layout: buckets.Buckets, example_rows: Array, columns: list[Array]
) -> list[Callable[[], Partition]]:
    """Partitions from a layout with a bucket for each group, whose halves are the group's cells."""
    moved, bounds = layout.scatter(columns), layout.bounds[: 2 * len(example_rows) + 1]

    def build(own: Array) -> Partition:
        first = bounds[::2].searchsorted(own[0])
        examples = example_rows[first : first + len(own) // 2]
        return Partition(own - own[0], [column[own[0] : own[-1]] for column in moved], examples)

    partition_rows = _partition_rows(int(bounds[-1]), _MOST_CONTIGUOUS_ROWS)
    return [partial(build, own) for own in buckets.split_bounds(bounds, partition_rows, step=2)]


def _cut_by_hash(
    keys: Array, labels: Array, columns: list[Array], track_rows: bool
) -> list[Callable[[], Partition]]:
    layout = buckets.by_key(keys, labels)
    row_numbers = [np.arange(len(keys), dtype=np.uint32)] if track_rows else []
    moved = [read_only(column) for column in layout.scatter([keys, *columns, *row_numbers])]
    number = Numbering()

    def build(halves: Array) -> Partition:
        own_keys, *own_columns = (column[halves[0] : halves[-1]] for column in moved)
        halves = halves - halves[0]
        codes, firsts = number(own_keys, halves[::2].copy())
        own_labels = np.zeros(len(codes), np.uint8)
        for start, stop in halves[1:].reshape(-1, 2).tolist():
            own_labels[start:stop] = 1
        example_rows = own_columns.pop()[firsts] if track_rows else None
        cell_layout = cells.from_codes(codes, len(firsts), read_only(own_labels), own_columns)
        return Partition(*cell_layout, example_rows)

    batches = layout.batches(_partition_rows(len(keys), _MOST_HASHED_ROWS))
    # A partition with a skewed group starts first, or the other threads would wait for it.
    batches.sort(key=lambda halves: halves[-1] - halves[0], reverse=True)
    return [partial(build, halves) for halves in batches]


def _contiguous_starts(keys: Array) -> Array | None:
    """Where each group starts, and the end; None unless groups are unbroken runs worth using."""

    def runs_in(block: slice) -> tuple[Array, Array] | None:
        first = max(block.start, 1)
        changes = keys[first : block.stop] != keys[first - 1 : block.stop - 1]
        if np.count_nonzero(changes) > len(changes) * 0.6 + 1:
            return None
        starts = np.flatnonzero(changes) + first
        return starts.astype(np.uint32), keys[starts]

    if runs_in(slice(0, min(_PROBED_ROWS, len(keys)))) is None:
        return None
    starts, run_keys = [np.zeros(1, np.uint32)], [keys[:1]]
    for runs in over_blocks(runs_in, len(keys)):
        if runs is None:
            return None
        starts.append(runs[0])
        run_keys.append(runs[1])
    if _has_repeats(np.concatenate(run_keys)):  # a group comes back later
        return None
    return np.concatenate([*starts, np.array([len(keys)], np.uint32)])


def _has_repeats(keys: Array) -> bool:
    if (keys[1:] > keys[:-1]).all():
        return False
    keys.sort()
    return bool((keys[1:] == keys[:-1]).any())
