"""Compute metrics over all rows, from ranges of scores or from blocks of rows."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from rankgauge._types import Array
from rankgauge.kernels import buckets, pairs
from rankgauge.kernels.cells import from_runs
from rankgauge.kernels.jit import as_words, read_only
from rankgauge.kernels.placements import place_rows
from rankgauge.kernels.sorting import direction_of
from rankgauge.metrics.definition import Metric, Metrics
from rankgauge.metrics.sums import Block, Classes, ScoreRange, Totals, surround
from rankgauge.runtime.threads import in_threads, over_blocks

_BLOCK_VALUES = 1 << 17  # two float64 temporaries of this length fit the cache
_LIGHT_BLOCK_VALUES = 1 << 20


def _add_up(parts: Sequence[dict[int, Totals]]) -> dict[int, Totals]:
    return {at: reduce(operator.add, [part[at] for part in parts]) for at in parts[0]}


def over_blocks_of(rows: Block, metrics: Metrics) -> dict[int, Totals]:
    """The sums of per-row metrics."""

    def work(span: slice) -> dict[int, Totals]:
        block = rows[span]
        return {at: metric.compute(block) for at, metric in metrics.items()}

    def is_light(metric: Metric) -> bool:
        return getattr(metric.definition, "is_light", False) and not any(metric.options.values())

    values = _LIGHT_BLOCK_VALUES if all(map(is_light, metrics.values())) else _BLOCK_VALUES
    return _add_up(over_blocks(work, len(rows.labels), max(values // rows.scores[0].size, 1)))


def _range_starts(rising: Array) -> Array:
    """Where each range of the rising scores starts, and the end. No tie is cut."""
    starts = rising.searchsorted(rising[:: buckets.BUCKET_ROWS])
    return np.append(np.unique(starts), len(rising)).astype(np.uint32)


def over_ranges_of(
    rows: Block, metrics: Metrics, placing: bool = False, whole: ScoreRange | None = None
) -> tuple[dict[int, Totals], Block | None]:
    """The sums of pooled metrics; and if `placing`, the rows with placements for scores.

    `whole` describes these rows, if they are only one range of a larger log.
    """
    columns = [column for column in (rows.scores, rows.weights) if column is not None]
    if placing or not (step := direction_of(rows.scores)):
        layout = buckets.by_score(rows.scores, rows.labels)
        all_bounds, (scores, *weights) = layout.bounds, layout.scatter(columns)
    else:
        labels, *columns = (
            read_only(np.ascontiguousarray(c[::step])) for c in (rows.labels, *columns)
        )
        all_bounds, (scores, *weights) = from_runs(_range_starts(columns[0]), labels, columns)
    totals = pairs.weigh_cells(weights[0], all_bounds) if weights else np.diff(all_bounds)
    spans = [slice(*ends) for ends in pairwise(all_bounds[::2].tolist())]
    ranges = [
        ScoreRange(span.stop - span.start, Classes(*own))
        for span, own in zip(spans, totals.reshape(-1, 2).tolist(), strict=True)
    ]
    surround(ranges, *((whole.below, whole.above) if whole else ()))
    if placing:  # they take the place of a column that is no longer needed by then
        placements = weights[0] if weights else as_words(scores)
        if whole:  # counts may then pass 32 bits
            placements = np.empty(len(scores))

    def work(at: int) -> dict[int, Totals]:
        span, bounds = spans[at], all_bounds[2 * at : 2 * at + 3]
        cells = (scores[span], weights[0][span] if weights else None, bounds - bounds[0])
        own = replace(ranges[at], cells=cells)
        found = {position: metric.compute(own) for position, metric in metrics.items()}
        if placing:
            place_rows(*cells, own.below, placements[span])
        return found

    found = _add_up(in_threads(work, range(len(ranges))))
    return found, replace(rows, scores=layout.restore(placements)) if placing else None
