"""Exact quantiles of more values than fit in one partition."""

from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk, length
from rankgauge.dataflow.datasets import Shuffled, sample_size
from rankgauge.dataflow.ranges import LIST, SCORE, Ranges, is_tie


def quantiles_of(values: Shuffled, shares: Array) -> Array:
    """NumPy's linear quantiles of the rows' one column. They are empty if there are no rows."""
    if not (count := values.rows):
        return np.empty(0)
    rows, size = values.pieces().map(_as_one_list), sample_size(values.backend, count)
    ranges = Ranges(rows, count, SCORE, rows.sample(size)[SCORE])
    sizes = ranges.fold(lambda _, __, chunk: length(chunk))[0]
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    positions = (count - 1) * shares
    lower = positions.astype(np.int64)
    upper = np.minimum(lower + 1, count - 1)
    found: dict[int, float] = {}
    ranks = np.union1d(lower, upper)
    for place, picked in ranges.fold(partial(_pick, starts, ranks))[0].items():
        own = ranks[(starts[place] <= ranks) & (ranks < starts[place] + sizes[place])].tolist()
        found |= picked or dict.fromkeys(own, is_tie(place) and ranges.edges.values[place // 2])
    ends = zip(lower.tolist(), upper.tolist(), positions - lower, strict=True)
    return np.array(
        [np.quantile([found[low], found[high]], between) for low, high, between in ends]
    )


def _as_one_list(chunk: Chunk) -> Chunk:
    (values,) = chunk.values()
    return {SCORE: values, LIST: np.zeros(len(values), np.uint8)}


def _pick(
    starts: dict[int, int], ranks: Array, _: int, place: int, chunk: Chunk
) -> dict[int, float]:
    own = ranks[(starts[place] <= ranks) & (ranks < starts[place] + length(chunk))]
    if is_tie(place) or not len(own):
        return {}
    return dict(zip(own.tolist(), np.sort(chunk[SCORE])[own - starts[place]].tolist(), strict=True))
