"""Lists that are too long for one partition, cut into rising ranges of one column.

A range has a place. An even place is the rows between two edges, which meet in one partition. An
odd place is the rows that equal a frequent value; there may be any number, and they stay in pieces.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk, concatenate, cut, merged
from rankgauge.dataflow.datasets import Dataset, Shuffled, partitions_for

LIST, SCORE = "list", "score"

type RangeWork = Callable[[int, int, Chunk], tuple[Chunk | None, Any]]
"""A function from a list, a place and their rows to the rows to keep and a summary."""


def is_tie(place: Any) -> Any:
    """Whether a place, or each of an array of them, holds the rows of one frequent value."""
    return place % 2 == 1


@dataclass(frozen=True)
class Edges:
    values: Array
    frequent: Array

    @classmethod
    def of(cls, sample: Array, partitions: int) -> "Edges":
        sample = np.sort(sample)
        values = np.unique(sample[np.arange(1, partitions) * len(sample) // partitions])
        repeats = sample.searchsorted(values, "right") - sample.searchsorted(values)
        return cls(values, 4 * partitions * (repeats - 1) >= len(sample))

    def places(self, column: Array) -> Array:
        if not len(self.values):
            return np.zeros(len(column), np.uint16)
        below = self.values.searchsorted(column)
        places = (2 * below).astype(np.uint16)
        if self.frequent.any():
            at = below.clip(max=len(self.values) - 1)
            places += self.frequent[at] & (self.values[at] == column)
        return places


def _lists_of(
    edges: Edges, column: str, whole: bool, chunk: Chunk
) -> Iterator[tuple[int, int, Chunk]]:
    places = edges.places(chunk[column][:1] if whole else chunk[column])
    for place, rows in cut(chunk, places).items():
        for list_, of_list in cut(rows, rows[LIST]).items():
            yield list_, place, of_list


def _each(
    lists: Callable[[Chunk], Iterator[tuple[int, int, Chunk]]], work: RangeWork, chunk: Chunk
) -> tuple[dict[int, Chunk], Any]:
    done = {(list_, place): work(list_, place, rows) for list_, place, rows in lists(chunk)}
    kept = [rows for rows, _ in done.values() if rows]
    return {0: concatenate(kept)} if kept else {}, {key: found for key, (_, found) in done.items()}


class Ranges:
    def __init__(self, rows: Dataset, count: int, column: str, sample: Array) -> None:
        edges = Edges.of(sample, partitions_for(rows.backend, count))
        self.edges, self._column = edges, column
        self._shuffled, _ = rows.shuffle(lambda own: (cut(own, edges.places(own[column])), None))

    def run(
        self, work: RangeWork, keeps: bool = True
    ) -> tuple[Shuffled, dict[int, dict[int, Any]]]:
        """Runs a pass, whose summaries come by list and rising place.

        Those of a tie must add up.
        """
        kept, found = Shuffled(self._shuffled.backend, [], {}), dict[tuple[int, int], Any]()
        for whole in (True, False):
            shuffled = self._shuffled.only(at for at in self._shuffled.sizes if is_tie(at) != whole)
            each = partial(_each, partial(_lists_of, self.edges, self._column, whole), work)
            rows = shuffled.partitions() if whole else shuffled.pieces()
            more, summaries = rows.shuffle(each, keeps)
            kept, found = kept + more, merged(found, summaries)
        by_list: dict[int, dict[int, Any]] = {}
        for list_, place in sorted(found):
            by_list.setdefault(list_, {})[place] = found[list_, place]
        return kept, by_list

    def fold(self, summarise: Callable[[int, int, Chunk], Any]) -> dict[int, dict[int, Any]]:
        return self.run(lambda *rows: (None, summarise(*rows)), keeps=False)[1]
