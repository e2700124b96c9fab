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
from rankgauge.metrics.sums import Influence, Outcome, Pending, Spread, Terms

ROUNDING = 1e-13
"""The size, relative to the values, below which a difference or standard error is rounding."""


def influence_of(units: Terms, value: float, keys: Array | None = None) -> Influence:
    """The influences on a value, from the terms of all units."""
    a, b = read_only(units.a), read_only(units.b)
    u, weight = np.empty(len(b)), float(b.sum())
    absolute_weight = weight if b.min() >= 0 else float(np.abs(b).sum())
    powers = write_influences(a, b, value, weight, absolute_weight, u)
    return Influence(u, effective_units(powers), tilt_of(powers), keys)


def tilt_of(powers: Sequence[float] | Array) -> float:
    """The length of the u's along the h's: sum(u h) / sqrt(sum(h^2))."""
    return float(powers[3]) / math.sqrt(powers[1])


def effective_units(powers: Sequence[float] | Array) -> Array:
    """Satterthwaite's counts, from the sums of h^1.5, h^2 and h^3.

    A unit's own value varies less the more rows it has. So its part of the variance goes with h if
    it weighs its rows, and with h^1.5 if it weighs its pairs.
    """
    rooted, squared, cubed, _ = powers
    return np.array([1 / squared, rooted * rooted / cubed])


def combination(
    parts: Sequence[tuple[float, Influence | Pending | None]],
) -> Influence | Pending | None:
    """The influence on a sum of values times coefficients. A unit that one lacks counts 0 there."""
    if any(part is None for _, part in parts):
        return None
    if pending := [(factor, part) for factor, part in parts if isinstance(part, Pending)]:
        subjects = [(factor * own, at) for factor, part in pending for own, at in part.parts]
        return Pending(subjects, pending[0][1].ask)
    known = [(coefficient, part) for coefficient, part in parts if isinstance(part, Influence)]
    effective = np.min([part.effective for _, part in known], axis=0)
    tilt = sum(coefficient * part.tilt for coefficient, part in known)
    keys = known[0][1].keys
    with np.errstate(invalid="ignore"):  # a part with a single unit has no finite u
        terms = [coefficient * part.u for coefficient, part in known]
        if keys is None:
            return Influence(np.sum(terms, axis=0), effective, tilt)
    keys = np.concatenate([part.keys for _, part in known])
    codes, firsts = factorize(keys)
    return Influence(np.bincount(codes, np.concatenate(terms)), effective, tilt, keys[firsts])


def settle(by_model: Sequence[Outcome], keep_influences: bool = False) -> None:
    """Give each outcome its spread, and that of its difference from the first one."""
    baseline = by_model[0]
    for outcome in by_model:
        own, base = outcome.influence, baseline.influence
        if isinstance(own, Pending):
            own.ask(outcome, baseline)
        elif own is not None:
            scale = scale_of(outcome, None)
            squares = summed_squares(own.u, None, scale)
            outcome.spread = spread_from(squares, scale, len(own.u), own.effective, own.tilt)
            if outcome is not baseline and isinstance(base, Influence):
                scale = scale_of(outcome, baseline)
                effective = np.minimum(own.effective, base.effective)
                squares = summed_squares(own.u, base.u, scale)
                tilt = own.tilt - base.tilt
                outcome.paired = spread_from(squares, scale, len(own.u), effective, tilt)
    if not keep_influences:
        for outcome in by_model:
            outcome.influence = None


def scale_of(outcome: Outcome, baseline: Outcome | None) -> float:
    """The unit in which influences are squared."""
    return max(abs(outcome.value), abs(baseline.value) if baseline else 0) or 1.0


def spread_from(squares: float, scale: float, units: int, effective: Array, tilt: float) -> Spread:
    relative, (by_rows, by_pairs) = math.sqrt(squares), effective.tolist()
    return Spread(0.0 if relative < ROUNDING else relative * scale, units, by_rows, by_pairs, tilt)
