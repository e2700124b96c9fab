"""The engine for rows in partitions. Each pass runs the memory engine's code on every chunk."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rankgauge.columns.keys import count_distinct_rows, row_codes
from rankgauge.dataflow.chunks import Chunk, concatenate, cut, only, take
from rankgauge.dataflow.ranges import LIST, SCORE
from rankgauge.engines.memory.all_pairs import counter_of
from rankgauge.engines.memory.grouped import outcomes_of, summarise
from rankgauge.engines.memory.pooled import over_blocks_of
from rankgauge.engines.partitioned.layout import LABEL, Layout, score_name
from rankgauge.engines.partitioned.ledger import Ledger, entries, entries_of_rows
from rankgauge.engines.partitioned.lists import Listing, block_of
from rankgauge.engines.partitioned.pooled import over_ranges
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.engines.protocol import BySubject, Outcomes, Query, RowInfluences
from rankgauge.metrics.definition import Metrics, depth_of
from rankgauge.metrics.sums import Block, PairCounter, Terms, Totals


class PartitionedEngine:
    """An `Engine` whose outcomes get their spreads when its ledger is settled."""

    def __init__(
        self, rows: PartitionedRows, ledger: Ledger | None = None, chance_levels: bool = False
    ) -> None:
        self._rows, self._layout, self._ledger = rows, rows.layout, ledger
        self.models, self.classes = rows.layout.models, rows.sample[score_name(0)].shape[-1]
        self.query = Query(chance_levels, intervals=ledger is not None, influences=True)

    def per_group(self, metrics: Metrics) -> Outcomes:
        ledger, layout = self._ledger, self._layout
        keys = [(at, model) for at in metrics for model in range(self.models)]
        first = ledger.reserve(len(keys) * layout.list_count) if ledger else 0
        subjects = {key: first + at * layout.list_count for at, key in enumerate(keys)}
        work = partial(_summarise_groups, layout, metrics, self.query, subjects)
        terms, means = self._rows.over_groups(work, depth_of(metrics.values()), keeps=bool(ledger))
        found = {slice_: outcomes_of(of_slice, metrics) for slice_, of_slice in means.items()}
        if ledger:
            ledger.enter(terms)
            for slice_, outcomes in found.items():
                for key, outcome in outcomes.items():
                    ledger.open(subjects[key] + slice_, outcome, means[slice_][key].exponent)
        return found

    def pooled(self, metrics: Metrics, bins: int | None) -> Outcomes:
        found: Outcomes = defaultdict(dict)
        for model in range(self.models):
            by_slice = over_ranges(self._rows, metrics, model, bins, self._ledger)
            for slice_, outcomes in by_slice.items():
                found[slice_] |= {(at, model): outcome for at, outcome in outcomes.items()}
        return found

    def row_totals(self, metrics: Metrics) -> dict[int, BySubject[Totals]]:
        return self._rows.lists.fold(partial(_row_totals, self._layout, metrics))

    def add_influences(self, requests: Sequence[RowInfluences]) -> None:
        assert self._ledger is not None
        terms_of: _TermsBySlice = {}
        for request in requests:
            for model, outcome in enumerate(request.outcomes):
                if self._ledger.open(subject := self._ledger.reserve(1), outcome):
                    terms_of.setdefault(request.slice, {})[subject] = (model, request.terms[model])
        if terms_of:
            work = partial(_row_entries, self._rows.lists.listing, terms_of)
            self._ledger.enter(self._rows.pieces.shuffle(work)[0])

    def pair_counters(self, model: int) -> dict[int, PairCounter]:
        lists = self._rows.lists
        return {
            slice_: counter_of(int(lists.totals[slice_][0]), weights.copy, None)
            for slice_, weights in lists.graded_pairs(model).items()
        }

    def distinct_rows(self, model: int) -> dict[int, tuple[int, int]]:
        rows = self._rows
        codes = rows.pieces.map(partial(_distinct_codes, rows.layout, model))
        shuffled = codes.by_key([LIST, SCORE], rows.count * (1 + len(rows.layout.views)))
        counts = shuffled.partitions().fold(_count_codes)
        return {at: (count, int(rows.lists.totals[at][0])) for at, count in counts.items()}

    def against_rest(self, class_: int) -> "PartitionedEngine":
        binary = self._rows.changed(partial(_against_rest, self.models, class_))
        return PartitionedEngine(binary, self._ledger)


type _TermsBySlice = dict[int, dict[int, tuple[int, Callable[[Block], Terms]]]]
"""For each slice and subject: the model, and the function that gives its rows' terms."""


def _summarise_groups(
    layout: Layout,
    metrics: Metrics,
    query: Query,
    subjects: BySubject[int],
    slice_: int,
    groups: Any,
    rows: Chunk,
) -> tuple[dict[int, Chunk], Any]:
    done, found = summarise(groups, metrics, query), []
    for at, used in done.used.items():
        assert used.clusters is not None
        units = take(only(rows, layout.units), used.clusters)
        found += [entries(units, subjects[at, m] + slice_, *t) for m, t in enumerate(used.terms)]
    return {0: concatenate(found)} if found else {}, {slice_: done.means}


def _block(layout: Layout, model: int, chunk: Chunk) -> Block:
    return block_of(chunk, layout.scores(chunk, model).order)


def _row_totals(layout: Layout, metrics: Metrics, chunk: Chunk) -> BySubject[Totals]:
    return {
        (at, model): totals
        for model in range(layout.models)
        for at, totals in over_blocks_of(_block(layout, model, chunk), metrics).items()
    }


def _row_entries(
    listing: Listing, terms_of: _TermsBySlice, chunk: Chunk
) -> tuple[dict[int, Chunk], None]:
    layout, found = listing.layout, []
    for slice_, rows in listing(chunk):
        if jobs := terms_of.get(slice_):
            terms = {at: of(_block(layout, model, rows)) for at, (model, of) in jobs.items()}
            found.append(entries_of_rows(rows, layout.units, terms))
    return {0: concatenate(found)} if found else {}, None


def _distinct_codes(layout: Layout, model: int, chunk: Chunk) -> Chunk:
    found = []
    for slice_, rows in layout.lists(chunk):
        codes = layout.scores(rows, model).order
        codes = codes[np.unique(row_codes(codes), return_index=True)[1]]
        found.append({LIST: np.full(len(codes), slice_), SCORE: codes})
    return concatenate(found)


def _count_codes(chunk: Chunk) -> dict[int, int]:
    by_list = cut(chunk, chunk[LIST])
    return {at: count_distinct_rows(rows[SCORE]) for at, rows in by_list.items()}


def _against_rest(models: int, class_: int, chunk: Chunk) -> Chunk:
    scores = {name: chunk[name][:, class_].copy() for name in map(score_name, range(models))}
    return chunk | scores | {LABEL: (chunk[LABEL] == class_).view(np.uint8)}
