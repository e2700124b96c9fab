"""Weigh the pairs of long lists with real labels, exactly.

A pair lies within one range of scores; or else within one range of labels; or else the two rows'
cells settle it, and the cells are a far shorter list of weighted rows.
"""

from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.columns.roles import widened
from rankgauge.dataflow.chunks import Chunk, cut, length, merged, only, take
from rankgauge.dataflow.datasets import Dataset, sample_size
from rankgauge.dataflow.ranges import LIST, SCORE, Edges, Ranges, is_tie
from rankgauge.engines.memory.all_pairs import exact_pairs
from rankgauge.engines.partitioned.layout import LABEL, WEIGHT, weights_in
from rankgauge.kernels import buckets
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pairs import weigh_cells
from rankgauge.metrics.sums import Block

_TRULY_TIED = "truly tied"
"""The column that says, where scores are places, whether rows tie in pairs not counted yet."""


def weigh_pairs(rows: Dataset, count: int, sample: Chunk, by_score: Ranges) -> dict[int, Array]:
    """Each list's concordant, discordant and tied weight."""
    weights = _by_list(by_score.fold(lambda _, place, chunk: _within(place, chunk)))
    if not len(by_score.edges.values):
        return weights
    coarse = rows.map(partial(_with_places, by_score.edges))
    shuffled, found = Ranges(coarse, count, LABEL, sample[LABEL]).run(_across_scores)
    weights = merged(weights, _by_list(found))
    cells, left = shuffled.pieces(), shuffled.rows
    if rows.backend.partition_rows < left < count // 2:
        sample = cells.sample(sample_size(rows.backend, left))
        rest = weigh_pairs(cells, left, sample, Ranges(cells, left, SCORE, sample[SCORE]))
    else:
        rest = cells.by_key([LIST], left).partitions().fold(_of_each_list)
    return dict(merged(weights, rest))


def _by_list(found: dict[int, dict[int, Array]]) -> dict[int, Array]:
    return {list_: np.sum(list(by_place.values()), axis=0) for list_, by_place in found.items()}


def _exact(chunk: Chunk) -> Array:
    labels, scores = (read_only(widened(chunk[name])) for name in (LABEL, SCORE))
    return exact_pairs(Block(labels, scores, weights_in(chunk)[0]))


def _within(place: int, chunk: Chunk) -> Array:
    weights = np.zeros(3) if is_tie(place) else _exact(chunk)
    if weights[2] and not (tied := chunk.get(_TRULY_TIED, np.True_)).all():
        weights[2] = _exact(take(chunk, tied))[2] if tied.any() else 0
    return weights


def _of_each_list(chunk: Chunk) -> dict[int, Array]:
    return {list_: _within(0, rows) for list_, rows in cut(chunk, chunk[LIST]).items()}


def _with_places(edges: Edges, chunk: Chunk) -> Chunk:
    places = edges.places(chunk[SCORE])
    kept = only(chunk, (LIST, LABEL, WEIGHT))
    return kept | {SCORE: places, _TRULY_TIED: is_tie(places) & chunk.get(_TRULY_TIED, True)}


def _across_scores(list_: int, place: int, chunk: Chunk) -> tuple[Chunk, Any]:
    layout = buckets.by_code(chunk[SCORE], int(chunk[SCORE].max()) + 1)
    (weights,) = layout.scatter([chunk.get(WEIGHT, np.ones(length(chunk)))])
    totals = weigh_cells(weights, layout.bounds[::2].copy())
    (scores,) = totals.nonzero()
    cells = {
        LIST: np.full(len(scores), list_),
        LABEL: np.full(len(scores), place, np.float32),
        SCORE: scores.astype(np.float32),
        WEIGHT: totals[scores],
        _TRULY_TIED: np.isin(scores, chunk[SCORE][chunk[_TRULY_TIED]]),
    }
    return cells, _within(place, chunk)
