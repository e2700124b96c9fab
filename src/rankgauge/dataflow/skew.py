"""Rows that are shuffled by key, with those of keys that are too large for one part set apart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rankgauge.dataflow.chunks import (
    Chunk,
    by_hash,
    concatenate,
    length,
    numbered,
    only,
    take,
)
from rankgauge.dataflow.datasets import Dataset, Shuffled, partitions_for, sample_size

SKEWED = "\0giant"
"""For the rows of groups that are too large for one part: which of them."""
_GIANTS_PER_PART = 4  # a key is a giant if a part could not hold this many like it


def split_off_skewed(
    shuffled: Shuffled, keys: Sequence[str], summarise: Callable[[Chunk], Any]
) -> tuple[Dataset, Shuffled, Any]:
    """Parts of whole keys; the giants' rows, with the column `SKEWED`; and the summary of those."""
    large = shuffled.only(
        at for at, size in shuffled.sizes.items() if size > shuffled.backend.partition_rows
    )
    whole = shuffled.only(shuffled.sizes.keys() - large.sizes.keys()).parts()
    if not large.sizes:
        return whole, large, None
    count = partitions_for(shuffled.backend, large.rows)
    work = partial(_part_giants, keys, summarise, _giants_in(large, keys), count)
    again, summary = large.pieces().shuffle(work)
    return whole + again.only(range(count)).parts(), again.only([count]), summary


def _giants_in(large: Shuffled, keys: Sequence[str]) -> Chunk:
    """Judged by a sample. Any choice of keys gives the same values."""
    size = _GIANTS_PER_PART * sample_size(large.backend, large.rows)
    sample = large.pieces().map(partial(only, names=keys)).sample(size)
    codes, firsts = numbered(sample, keys)
    rows = np.bincount(codes) * (large.rows / len(codes))
    return take(sample, firsts[_GIANTS_PER_PART * rows > large.backend.partition_rows])


def _part_giants(
    keys: Sequence[str], summarise: Callable[[Chunk], Any], giants: Chunk, count: int, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    """The giants' rows go to destination `count`, and the others are shuffled anew."""
    known = length(giants)
    codes, firsts = numbered(concatenate([giants, only(chunk, keys)]), keys)
    giant_of = np.full(len(firsts), -1, np.int32)
    giant_of[codes[:known]] = np.arange(known)
    which = giant_of[codes[known:]]
    fragments = take(chunk | {SKEWED: which}, np.flatnonzero(which >= 0))
    others = take(chunk, np.flatnonzero(which < 0))
    shuffled = by_hash(others, keys, count, salt=1) if length(others) else {}
    return shuffled | {count: fragments}, summarise(fragments) if length(fragments) else None
