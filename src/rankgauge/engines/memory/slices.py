"""Compute the metrics for each slice of the rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.engines.memory.units import first_split_group
from rankgauge.kernels import buckets
from rankgauge.kernels.jit import read_only
from rankgauge.runtime.threads import in_threads, thread_count


def cuts_groups(rows: Rows, codes: Array) -> bool:
    """Whether some group has rows in several slices."""
    return first_split_group(replace(rows, clusters=codes)) is not None


def over_slices[Result](
    rows: Rows, codes: Array, count: int, work: Callable[[Rows], Result]
) -> list[Result | None]:
    """The result of `work` on the rows of each code; None for a code without rows."""
    layout, arrays = buckets.by_code(codes, count), rows.arrays()
    columns = [array for array in arrays if array.ndim == 1]
    moved = dict(zip(map(id, columns), layout.scatter(columns), strict=True))
    if len(columns) < len(arrays):
        order = layout.scatter([np.arange(len(rows))])[0]
        moved |= {id(array): array[order] for array in arrays if array.ndim > 1}

    def one_slice(span: slice) -> Result | None:
        if span.start == span.stop:
            return None
        return work(rows.with_arrays(lambda array: read_only(moved[id(array)][span])))

    # A slice with a large share of the rows needs all cores; the others take one each.
    spans = layout.spans()[:count]
    large = len(rows) / (2 * thread_count())
    small = [at for at, span in enumerate(spans) if span.stop - span.start <= large]
    done = dict(zip(small, in_threads(lambda at: one_slice(spans[at]), small), strict=True))
    return [done[at] if at in done else one_slice(span) for at, span in enumerate(spans)]
