"""Figures as people read them."""

import math
from collections.abc import Iterable

from rankgauge.stats.inference import Interval


def number(value: float, sign: str = "") -> str:
    if math.isnan(value):
        return "undefined"
    if 0 < abs(value) < 1e-4:
        return f"{value:{sign}.1e}"
    return f"{value:{sign}.5{'f' if abs(value) < 1e3 else 'g'}}"


def interval(ends: Interval, sign: str = "") -> str:
    if math.isnan(ends.low):
        return "none"
    return f"[{number(ends.low, sign)}, {number(ends.high, sign)}]"


def p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 1e-4 else f"{p:.4f}"


def share(part: float) -> str:
    """Writes a percentage, which is never rounded to 100% or to 0%."""
    return f"{min(max(part, 0.001), 0.999) if 0 < part < 1 else part:.1%}"


def level(confidence: float) -> str:
    return f"{100 * confidence:.10g}%"


def in_words(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
