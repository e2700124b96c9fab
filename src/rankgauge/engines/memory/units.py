"""Add up the terms of rows or groups for each independent unit."""

from collections.abc import Callable, Sequence

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.rows import Rows
from rankgauge.kernels.distinct import factorize
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.units import add_by_unit, write_influences
from rankgauge.metrics.sums import Block, Influence, Outcome, Terms
from rankgauge.runtime.threads import blocks, in_threads
from rankgauge.stats.uncertainty import effective_units, influence_of, tilt_of

_BLOCK_ROWS = 1 << 15  # a few float64 temporaries of this length fit the cache

type TermsOfRows = tuple[Callable[[Block], Terms], Block]
"""A function that gives the terms of some rows, and all rows."""


def first_split_group(rows: Rows) -> int | None:
    """The first row whose cluster is not that of its group's first row."""
    assert rows.keys is not None
    assert rows.clusters is not None
    codes, firsts = factorize(rows.keys)
    differing = rows.clusters[firsts].take(codes) != rows.clusters
    return int(differing.argmax()) if differing.any() else None


class Units:
    """The unit of each row, or of each group. Without cluster keys, each is its own."""

    def __init__(self, length: int, clusters: Array | None) -> None:
        self._length, self._codes, self._keys = length, None, None
        if clusters is not None:
            self._codes, firsts = factorize(clusters)
            self._keys = clusters[firsts]

    def of_groups(self, terms: Terms, value: float) -> Influence:
        if self._codes is None:
            return influence_of(terms, value)
        return self._of_clusters(lambda span: Terms(terms.a[span], terms.b[span]), value)

    def of_rows(self, jobs: Sequence[tuple[TermsOfRows, Outcome]]) -> None:
        """Give each outcome its influence. The rows' terms exist one block at a time."""

        def work(job: tuple[TermsOfRows, Outcome]) -> None:
            (terms, rows), outcome = job
            gather = self._of_single_rows if self._codes is None else self._of_clusters
            outcome.influence = gather(lambda span: terms(rows[span]), outcome.value)

        in_threads(work, jobs)

    def _of_clusters(self, terms_of: Callable[[slice], Terms], value: float) -> Influence:
        assert self._codes is not None
        assert self._keys is not None
        totals = np.zeros((len(self._keys), 2))
        for span in blocks(self._length, _BLOCK_ROWS):  # in order, so that each run sums alike
            terms = terms_of(span)
            add_by_unit(self._codes[span], read_only(terms.a), read_only(terms.b), totals)
        return influence_of(Terms(*totals.T.copy()), value, self._keys)

    def _of_single_rows(self, terms_of: Callable[[slice], Terms], value: float) -> Influence:
        u = np.empty(self._length)

        def work(span: slice) -> tuple[float, ...]:
            terms = terms_of(span)
            assert terms.weight is not None
            a, b = read_only(terms.a), read_only(terms.b)
            return write_influences(a, b, value, terms.weight, terms.weight, u[span])

        powers = np.sum(in_threads(work, blocks(self._length, _BLOCK_ROWS)), axis=0)
        return Influence(u, effective_units(powers), tilt_of(powers))
