"""The numbers behind the page's charts. Each chart has a bounded number of points."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from rankgauge.columns.convert import Column
from rankgauge.diagnosis.evidence import Evidence
from rankgauge.diagnosis.groups import AUC_STEPS
from rankgauge.io.text import infer_type
from rankgauge.report.charts import Chart, Series
from rankgauge.report.numbers import level
from rankgauge.report.records import Contents
from rankgauge.stats.inference import Interval, interval_of

_SIZE_BINS = 8
_ROC_POINTS = 200
_CALIBRATION_BINS = 20
_MOST_POSITIONS = 50


def plot(contents: Contents, objective: str | None, evidence: Evidence) -> list[Chart]:
    plotters = (_distribution, _by_size, _roc, _calibration, _by_position)
    charts = [chart for plotter in plotters for chart in plotter(contents, evidence)]
    if objective is None:
        return charts
    return [replace(chart, title=f"{objective}: {chart.title}") for chart in charts]


def _distribution(contents: Contents, evidence: Evidence) -> Iterator[Chart]:
    if (groups := evidence.group_counts) is None:
        return
    name, centres = "AUC" if evidence.binary else "XAUC", np.linspace(0, 1, AUC_STEPS + 1).tolist()
    count = int(groups.counts.sum())
    by_model = zip(contents.models, groups.by_value, strict=True)
    series = [Series(model, centres, (counts / count).tolist()) for model, counts in by_model]
    yield Chart(
        f"Distribution of per-group {name}",
        f"Over the {count:,} groups that count. Small groups pile up at 0, 0.5 and 1.",
        f"a group's {name}",
        "share of groups",
        "bars",
        series,
        y_is_share=True,
    )


def _by_size(contents: Contents, evidence: Evidence) -> Iterator[Chart]:
    if (groups := evidence.group_counts) is None or len(groups.sizes) == 1:
        return
    # Bins of equally many groups would hide the heavy tail, so they widen geometrically.
    sizes = groups.sizes
    edges = np.geomspace(sizes[0], sizes[-1] + 1, _SIZE_BINS + 1)[1:-1]
    bins = [part for part in np.split(sizes, sizes.searchsorted(edges)) if len(part)]
    ranges = [(int(part[0]), int(part[-1])) for part in bins]
    labels = [f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}" for low, high in ranges]
    confidence, series = contents.confidence, []
    by_model = zip(*evidence.by_size([high for _, high in ranges]), strict=True)
    for model, outcomes in zip(contents.models, by_model, strict=True):
        ends = [
            interval_of(o.value, o.spread, confidence, evidence.lead)
            if o.spread and confidence
            else Interval()
            for o in outcomes
        ]
        values = [outcome.value for outcome in outcomes]
        series.append(Series(model, labels, values, [e.low for e in ends], [e.high for e in ends]))
    name = "GAUC" if evidence.binary else "GXAUC"
    bars = f", with {level(confidence)} intervals" if confidence else ""
    caption = f"{evidence.lead.text} among the groups of each size{bars}."
    yield Chart(f"{name} by group size", caption, "rows in the group", name, "points", series)


def _roc(contents: Contents, evidence: Evidence) -> Iterator[Chart]:
    series = []
    for model, profile in zip(contents.models, evidence.profiles, strict=False):
        if not (profile.negatives.any() and profile.positives.any()):
            return
        x, y = (
            np.append(0, w[::-1].cumsum() / w.sum()) for w in (profile.negatives, profile.positives)
        )
        # Evenly along the curve, and on both sides of a long tie.
        after = (x + y).searchsorted(np.linspace(0, 2, _ROC_POINTS // 2 + 1))
        chosen = np.unique(np.clip([after - 1, after], 0, len(x) - 1))
        series.append(Series(model, x[chosen].tolist(), y[chosen].tolist()))
    if series:
        caption = "Over all rows, so it also rewards telling groups apart."
        titles = ("false positive rate", "true positive rate")
        yield Chart("ROC curve", caption, *titles, "curve", series, diagonal=True)


def _calibration(contents: Contents, evidence: Evidence) -> Iterator[Chart]:
    series, others = [], []
    for model, profile in zip(contents.models, evidence.profiles, strict=False):
        if profile.predicted is None:
            series.append(Series(model, [], []))  # keeps each model's colour
            others.append(model)
            continue
        weights, positives, predicted = profile.in_bins(_CALIBRATION_BINS)
        series.append(Series(model, (predicted / weights).tolist(), (positives / weights).tolist()))
    if len(series) > len(others):
        caption = "In bins of equal weight. Calibrated scores lie on the diagonal."
        if others:
            caption += f" The scores of {', '.join(others)} are not probabilities."
        titles = ("predicted probability", "observed rate")
        yield Chart("Calibration curve", caption, *titles, "points", series, diagonal=True)


def _by_position(_: Contents, evidence: Evidence) -> Iterator[Chart]:
    if (table := evidence.by_position()) is None:
        return
    if table["at"].dtype == pl.String:
        table = table.with_columns(at=infer_type(Column("", table["at"])))
    rates = table.group_by("at").agg(rate=pl.col("clicks").sum() / pl.col("weight").sum())
    rates = rates.fill_nan(None).drop_nulls().sort("at")
    if rates.is_empty():
        return
    caption = "It mixes how often a position is seen with how good its items are."
    if len(rates) > _MOST_POSITIONS:
        caption += f" These are the first {_MOST_POSITIONS} of {len(rates):,} positions."
    at, rate = rates.head(_MOST_POSITIONS)
    labels = at.cast(pl.Float64).to_list() if at.dtype.is_numeric() else list(map(str, at))
    series = [Series("", labels, rate.to_list())]
    titles = ("position", "rate of positives")
    yield Chart("Click rate by position", caption, *titles, "bars", series, y_is_share=True)
