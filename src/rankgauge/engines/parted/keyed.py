"""Rows that are dealt by key, with those of keys that are too large for one part set apart."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rankgauge.engines.parted.chunks import (
    Chunk,
    by_hash,
    concatenate,
    length,
    numbered,
    only,
    take,
)
from rankgauge.engines.parted.datasets import Dataset, Dealt, parts_for, sample_size
from rankgauge.engines.parted.layout import GIANT

_GIANTS_PER_PART = 4  # a key is a giant if a part could not hold this many like it


def set_giants_apart(
    dealt: Dealt, keys: Sequence[str], summarise: Callable[[Chunk], Any]
) -> tuple[Dataset, Dealt, Any]:
    """Parts of whole keys; the giants' rows, with the column `GIANT`; and the summary of those."""
    large = dealt.only(at for at, size in dealt.sizes.items() if size > dealt.backend.part_rows)
    whole = dealt.only(dealt.sizes.keys() - large.sizes.keys()).parts()
    if not large.sizes:
        return whole, large, None
    count = parts_for(dealt.backend, large.rows)
    work = partial(_part_giants, keys, summarise, _giants_in(large, keys), count)
    again, summary = large.pieces().deal(work)
    return whole + again.only(range(count)).parts(), again.only([count]), summary


def _giants_in(large: Dealt, keys: Sequence[str]) -> Chunk:
    """Judged by a sample. Any choice of keys gives the same values."""
    size = _GIANTS_PER_PART * sample_size(large.backend, large.rows)
    sample = large.pieces().map(partial(only, names=keys)).sample(size)
    codes, firsts = numbered(sample, keys)
    rows = np.bincount(codes) * (large.rows / len(codes))
    return take(sample, firsts[_GIANTS_PER_PART * rows > large.backend.part_rows])


def _part_giants(
    keys: Sequence[str], summarise: Callable[[Chunk], Any], giants: Chunk, count: int, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    """The giants' rows go to destination `count`, and the others are dealt anew."""
    known = length(giants)
    codes, firsts = numbered(concatenate([giants, only(chunk, keys)]), keys)
    giant_of = np.full(len(firsts), -1, np.int32)
    giant_of[codes[:known]] = np.arange(known)
    which = giant_of[codes[known:]]
    fragments = take(chunk | {GIANT: which}, np.flatnonzero(which >= 0))
    others = take(chunk, np.flatnonzero(which < 0))
    dealt = by_hash(others, keys, count, salt=1) if length(others) else {}
    return dealt | {count: fragments}, summarise(fragments) if length(fragments) else None
