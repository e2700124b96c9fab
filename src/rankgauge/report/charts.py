"""A chart as plain numbers, and as a figure for plotly.js."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from rankgauge.runtime.errors import printable

# Okabe and Ito's colours, which people with colour blindness can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")
_LONGEST_LEGEND_NAME = 40
_GREY = "#8a929b"


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float] | Sequence[str]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    x_title: str
    y_title: str
    style: Literal["bars", "curve", "points"]
    series: Sequence[Series]
    diagonal: bool = False
    y_is_share: bool = False


def figure(chart: Chart) -> dict[str, Any]:
    """The chart as plain dicts. Building Plotly's objects would take longer than evaluating."""
    traces = [_trace(chart, series, at) for at, series in enumerate(chart.series)]
    if chart.diagonal:
        top = max(float(value) for series in chart.series for value in (*series.x, *series.y))
        line = {"color": _GREY, "dash": "dot", "width": 1}
        hidden = {"showlegend": False, "hoverinfo": "skip"}
        traces.insert(0, {"x": [0, top], "y": [0, top], "mode": "lines", "line": line, **hidden})
    axis = {"automargin": True, "gridcolor": "#e9ecef", "zeroline": False, "fixedrange": True}
    scale = "category" if any(isinstance(x, str) for x in chart.series[0].x) else "linear"
    ticks = ".3~p" if chart.y_is_share else ""
    layout = {
        "xaxis": axis | {"title": {"text": _text(chart.x_title)}, "type": scale},
        "yaxis": axis | {"title": {"text": _text(chart.y_title)}, "tickformat": ticks},
        "showlegend": bool(chart.series[0].name),
        "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        "margin": {"t": 30, "r": 10, "b": 45, "l": 55},
        "font": {"family": "system-ui, sans-serif", "size": 12},
    }
    return {"data": traces, "layout": layout}


def _trace(chart: Chart, series: Series, place: int) -> dict[str, Any]:
    colour, name = _COLOURS[place % len(_COLOURS)], series.name
    if len(name) > _LONGEST_LEGEND_NAME:  # names often differ only at their ends
        name = f"{name[: _LONGEST_LEGEND_NAME // 2]}…{name[-_LONGEST_LEGEND_NAME // 2 :]}"
    trace: dict[str, Any] = {
        "name": _text(name),
        "x": [_text(x) if isinstance(x, str) else _rounded(x) for x in series.x],
        "y": list(map(_rounded, series.y)),
        "type": "bar" if chart.style == "bars" else "scatter",
        "marker": {"color": colour},
    }
    if chart.style != "bars":
        trace["mode"] = "lines" if chart.style == "curve" else "lines+markers"
    if series.low:
        reaches = (
            [_rounded(abs(end - y)) or 0 for end, y in zip(ends, series.y, strict=True)]
            for ends in (series.high, series.low)
        )
        trace["error_y"] = dict(zip(("array", "arrayminus"), reaches, strict=True))
        trace["error_y"] |= {"thickness": 1.2, "width": 3}
    return trace


def _rounded(number: float) -> float | None:
    return float(f"{number:.5g}") if math.isfinite(number) else None


def _text(text: str) -> str:
    """Escapes a label, in which Plotly would read tags and entities."""
    return html.escape(printable(text), quote=False)
