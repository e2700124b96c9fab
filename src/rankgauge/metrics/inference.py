"""From a standard error to an interval, a test and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

from rankgauge.errors import counted
from rankgauge.metrics.sums import Spread
from rankgauge.metrics.uncertainty import ROUNDING

FEWEST_UNITS = 5
POWER = 0.8


@dataclass(frozen=True, slots=True)
class Interval:
    low: float = math.nan
    high: float = math.nan
    std_error: float = math.nan
    note: str | None = None
    """Why there is none."""


@dataclass(frozen=True, slots=True)
class PairedTest:
    interval: Interval = Interval()
    p_value: float = math.nan
    detectable: float = math.nan
    """The smallest true difference that the test finds with a chance of `POWER`."""
    identical: bool = False


def interval_of(
    value: float, spread: Spread, confidence: float, bounds: tuple[float, float]
) -> Interval:
    if note := _too_few(spread):
        return Interval(note=note)
    if not spread.std_error:
        return Interval(note="no interval: the units do not vary")
    margin = _quantile(spread, (1 + confidence) / 2) * spread.std_error
    if not math.isfinite(abs(value) + 2 * margin):
        return Interval(note="no interval: its sums are too large for 64-bit floats")
    low, high = max(value - margin, bounds[0]), min(value + margin, bounds[1])
    return Interval(low, high, spread.std_error)


def paired_test(
    value: float, base: float, spread: Spread, confidence: float, bounds: tuple[float, float]
) -> PairedTest:
    diff, width = value - base, bounds[1] - bounds[0]
    if not spread.std_error and abs(diff) <= ROUNDING * max(abs(value), abs(base)):
        return PairedTest(Interval(0.0, 0.0, 0.0), 1.0, identical=True)
    interval = interval_of(diff, spread, confidence, (-width, width))
    if interval.note:
        return PairedTest(interval)
    p_value = 2 * float(stdtr(spread.effective_units - 1, -abs(diff) / spread.std_error))
    reach = _quantile(spread, (1 + confidence) / 2) + _quantile(spread, POWER)
    return PairedTest(interval, p_value, reach * spread.std_error)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment for one family of tests. A NaN is no test, and stays."""
    tested = sorted((p, at) for at, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = list(p_values), 0.0
    for rank, (p, at) in enumerate(tested):
        adjusted[at] = highest = min(max(highest, p * (len(tested) - rank)), 1.0)
    return adjusted


def _quantile(spread: Spread, share: float) -> float:
    return float(stdtrit(spread.effective_units - 1, share))


def _too_few(spread: Spread) -> str | None:
    effective = round(spread.effective_units, 9)
    if effective >= FEWEST_UNITS:
        return None
    found = counted(spread.units, "unit")
    if spread.units >= FEWEST_UNITS:
        found = f"{found}, as uneven as {math.floor(effective * 10) / 10:g} equal ones"
    return f"no interval: it takes {FEWEST_UNITS} units, and this rests on {found}"
