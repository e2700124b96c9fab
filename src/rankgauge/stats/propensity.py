"""Estimate each position's chance of being examined, under the position-based click model."""

__lazy_modules__ = ["scipy.sparse", "scipy.sparse.csgraph", "scipy.sparse.linalg"]

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from rankgauge._types import Array
from rankgauge.runtime.errors import InputError

_MOST_ROUNDS = 200
_TOLERANCE = 1e-9
_LONGEST_STEP = 2.0  # in the logarithm of a propensity


class Cells(NamedTuple):
    """The rows and clicks of (query, item) pairs at each place where they were seen."""

    pairs: Array
    places: Array
    rows: Array
    clicks: Array


type Fold = Callable[[Callable[[Cells], Any]], Any]
"""A function that adds up a summary over partitions of whole pairs; None if there are no cells."""


@dataclass(frozen=True)
class Fit:
    """Estimated propensities. Each array has an entry for each position, from the top."""

    propensities: Array
    pools: Array
    """Each position's pool. Positions with too few clicks share a pool, and an estimate."""
    rows: Array
    clicks: Array
    """The clicks that the estimate rests on."""


def from_click_rates(fold: Fold, count: int, top: float, min_clicks: int) -> Fit:
    rows, clicks = fold(partial(_by_place, count))
    pools = _pools(clicks, min_clicks, "")
    rates = np.bincount(pools, clicks) / np.bincount(pools, rows)
    return Fit(np.minimum(top * rates / rates[0], 1)[pools], pools, rows, clicks)


def from_repeated_pairs(fold: Fold, count: int, top: float, min_clicks: int) -> Fit:
    """Estimate propensities from the pairs that were seen at several of `count` positions.

    A pair's relevance is unknown, but given its clicks, where they fell depends only on the
    propensities. Fitting that is unbiased even where each pair was shown only twice.
    """
    counts = fold(partial(_by_place, count))
    rows, clicks = np.zeros((2, count)) if counts is None else counts
    pools = _pools(
        clicks, min_clicks, " on (query, item) pairs that were seen at several positions"
    )
    _require_connected(fold(partial(_links, pools)))
    relative = _maximize(fold, pools, np.bincount(pools, clicks))
    return Fit(np.minimum(top * relative, 1)[pools], pools, rows, clicks)


def _by_place(count: int, cells: Cells) -> Array:
    return np.array([np.bincount(cells.places, c, count) for c in (cells.rows, cells.clicks)])


def _pools(clicks: Array, min_clicks: int, among: str) -> Array:
    pools, current, gathered = np.zeros(len(clicks), np.intp), 0, 0
    for place, count in enumerate(clicks.tolist()):
        pools[place] = current
        gathered += count
        if gathered >= min_clicks:
            current, gathered = current + 1, 0
    if clicks[0] < min_clicks or (current < 2 <= len(clicks)):
        raise InputError(
            f"This log cannot identify the propensities. It has {clicks[0]:,.0f} clicks at the top "
            f"position and {clicks[1:].sum():,.0f} at the others{among}, and min_clicks asks for "
            f"{min_clicks:,} of each. Use a longer log, or one with randomly ordered traffic."
        )
    return np.minimum(pools, current - 1)


def _pairs_by_pools(pools: Array, cells: Cells, values: Array) -> Any:
    shape = (int(cells.pairs.max()) + 1, int(pools[-1]) + 1)
    return csr_array((values, (cells.pairs, pools[cells.places])), shape)


def _links(pools: Array, cells: Cells) -> Any:
    """A matrix of pools, above 0 where a pair was clicked in one and shown in the other."""
    clicked, shown = (_pairs_by_pools(pools, cells, c) for c in (cells.clicks, cells.rows))
    return clicked.T @ shown


def _require_connected(links: Any) -> None:
    if connected_components(links > 0, connection="strong")[0] > 1:
        raise InputError(
            "This log cannot identify the propensities: some positions share no clicked "
            "(query, item) pair with the top one, even by way of others. Use a longer log, or "
            "one with randomly ordered traffic."
        )


def _expectation(pools: Array, logarithms: Array, cells: Cells) -> tuple[float, Array, Any]:
    """The log-likelihood, each pool's expected clicks, and the products in their covariance."""
    of_pairs = np.bincount(cells.pairs, cells.clicks)
    exposure = cells.rows * np.exp(logarithms)[pools][cells.places]
    totals = np.bincount(cells.pairs, exposure)
    likelihood = cells.clicks @ logarithms[pools][cells.places] - of_pairs @ np.log(totals)
    shares = _pairs_by_pools(pools, cells, exposure * (np.sqrt(of_pairs) / totals)[cells.pairs])
    return likelihood, shares.T @ np.sqrt(of_pairs), shares.T @ shares


def _maximize(fold: Fold, pools: Array, clicks: Array) -> Array:
    """Propensities relative to the top's, at the maximum of the conditional likelihood.

    Newton's steps get there in a few passes over the cells.
    """
    logarithms, step, best = np.zeros(len(clicks)), np.zeros(len(clicks)), -np.inf
    for _ in range(_MOST_ROUNDS):
        likelihood, expected, products = fold(partial(_expectation, pools, logarithms + step))
        if likelihood < best - _TOLERANCE * abs(best):
            step /= 2
            continue
        logarithms, best = logarithms + step, likelihood
        curvature = (diags_array(expected) - products).tocsc()[1:, 1:]
        step = np.append(0.0, spsolve(curvature, (clicks - expected)[1:]))
        if (length := np.abs(step).max()) < _TOLERANCE:
            return np.asarray(np.exp(logarithms + step))
        step *= min(_LONGEST_STEP / length, 1)
    raise InputError("The propensities did not settle. Raise min_clicks, to pool more positions.")
