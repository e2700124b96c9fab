"""Propensities by position: estimated from a log, or looked up for its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from rankgauge._types import Array, Missing
from rankgauge.columns.checks import Inputs, NoRowsError, check_rows
from rankgauge.columns.convert import Column
from rankgauge.columns.needs import Needs
from rankgauge.columns.numbers import bad_values, to_numbers
from rankgauge.engines.parted.chunks import Chunk, by_hash, concatenate, numbered, portable, take
from rankgauge.engines.parted.datasets import parts_for
from rankgauge.errors import InputError
from rankgauge.kernels.distinct import factorize
from rankgauge.logs.large import LargeLog
from rankgauge.logs.loading import Reading
from rankgauge.logs.pipeline import Pipeline
from rankgauge.logs.plan import Stage, check_plan
from rankgauge.logs.table import Table
from rankgauge.metrics.propensity import from_click_rates, from_repeated_pairs
from rankgauge.report.propensities import Propensities
from rankgauge.settings import Estimate, Settings, listed, load_settings

_MOST_POSITIONS = 10_000


def position_propensity(
    source: Any,
    *,
    label: str,
    position: str,
    query: str | Sequence[str] = (),
    item: str | Sequence[str] = (),
    method: Literal["em", "ctr"] = "em",
    where: str | Sequence[str] = (),
    top_examination: float = 1.0,
    min_clicks: int = 50,
    missing: Missing = "error",
) -> Propensities:
    """Estimate each position's chance of being examined. `evaluate` takes it as `propensity`.

    Args:
        source: As for `evaluate`.
        label: The column of clicks.
        position: The column of positions. The smallest is the top.
        query, item: For "em": the columns on which relevance depends.
        method: "em" fits the position-based click model on the (query, item) pairs that were
            seen at several positions. "ctr" is the click rate by position, which is right only on
            randomly ordered traffic.
        where: The rows to estimate from. For "ctr" it must select that traffic.
        top_examination: The top position's propensity, which clicks cannot reveal.
        min_clicks: A position with fewer clicks is pooled with the next ones.
        missing: "drop" leaves out rows with a NaN or null.
    """
    estimate: dict[str, Any] = {"method": method, "query": query, "item": item, "where": where}
    estimate |= {"top_examination": top_examination, "min_clicks": min_clicks}
    keywords = {"label": label, "position": position, "propensity": estimate, "missing": missing}
    settings = load_settings(None, keywords)
    check_estimate(settings.propensity)
    stage = Stage(None, settings.label, [], [], [], None)
    check_plan(settings)
    pipeline = Pipeline(Reading(source, settings, [stage]).load, settings, [stage])
    return estimate_propensities(pipeline, stage, settings)


def check_estimate(estimate: Estimate) -> None:
    if not 0 < estimate.top_examination <= 1:
        raise InputError(
            f"top_examination must be above 0 and at most 1, not {estimate.top_examination}."
        )
    if estimate.min_clicks < 1:
        raise InputError(f"min_clicks must be at least 1, not {estimate.min_clicks}.")
    if estimate.method == "em" and not (estimate.query and estimate.item):
        raise InputError(
            "The method 'em' needs query and item, the columns that relevance depends on."
        )
    if estimate.method == "ctr" and (estimate.query or estimate.item):
        raise InputError("The method 'ctr' uses neither query nor item. Leave them out.")
    if estimate.method == "ctr" and not estimate.where:
        raise InputError(
            "Click rates are propensities only on randomly ordered traffic. Set where to the "
            "condition that selects it (if it is the whole log, one such as 'position >= 0')."
        )


def estimate_propensities(pipeline: Pipeline, stage: Stage, settings: Settings) -> Propensities:
    cells = _cells_in(stage, pipeline)
    return _fit(None if cells is None else [_telling(cells)], stage, settings.propensity)


def estimate_in_parts(log: LargeLog, stage: Stage, settings: Settings) -> Propensities:
    count = parts_for(log.batches.backend, log.rows)
    dealt = log.deal(partial(_deal_cells, stage, count))[0]
    return _fit(
        dealt.parts().fold(lambda cells: [_telling(_added(cells))]), stage, settings.propensity
    )


def _deal_cells(stage: Stage, count: int, pipeline: Pipeline) -> tuple[dict[int, Chunk], None]:
    try:
        cells = _cells_in(stage, pipeline)
    except NoRowsError:
        return {}, None
    return by_hash(cells, _pair_names(cells) or ["position"], count) if cells else {}, None


def _pair_names(cells: Chunk) -> list[str]:
    return [name for name in cells if name.startswith("id ")]


def _cells_in(stage: Stage, pipeline: Pipeline) -> Chunk | None:
    """The rows and clicks of each (query, item) pair at each position; None if there are none.

    With a condition of its own, the estimate may use traffic that is not being evaluated.
    """
    settings = pipeline.settings
    estimate: Estimate = settings.propensity
    assert settings.position is not None
    selection = pipeline.selections.get(stage.name)
    if estimate.where:
        own_rows = replace(stage, where=listed(estimate.where), after=None)
        selection = pipeline.select(own_rows, pipeline.loaded.whole)
    if selection is None or not len(selection.table):
        return None
    ids = [selection.table.ids(name) for name in (*listed(estimate.query), *listed(estimate.item))]
    inputs = Inputs(selection.label, [selection.table.numbers(settings.position)], ids)
    if settings.weight is not None:
        inputs.weight = selection.table.numbers(settings.weight)
    needs = [Needs("position_propensity", score="number", weights=False)]
    rows = check_rows(inputs, needs, "drop" if settings.missing == "drop" else "error")
    assert rows.models[0].values is not None
    positions, places = _distinct_positions(rows.models[0].values)
    pairs = 0 if rows.keys is None else factorize(rows.keys)[0] * np.uint64(len(positions))
    cells, firsts = factorize(pairs + places.astype(np.uint64))
    at = firsts if rows.kept is None else rows.kept[firsts]
    return {f"id {n}": portable(column.subset(at)) for n, column in enumerate(ids)} | {
        "position": rows.models[0].values[firsts].astype(float),
        "rows": np.bincount(cells),
        "clicks": np.bincount(cells, rows.positive),
    }


def _added(cells: Chunk) -> Chunk:
    codes, firsts = numbered(cells, [*_pair_names(cells), "position"])
    return take(cells, firsts) | {
        name: np.bincount(codes, cells[name]) for name in ("rows", "clicks")
    }


def _telling(cells: Chunk) -> tuple[Array, Chunk]:
    """All positions; and the cells of the pairs that were seen at several, with their codes."""
    counts = {name: cells[name] for name in ("position", "rows", "clicks")}
    if names := _pair_names(cells):
        pairs = numbered(cells, names)[0].astype(np.int64)
        counts = take(counts | {"pair": pairs}, np.bincount(pairs)[pairs] > 1)
    return np.unique(cells["position"]), counts


def _fit(parts: list[tuple[Array, Chunk]] | None, stage: Stage, estimate: Estimate) -> Propensities:
    """No pair is in two of the parts."""
    if not parts:
        conditions = " AND ".join(listed(estimate.where) or stage.where) or "the label rules"
        raise InputError(f"No rows are left to estimate propensities from, after {conditions}.")
    positions = _distinct_positions(np.concatenate([own for own, _ in parts]))[0]
    cells = concatenate([own for _, own in parts])
    places, options = (
        np.asarray(np.searchsorted(positions, cells["position"])),
        (estimate.top_examination, estimate.min_clicks),
    )
    if "pair" not in cells:
        rows, clicks = (np.bincount(places, cells[name]) for name in ("rows", "clicks"))
        return Propensities(positions, from_click_rates(rows, clicks, *options))
    apart = np.concatenate([own["pair"] + (at << 32) for at, (_, own) in enumerate(parts)])
    pairs = np.unique(apart, return_inverse=True)[1]
    fit = from_repeated_pairs(
        pairs, places, cells["rows"], cells["clicks"], len(positions), *options
    )
    return Propensities(positions, fit)


def _distinct_positions(values: Array) -> tuple[list[float], Array]:
    positions = np.unique(values)
    if len(positions) > _MOST_POSITIONS:
        raise InputError(
            f"There are {len(positions):,} different positions, over the limit of "
            f"{_MOST_POSITIONS:,}. Cap them, as in LEAST(position, 100)."
        )
    return [int(p) if p == int(p) else p for p in positions.tolist()], positions.searchsorted(
        values
    )


def look_up(table: Table, position: str, by_position: Mapping[float, float]) -> Column:
    """NaN where a row has no position."""
    for place, chance in by_position.items():
        if not 0 < chance <= 1:
            raise InputError(
                f"The propensity of position {place:g} must be above 0 and at most 1, not {chance}."
            )
    numbers = to_numbers(table.numbers(position))
    places, chances = np.array([*sorted(by_position.items()), (np.nan, np.nan)]).T
    found = places.searchsorted(numbers.values)
    present = numbers.unless_missing(np.ones(len(found), bool))
    unknown = present & (places[found] != numbers.values)
    if unknown.any():
        fix = "Add these positions to the propensities, or leave their rows out."
        raise bad_values(
            numbers.source, "a position with a propensity", numbers.values, unknown, fix
        )
    return table.column_of(numbers.source.name, np.where(present, chances[found], np.nan))
