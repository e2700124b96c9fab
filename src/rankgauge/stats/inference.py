"""Turn a standard error into an interval or a paired test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.special import gammainccinv, gammaincinv, stdtr, stdtrit

from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Spread
from rankgauge.runtime.errors import counted
from rankgauge.stats.uncertainty import ROUNDING

FEWEST_UNITS = 5
POWER = 0.8
_MANY_UNITS, _RARE, _FEW_EXCEPTIONS = 30, 0.15, 30
_FEW_EVENTS = 100


@dataclass(frozen=True, slots=True)
class Interval:
    low: float = math.nan
    high: float = math.nan
    std_error: float = math.nan
    note: str | None = None
    """The reason that there is no interval."""


@dataclass(frozen=True, slots=True)
class PairedTest:
    interval: Interval = Interval()
    p_value: float = math.nan
    detectable: float = math.nan
    """The smallest true difference that the test finds with a chance of `POWER`."""
    identical: bool = False


def interval_of(value: float, spread: Spread, confidence: float, metric: Metric) -> Interval:
    """The confidence interval of one model's value."""
    freedom, bounds = _freedom(spread, metric), metric.definition.bounds
    if metric.weighs_pairs:
        freedom = min(freedom, spread.effective_by_pairs)
    interval = _around(value, spread, freedom, confidence, bounds, metric)
    if interval.note or bounds != (0, 1):
        return interval
    # Near a bound, a log that happens to have few exceptions also seems to vary little.
    trials = (value / spread.std_error) * ((1 - value) / spread.std_error)
    rate = min(value, 1 - value)
    near_bound = (
        rate < _RARE and rate * trials < _FEW_EXCEPTIONS and spread.effective_units >= _MANY_UNITS
    )
    if not (rate > 0 and (near_bound or _has_rare_class(spread, metric))):
        return interval
    pull = _quantile(freedom, (1 + confidence) / 2) ** 2 / trials  # Wilson's score interval
    centre, margin = value + pull / 2, math.sqrt(pull * value * (1 - value) + pull**2 / 4)
    low, high = (centre - margin) / (1 + pull), (centre + margin) / (1 + pull)
    return Interval(low, high, spread.std_error)


def _is_sparse(spread: Spread) -> bool:
    """Whether a few of many units hold most of the weight, as those with rare positives do."""
    return spread.effective_units < min(_FEW_EVENTS, spread.units / 2)


def _rests_on_few_events(spread: Spread, metric: Metric) -> bool:
    return metric.definition.is_ratio and _is_sparse(spread)


def _has_rare_class(spread: Spread, metric: Metric) -> bool:
    return metric.definition.weighs_classes_alike and _is_sparse(spread)


def _freedom(spread: Spread, metric: Metric) -> float:
    """The degrees of freedom. With a rare class, which has nearly all variance, a quarter count."""
    return max(spread.effective_units / (4 if _has_rare_class(spread, metric) else 1) - 1, 1)


def _margins(spread: Spread, freedom: float, tail: float, metric: Metric) -> tuple[float, float]:
    """How far an interval that misses with the chance `tail` on each side reaches down and up."""
    quantile = -_quantile(freedom, tail)
    if not _rests_on_few_events(spread, metric):
        return quantile * spread.std_error, quantile * spread.std_error
    # The events get Garwood's exact limits for a count, and the rest of the variance Student's.
    events, tilted = spread.effective_units, min(abs(spread.tilt) / spread.std_error, 1)
    slope = tilted * spread.std_error * math.sqrt(events - 1)
    rest = quantile * spread.std_error * math.sqrt(1 - tilted**2)
    with_fewer = math.hypot(slope * (events / gammaincinv(events, tail) - 1), rest)
    with_more = math.hypot(slope * (1 - events / gammainccinv(events + 1, tail)), rest)
    return (with_more, with_fewer) if spread.tilt < 0 else (with_fewer, with_more)


def _around(
    value: float,
    spread: Spread,
    freedom: float,
    confidence: float,
    bounds: tuple[float, float],
    metric: Metric,
) -> Interval:
    if note := _too_few(spread):
        return Interval(note=note)
    if not spread.std_error:
        return Interval(note="no interval: the units do not vary")
    down, up = _margins(spread, freedom, (1 - confidence) / 2, metric)
    if not math.isfinite(abs(value) + down + up):
        return Interval(note="no interval: its sums are too large for 64-bit floats")
    return Interval(max(value - down, bounds[0]), min(value + up, bounds[1]), spread.std_error)


def paired_test(
    value: float, base: float, spread: Spread, confidence: float, metric: Metric
) -> PairedTest:
    diff, freedom, (low, high) = value - base, _freedom(spread, metric), metric.definition.bounds
    if not spread.std_error and abs(diff) <= ROUNDING * max(abs(value), abs(base)):
        return PairedTest(Interval(0.0, 0.0, 0.0), 1.0, identical=True)
    interval = _around(diff, spread, freedom, confidence, (low - high, high - low), metric)
    if interval.note:
        return PairedTest(interval)
    if _rests_on_few_events(spread, metric):
        p_value = 2 * _tail_at_zero(diff, spread, freedom, metric)
    else:
        p_value = 2 * float(stdtr(freedom, -abs(diff) / spread.std_error))
    reach = _quantile(freedom, (1 + confidence) / 2) + _quantile(freedom, POWER)
    return PairedTest(interval, p_value, reach * spread.std_error)


def _tail_at_zero(diff: float, spread: Spread, freedom: float, metric: Metric) -> float:
    """The tail at which the interval just reaches 0, so that the test agrees with the interval."""
    least, most = math.log(1e-100), math.log(0.5)
    for _ in range(60):
        middle = (least + most) / 2
        reaches = _margins(spread, freedom, math.exp(middle), metric)[diff < 0] >= abs(diff)
        least, most = (middle, most) if reaches else (least, middle)
    return math.exp(least)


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
