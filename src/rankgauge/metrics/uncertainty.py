"""The one variance estimator.

To first order, every metric with an interval is a ratio of sums over independent units,
m = sum(a) / sum(b). A unit has the influence e = (a - m b) / sum(b) and the share
h = |b| / sum(|b|). With u = e / sqrt(1 - h), the variance is sum(u^2), and there are 1 / sum(h^2)
effective units.
"""

import math
from collections.abc import Sequence

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels.distinct import factorize
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.units import summed_squares, write_influences
from rankgauge.metrics.sums import Influence, Outcome, Spread, Terms

ROUNDING = 1e-13
"""Relative to the values, a difference or a standard error this small is only rounding."""


def influence_of(units: Terms, value: float, keys: Array | None = None) -> Influence:
    """From the terms of all units."""
    a, b = read_only(units.a), read_only(units.b)
    u, weight = np.empty(len(b)), float(b.sum())
    absolute_weight = weight if b.min() >= 0 else float(np.abs(b).sum())
    return Influence(u, write_influences(a, b, value, weight, absolute_weight, u), keys)


def combination(parts: Sequence[tuple[float, Influence | None]]) -> Influence | None:
    """Of a sum of values times coefficients. A unit that a part lacks counts as 0 there."""
    known = [(coefficient, part) for coefficient, part in parts if part is not None]
    if len(known) < len(parts):
        return None
    squared_shares = max(part.squared_shares for _, part in known)
    keys = known[0][1].keys
    with np.errstate(invalid="ignore"):  # a part with a single unit has no finite u
        terms = [coefficient * part.u for coefficient, part in known]
        if keys is None:
            return Influence(np.sum(terms, axis=0), squared_shares)
    keys = np.concatenate([part.keys for _, part in known])
    codes, firsts = factorize(keys)
    return Influence(np.bincount(codes, np.concatenate(terms)), squared_shares, keys[firsts])


def settle(by_model: Sequence[Outcome], keep_influences: bool = False) -> None:
    """Give each outcome its spread, and that of its difference from the first one."""
    baseline = by_model[0]
    for outcome in by_model:
        if (own := outcome.influence) is None:
            continue
        outcome.spread = _spread(own, None, abs(outcome.value))
        if outcome is not baseline and baseline.influence is not None:
            scale = max(abs(outcome.value), abs(baseline.value))
            outcome.paired = _spread(own, baseline.influence, scale)
    if not keep_influences:
        for outcome in by_model:
            outcome.influence = None


def _spread(own: Influence, subtracted: Influence | None, scale: float) -> Spread:
    scale = scale or 1.0
    relative = math.sqrt(summed_squares(own.u, subtracted.u if subtracted else None, scale))
    squared_shares = max(own.squared_shares, subtracted.squared_shares if subtracted else 0)
    return Spread(0.0 if relative < ROUNDING else relative * scale, len(own.u), 1 / squared_shares)
