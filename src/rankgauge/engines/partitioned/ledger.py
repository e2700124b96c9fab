"""Intervals from terms that are spread over many chunks: they meet by unit, in two last passes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import (
    Chunk,
    added_up,
    by_hash,
    concatenate,
    cut,
    length,
    numbered,
    only,
    take,
)
from rankgauge.dataflow.datasets import Backend, Shuffled, partitions_for
from rankgauge.kernels.distinct import factorize
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.units import summed_squares, write_influences
from rankgauge.metrics.means import times_power_of_two
from rankgauge.metrics.sums import Influence, Outcome, Pending, Terms
from rankgauge.stats.uncertainty import (
    combination,
    effective_units,
    scale_of,
    spread_from,
    tilt_of,
)

_SUBJECT, _A, _B, _EXPONENT = "subject", "a", "b", "exponent"
_CROWDED = 1.2  # times an even share
_Parts = Sequence[tuple[float, int]]


def as_units(ids: Chunk) -> Chunk:
    """The same columns, under names that `unit_names` finds among others."""
    return {f"unit {at}": column for at, column in enumerate(ids.values())}


def unit_names(chunk: Chunk) -> list[str]:
    return [name for name in chunk if name.startswith("unit ")]


def entries(units: Chunk, subject: int, a: Array, b: Array, exponent: Array | int = 0) -> Chunk:
    """Ledger entries: each of these units adds a * 2^exponent and b * 2^exponent to the subject."""
    own = {_SUBJECT: np.full(len(a), subject, np.int32), _A: a, _B: b.astype(float, copy=False)}
    own[_EXPONENT] = np.full(len(a), exponent if len(a) else 0, np.int32)
    return as_units(units) | own


def entries_of_rows(rows: Chunk, units: Sequence[str], terms: Mapping[int, Terms]) -> Chunk:
    """The ledger's entries from each row's terms, which come by subject."""
    codes, firsts = numbered(rows, units)
    ids = take(only(rows, units), firsts)
    sums = ((at, np.bincount(codes, t.a), np.bincount(codes, t.b)) for at, t in terms.items())
    return concatenate([entries(ids, *of_subject) for of_subject in sums])


@dataclass(frozen=True)
class _Subject:
    value: float
    exponent: int


class Ledger:
    """The terms of values whose units are the same. A subject is one value of one model."""

    def __init__(self, backend: Backend) -> None:
        self._entries = Shuffled(backend, [], {})
        self._reserved = 0
        self._subjects: dict[int, _Subject] = {}
        self._asked: list[tuple[Outcome, Outcome]] = []
        self._parts: list[tuple[_Parts, _Parts | None]] = []

    def reserve(self, count: int) -> int:
        """The first of so many new subjects."""
        self._reserved += count
        return self._reserved - count

    def open(self, subject: int, outcome: Outcome, exponent: int = 0) -> bool:
        """Makes the outcome the subject, if it is defined. `exponent` is its entries' largest."""
        if not outcome.note:
            self._subjects[subject] = _Subject(outcome.value, exponent)
            outcome.influence = Pending([(1.0, subject)], self._ask)
        return not outcome.note

    def enter(self, shuffled: Shuffled) -> None:
        self._entries += shuffled

    def _ask(self, outcome: Outcome, baseline: Outcome) -> None:
        own, base = outcome.influence, baseline.influence
        assert isinstance(own, Pending)
        self._asked.append((outcome, baseline))
        is_paired = outcome is not baseline and isinstance(base, Pending)
        self._parts.append((own.parts, base.parts if is_paired else None))  # type: ignore[union-attr]

    def settle(self) -> None:
        """Gives every outcome that was asked for its spreads."""
        if not self._asked:
            return
        every = self._entries.narrowed()
        shuffle = partial(by_unit, partitions_for(every.backend, every.rows), (_A, _B))
        partitions = every.pieces().shuffle(shuffle)[0].partitions()
        totals = partitions.fold(partial(_totals, self._subjects))
        scales = [(scale_of(o, None), scale_of(o, baseline)) for o, baseline in self._asked]
        powers, moments = partitions.fold(
            partial(_moments, self._subjects, totals, self._parts, scales)
        )
        for at, (outcome, _) in enumerate(self._asked):
            (own, base), (squares, paired_squares, units) = self._parts[at], moments[at]
            outcome.spread = spread_from(squares, scales[at][0], int(units), *_shape(powers, own))
            if base is not None:
                shape = _shape(powers, _minus(own, base))
                outcome.paired = spread_from(paired_squares, scales[at][1], int(units), *shape)


