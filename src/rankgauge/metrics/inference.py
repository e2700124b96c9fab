"""From a standard error to an interval, a test and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import stdtr, stdtrit

from rankgauge.errors import counted
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Spread
from rankgauge.metrics.uncertainty import ROUNDING

FEWEST_UNITS = 5
POWER = 0.8
_MANY_UNITS, _RARE, _FEW_EXCEPTIONS = 30, 0.15, 30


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


def interval_of(value: float, spread: Spread, confidence: float, metric: Metric) -> Interval:
    """Of one model's value."""
    freedom, bounds = spread.effective_units - 1, metric.definition.bounds
    if metric.weighs_pairs:
        freedom = min(freedom, spread.effective_by_pairs)
    interval = _symmetric(value, spread, freedom, confidence, bounds)
    if interval.note or bounds != (0, 1) or spread.effective_units < _MANY_UNITS:
        return interval
    # Near a bound, a log that happens to have few exceptions also seems to vary little.
    trials, rate = (
        (value / spread.std_error) * ((1 - value) / spread.std_error),
        min(value, 1 - value),
    )
    if not (0 < rate < _RARE and rate * trials < _FEW_EXCEPTIONS):
        return interval
    pull = _quantile(freedom, (1 + confidence) / 2) ** 2 / trials  # Wilson's score interval
    centre, margin = value + pull / 2, math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    return Interval(
        (centre - margin) / (1 + pull), (centre + margin) / (1 + pull), spread.std_error
    )


def _symmetric(
    value: float, spread: Spread, freedom: float, confidence: float, bounds: tuple[float, float]
) -> Interval:
    if note := _too_few(spread):
        return Interval(note=note)
    if not spread.std_error:
        return Interval(note="no interval: the units do not vary")
    margin = _quantile(freedom, (1 + confidence) / 2) * spread.std_error
    if not math.isfinite(abs(value) + 2 * margin):
        return Interval(note="no interval: its sums are too large for 64-bit floats")
    low, high = max(value - margin, bounds[0]), min(value + margin, bounds[1])
    return Interval(low, high, spread.std_error)


def paired_test(
    value: float, base: float, spread: Spread, confidence: float, bounds: tuple[float, float]
) -> PairedTest:
    diff, width, freedom = value - base, bounds[1] - bounds[0], spread.effective_units - 1
    if not spread.std_error and abs(diff) <= ROUNDING * max(abs(value), abs(base)):
        return PairedTest(Interval(0.0, 0.0, 0.0), 1.0, identical=True)
    interval = _symmetric(diff, spread, freedom, confidence, (-width, width))
    if interval.note:
        return PairedTest(interval)
    p_value = 2 * float(stdtr(freedom, -abs(diff) / spread.std_error))
    reach = _quantile(freedom, (1 + confidence) / 2) + _quantile(freedom, POWER)
    return PairedTest(interval, p_value, reach * spread.std_error)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment for one family of tests. A NaN is no test, and stays."""
    tested = sorted((p, at) for at, p in enumerate(p_values) if not math.isnan(p))
    adjusted, highest = list(p_values), 0.0
    for rank, (p, at) in enumerate(tested):
        adjusted[at] = highest = min(max(highest, p * (len(tested) - rank)), 1.0)
    return adjusted


def _quantile(freedom: float, share: float) -> float:
    return float(stdtrit(freedom, share))


def _too_few(spread: Spread) -> str | None:
    effective = round(spread.effective_units, 9)
    if effective >= FEWEST_UNITS:
        return None
    found = counted(spread.units, "unit")
    if spread.units >= FEWEST_UNITS:
        found = f"{found}, as uneven as {math.floor(effective * 10) / 10:g} equal ones"
    return f"no interval: it takes {FEWEST_UNITS} units, and this rests on {found}"
