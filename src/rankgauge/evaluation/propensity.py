"""Propensities by position: estimated from a log, or looked up for its rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.checks import Inputs, NoRowsError, check_rows
from rankgauge.columns.convert import Column
from rankgauge.columns.needs import Needs
from rankgauge.columns.numbers import bad_values, to_numbers
from rankgauge.config.settings import Estimate, Settings, listed
from rankgauge.dataflow.chunks import Chunk, added_up, by_hash, numbered, portable, take
from rankgauge.dataflow.datasets import Dataset, partitions_for
from rankgauge.kernels.distinct import factorize
from rankgauge.pipeline.log import Log
from rankgauge.pipeline.pipeline import Pipeline
from rankgauge.pipeline.plan import Stage
from rankgauge.pipeline.table import Table
from rankgauge.report.propensities import Propensities
from rankgauge.runtime.errors import InputError
from rankgauge.stats.propensity import Cells, from_click_rates, from_repeated_pairs

_MOST_POSITIONS = 10_000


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


def estimate_propensities(log: Log, stage: Stage, settings: Settings) -> Propensities:
    count = partitions_for(log.backend, log.rows)
    shuffled, positions = log.shuffle(partial(_shuffle_cells, stage, count))
    if not shuffled.rows:
        after = " AND ".join(listed(settings.propensity.where) or stage.where) or "the label rules"
        raise InputError(f"No rows are left to estimate propensities from, after {after}.")
    cells = shuffled.partitions().map(partial(added_up, sums=("rows", "clicks"))).map(_informative)
    if settings.propensity.method == "em":  # store the few that are left, for the fit's passes
        cells = cells.shuffle(partial(_shuffle_pairs, count))[0].partitions()
    return _fit(cells, positions, settings.propensity)


def _positions_in(cells: Chunk) -> dict[float, None]:
    """The distinct positions, as a summary."""
    return dict.fromkeys(np.unique(cells["position"]).tolist())


def _shuffle_pairs(count: int, cells: Chunk) -> tuple[dict[int, Chunk], None]:
    return by_hash(cells, _pair_names(cells) or ["position"], count), None


def _shuffle_cells(stage: Stage, count: int, pipeline: Pipeline) -> tuple[dict[int, Chunk], Any]:
    try:
        cells = _cells_in(stage, pipeline)
    except NoRowsError:
        return {}, None
    return (_shuffle_pairs(count, cells)[0], _positions_in(cells)) if cells else ({}, None)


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


def _informative(cells: Chunk) -> Chunk:
    """Drops the cells of pairs seen at only one position, which say nothing about its effect."""
    if not (names := _pair_names(cells)):
        return cells
    pairs = numbered(cells, names)[0]
    return take(cells, np.flatnonzero(np.bincount(pairs)[pairs] > 1))


def _fit(cells: Dataset, found: Mapping[float, None], estimate: Estimate) -> Propensities:
    """Fits the propensities. Each pair's cells must lie in one chunk."""
    positions = _distinct_positions(np.array(list(found)))[0]
    fit = from_repeated_pairs if estimate.method == "em" else from_click_rates

    def fold(summarise: Callable[[Cells], Any]) -> Any:
        return cells.fold(partial(_summary_of, summarise, positions))

    options = (estimate.top_examination, estimate.min_clicks)
    return Propensities(positions, fit(fold, len(positions), *options))


def _summary_of(summarise: Callable[[Cells], Any], positions: list[float], cells: Chunk) -> Any:
    places = np.asarray(np.searchsorted(positions, cells["position"]))
    pairs = numbered(cells, names)[0] if (names := _pair_names(cells)) else places
    return summarise(Cells(pairs, places, cells["rows"], cells["clicks"]))


def _distinct_positions(values: Array) -> tuple[list[float], Array]:
    positions = np.unique(values)
    if len(positions) > _MOST_POSITIONS:
        raise InputError(
            f"There are {len(positions):,} different positions, over the limit of "
            f"{_MOST_POSITIONS:,}. Cap them, as in CASE WHEN position > 100 THEN 100 ELSE "
            "position END."
        )
    plain = [int(p) if p == int(p) else p for p in positions.tolist()]
    return plain, positions.searchsorted(values)


def look_up(table: Table, position: str, by_position: Mapping[float, float]) -> Column:
    """Each row's propensity, from its position; NaN where it has none."""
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