def _minus(own: _Parts, base: _Parts) -> _Parts:
    return [*own, *((-factor, subject) for factor, subject in base)]


def _shape(powers: Mapping[int, Sequence[float]], parts: _Parts) -> tuple[Array, float]:
    """The fewest effective units of these parts, and the tilt of their sum."""
    fewest = np.min([effective_units(powers[subject]) for _, subject in parts], axis=0)
    return fewest, sum(factor * tilt_of(powers[subject]) for factor, subject in parts)


def by_unit(count: int, sums: Sequence[str], chunk: Chunk) -> tuple[dict[int, Chunk], None]:
    """Partitions by unit.

    A unit of many groups would crowd its partition, so its rows are added up first.
    """
    crowd, shuffled = _CROWDED * length(chunk) / count, by_hash(chunk, unit_names(chunk), count)
    return {to: added_up(c, sums) if length(c) > crowd else c for to, c in shuffled.items()}, None


def _of_units(subjects: Mapping[int, _Subject], chunk: Chunk) -> Iterator[tuple[int, Terms, Array]]:
    """Each subject's terms by unit, with the units' keys."""
    terms = only(chunk, [_A, _B, _EXPONENT]) | {"unit": numbered(chunk, unit_names(chunk))[0]}
    for subject, own in cut(terms, chunk[_SUBJECT]).items():
        if subject in subjects:
            exponents = own[_EXPONENT] - np.int64(subjects[subject].exponent)
            scales = times_power_of_two(np.ones(1), exponents)
            codes, firsts = factorize(own["unit"])
            a, b = (np.bincount(codes, own[name] * scales) for name in (_A, _B))
            yield subject, Terms(a, b), own["unit"][firsts]


def _totals(subjects: Mapping[int, _Subject], chunk: Chunk) -> dict[int, Array]:
    return {at: np.array([t.b.sum(), np.abs(t.b).sum()]) for at, t, _ in _of_units(subjects, chunk)}


def _moments(
    subjects: Mapping[int, _Subject],
    totals: Mapping[int, Array],
    asked: Sequence[tuple[_Parts, _Parts | None]],
    scales: Sequence[tuple[float, float]],
    chunk: Chunk,
) -> tuple[dict[int, Sequence[float]], Array]:
    influences, powers = {}, dict[int, Sequence[float]]()
    for at, terms, keys in _of_units(subjects, chunk):
        u, (weight, absolute) = np.empty(len(keys)), totals[at]
        a, b = read_only(terms.a), read_only(terms.b)
        powers[at] = write_influences(a, b, subjects[at].value, weight, absolute, u)
        influences[at] = Influence(u, np.zeros(2), 0, keys)  # the others need all chunks' powers

    def combined(parts: _Parts) -> Array:
        present = [(factor, influences[at]) for factor, at in parts if at in influences]
        if len(present) < 2:
            return present[0][0] * present[0][1].u if present else np.empty(0)
        return combination(present).u  # type: ignore[union-attr]

    moments = np.zeros((len(asked), 3))
    for row, (own, base), (scale, paired_scale) in zip(moments, asked, scales, strict=True):
        u = combined(own)
        row[0], row[2] = summed_squares(u, None, scale), len(u)
        if base is not None:
            difference = combined(_minus(own, base))
            row[1] = summed_squares(difference, None, paired_scale)
    return powers, moments
