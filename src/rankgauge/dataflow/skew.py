"""Set apart the rows of skewed keys, which are too many for one partition."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rankgauge.dataflow.chunks import Chunk, by_hash, concatenate, length, numbered, only, take
from rankgauge.dataflow.datasets import Dataset, Shuffled, partitions_for, sample_size

SKEWED = "\0skewed"
"""The column that numbers the skewed keys."""
_KEYS_PER_PARTITION = 4  # a key is skewed if a partition could not hold this many like it


def split_off_skewed(
    shuffled: Shuffled, keys: Sequence[str], summarise: Callable[[Chunk], Any]
) -> tuple[Dataset, Shuffled, Any]:
    """Partitions of whole keys, the skewed keys' rows with `SKEWED`, and those rows' summary."""
    large = shuffled.only(
        at for at, size in shuffled.sizes.items() if size > shuffled.backend.partition_rows
    )
    whole = shuffled.only(shuffled.sizes.keys() - large.sizes.keys()).partitions()
    if not large.sizes:
        return whole, large, None
    count = partitions_for(shuffled.backend, large.rows)
    work = partial(_split, keys, summarise, _skewed_keys(large, keys), count)
    again, summary = large.pieces().shuffle(work)
    return whole + again.only(range(count)).partitions(), again.only([count]), summary


def _skewed_keys(large: Shuffled, keys: Sequence[str]) -> Chunk:
    """The keys that a sample shows to be skewed. Any choice of keys gives the same values."""
    size = _KEYS_PER_PARTITION * sample_size(large.backend, large.rows)
    sample = large.pieces().map(partial(only, names=keys)).sample(size)
    codes, firsts = numbered(sample, keys)
    rows = np.bincount(codes) * (large.rows / len(codes))
    return take(sample, firsts[_KEYS_PER_PARTITION * rows > large.backend.partition_rows])


def _split(
    keys: Sequence[str], summarise: Callable[[Chunk], Any], skewed: Chunk, count: int, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    """Sends the skewed keys' rows to destination `count`, and shuffles the others anew."""
    known = length(skewed)
    codes, firsts = numbered(concatenate([skewed, only(chunk, keys)]), keys)
    skewed_of = np.full(len(firsts), -1, np.int32)
    skewed_of[codes[:known]] = np.arange(known)
    which = skewed_of[codes[known:]]
    fragments = take(chunk | {SKEWED: which}, np.flatnonzero(which >= 0))
    others = take(chunk, np.flatnonzero(which < 0))
    shuffled = by_hash(others, keys, count, salt=1) if length(others) else {}
    return shuffled | {count: fragments}, summarise(fragments) if length(fragments) else None
