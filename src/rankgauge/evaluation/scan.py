"""Take one objective's checked rows out of a large log's batches, and shuffle them by group."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from rankgauge._types import Array, Slice
from rankgauge.columns.checks import Inputs, NoRowsError, check_rows
from rankgauge.columns.convert import Column
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.numbers import to_numbers
from rankgauge.columns.roles import below_all_scores, least_of, widened
from rankgauge.columns.rows import Rows
from rankgauge.columns.series import column_to_series
from rankgauge.dataflow.chunks import (
    Chunk,
    Least,
    Most,
    Sample,
    by_hash,
    concatenate,
    merged,
    numbered,
    only,
    portable,
    take,
)
from rankgauge.dataflow.datasets import partitions_for, sample_size
from rankgauge.diagnosis.inspected import SHOWN_AT, Extent
from rankgauge.engines.partitioned.layout import (
    LABEL,
    PER_ROW,
    WEIGHT,
    Layout,
    score_name,
    top_exponent,
    unscored_name,
)
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.evaluation.objectives import check_groups_lie_in_clusters, inputs_of
from rankgauge.evaluation.request import Request, Task
from rankgauge.io.batches import ROW
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pointwise import add_values
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.breakdowns import break_down, require_few_slices
from rankgauge.pipeline.pipeline import Pipeline, Selection
from rankgauge.pipeline.plan import Stage
from rankgauge.pipeline.table import Table
from rankgauge.report.propensities import Propensities
from rankgauge.report.records import RowCounts
from rankgauge.runtime.errors import InputError

POSITION = "position"


@dataclass(frozen=True)
class View:
    """One breakdown of a large log."""

    texts: list[str]
    examples: Chunk
    """A row of each slice."""
    lists: Array
    """Each example's list."""
    slices: dict[int, Slice]
    """By list, in the order of their values."""

    def lists_of(self, table: Table) -> Array:
        own = _distinct(self.texts, table)
        codes, firsts = numbered(concatenate([self.examples, own[0]]), self.texts)
        of_codes = np.zeros(len(firsts), self.lists.dtype)
        of_codes[codes[: len(self.lists)]] = self.lists
        if not (found := of_codes[codes[len(self.lists) :]]).all():
            raise InputError("The source changed while it was read. Run again once it is whole.")
        return found[own[1]]


def _distinct(texts: list[str], table: Table) -> tuple[Chunk, Array]:
    """The distinct rows of these columns, and each row's."""
    columns = [table.column(text) for text in texts]
    codes, firsts = number_rows(columns)
    require_few_slices(texts, len(firsts))
    examples = (column_to_series(column.subset(firsts.astype(np.intp))) for column in columns)
    return dict(zip(texts, examples, strict=True)), codes


@dataclass(frozen=True)
class _Slices:
    """A summary: the distinct rows, and the text columns among them with their sources."""

    rows: Chunk
    as_text: dict[str, str]

    def __add__(self, other: "_Slices") -> "_Slices":
        both = concatenate([self.rows, other.rows])
        firsts = numbered(both, list(both))[1]
        require_few_slices(list(both), len(firsts))
        return _Slices(take(both, firsts), self.as_text)


def _slices_in(breakdowns: list[list[str]], pipeline: Pipeline) -> tuple[_Slices, ...]:
    table = pipeline.loaded.filtered
    return tuple(
        _Slices(
            _distinct(texts, table)[0],
            {text: table.spelt_out(text) for text in texts if table.is_text(text)},
        )
        for texts in breakdowns
    )


def views_of(log: BatchedLog, breakdowns: list[list[str]]) -> list[View]:
    views, first = [], 1
    for found in log.fold(partial(_slices_in, breakdowns)) if breakdowns else ():
        types = {text: log.reader.known.types[source] for text, source in found.as_text.items()}
        table = replace(
            log.reader.table(found.rows, {}), as_text=set(types), types=types, id_texts=None
        )
        breakdown = break_down(table, list(found.rows))
        slices = {first + code: slice_ for code, slice_ in breakdown.slices.items()}
        views.append(View(list(found.rows), found.rows, breakdown.codes + np.uint32(first), slices))
        first += len(slices)
    return views


@dataclass(frozen=True)
class Scan:
    """What is done with each batch."""

    task: Task
    views: Sequence[View]
    estimated: Propensities | None
    parts: int
    sample_size: int
    diagnosis: bool

    def __call__(self, pipeline: Pipeline) -> tuple[dict[int, Chunk], Any]:
        filtered, stage = pipeline.loaded.filtered, self.task.stage
        if not len(filtered):
            return {}, None
        selection = selection_of(pipeline, stage)
        counts = {"read": len(filtered), "selecting": dict(selection.dropped)}
        if not len(selection.table):
            return {}, counts
        inputs = inputs_of(pipeline, self.task, selection, self.estimated)
        needs, missing = [metric.needs for metric in self.task.metrics], pipeline.settings.missing
        for column in inputs.scores:  # a batch without any list of scores has no width to check
            if missing == "drop" and column.nulls is not None and column.nulls.all():
                inputs, needs = replace(inputs, scores=[column]), []
        try:
            rows = check_rows(inputs, needs, missing)
        except NoRowsError as error:
            return {}, counts | {"checking": error.dropped, "emptied": Most(str(error))}
        chunk, layout = self._chunk(pipeline, selection, inputs, rows)
        facts = {
            "checking": rows.dropped,
            "layout": _Same(layout),
            "fingerprint": Fingerprint.of(chunk, layout),
            "graded": int(rows.labels is not None),
            "sample": Sample.of(chunk, self.sample_size),
            "unscored": np.array(
                [np.count_nonzero(chunk.get(unscored_name(m), 0)) for m in range(layout.models)]
            ),
        }
        if self.diagnosis or pipeline.settings.missing == "unranked":
            facts["ends"] = _ends(chunk, layout)
        if self.diagnosis and (top := top_exponent(chunk)) is not None:
            facts["top"] = Most(top)
        return by_hash(chunk, layout.ids, self.parts if layout.ids else 1), counts | facts

    def _chunk(
        self, pipeline: Pipeline, selection: Selection, inputs: Inputs, rows: Rows
    ) -> tuple[Chunk, Layout]:
        settings, table = pipeline.settings, selection.table

        def kept(column: Column) -> Column:
            return column if rows.kept is None else column.subset(rows.kept)

        chunk: Chunk = {LABEL: rows.positive if rows.labels is None else rows.labels}
        if inputs.label and to_numbers(inputs.label, keep_order=True).ranked:
            chunk[LABEL] = _as_floats(kept(inputs.label))
        for model, (scores, column) in enumerate(zip(rows.models, inputs.scores, strict=True)):
            chunk[score_name(model)] = (
                scores.order
                if scores.as_given
                else _as_floats(kept(column)).reshape(scores.order.shape)
            )
            if settings.missing == "unranked":
                chunk[unscored_name(model)] = (
                    np.zeros(len(rows), bool)
                    if scores.floor is None
                    else scores.order == scores.floor
                )
        chunk |= {name: values for name in PER_ROW if (values := getattr(rows, name)) is not None}
        names: dict[int, str] = {}
        units = inputs.cluster or ([table.column(ROW)] if settings.intervals else [])
        for column in (*inputs.ids, *units):
            if id(column) not in names:
                names[id(column)] = f"id {len(names)}"
                chunk[names[id(column)]] = portable(kept(column))
        views = [f"view {at}" for at in range(len(self.views))]
        for name, view in zip(views, self.views, strict=True):
            lists = selection.narrowed(view.lists_of(pipeline.loaded.filtered))
            chunk[name] = lists if rows.kept is None else lists[rows.kept]
        if rows.propensities is not None:  # without positions, equal propensities stand for them
            places = kept(table.numbers(settings.position)) if settings.position else None
            chunk[POSITION] = (
                (_as_floats(places, np.nan) if places else rows.propensities + 0)
                .astype(float)
                .view(np.uint64)
            )
        if self.diagnosis and settings.position:
            chunk[SHOWN_AT] = column_to_series(kept(table.column(settings.position)))
        ids, of_units = (
            [names[id(column)] for column in columns] for columns in (inputs.ids, units)
        )
        return chunk, Layout(
            len(rows.models), ids, of_units, views, 1 + sum(len(v.slices) for v in self.views)
        )


def selection_of(pipeline: Pipeline, stage: Stage) -> Selection:
    """The stage may be a variation of one of the pipeline's."""
    if stage in pipeline.stages:
        return pipeline.selections[stage.name]
    return pipeline.select(stage, pipeline.loaded.filtered)


def _as_floats(column: Column, gap: float = 0) -> Array:
    """The values themselves, where the checks gave ranks, which mean nothing in another batch."""
    numbers, ranks = to_numbers(column), to_numbers(column, keep_order=True)
    if ranks.ranked and len(np.unique(numbers.values)) < len(np.unique(ranks.values)):
        raise InputError(
            f"{column.name} has values that 64-bit floats cannot tell apart, which only a log in "
            "memory can. If they may tie, cast it to DOUBLE."
        )
    values = widened(numbers.values)
    return values if numbers.missing is None else np.where(numbers.missing, gap, values)


def _ends(chunk: Chunk, layout: Layout) -> dict[int, tuple[Least, Most]]:
    """Of each model's scores."""
    ends = {}
    for model in range(layout.models):
        scores, unscored = chunk[score_name(model)], chunk.get(unscored_name(model))
        if len(scores := scores if unscored is None else scores[~unscored]):
            ends[model] = (Least(scores.min()), Most(scores.max()))
    return ends


@dataclass(frozen=True)
class _Same:
    """A summary that is equal in all batches."""

    value: Any

    def __add__(self, _: "_Same") -> "_Same":
        return self


@dataclass(frozen=True)
class Fingerprint:
    """A summary that tells a log from a changed one: rows, and sums of its numbers."""

    rows: int = 0
    sums: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, chunk: Chunk, layout: Layout) -> "Fingerprint":
        labels = read_only(chunk[LABEL])
        sums = [add_values(read_only(c), None) for c in only(chunk, [LABEL, WEIGHT]).values()]
        for scores in (read_only(chunk[score_name(model)]) for model in range(layout.models)):
            sums.append(add_values(scores.ravel(), None))
            sums += [add_values(scores, labels)] if scores.ndim == 1 else []
        return cls(len(labels), np.array(sums))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, merged(self.sums, other.sums))

    def matches(self, other: "Fingerprint") -> bool:
        """Other batches round the sums in another way."""
        is_alike = (self.rows, len(self.sums)) == (other.rows, len(other.sums))
        return is_alike and np.allclose(self.sums, other.sums, 1e-10, 1e-9, equal_nan=True)


@dataclass(frozen=True)
class Scanned:
    counts: RowCounts
    rows: PartitionedRows | None = None
    """None if there are none."""
    emptied: str | None = None
    """Why the checks left none."""
    binary: bool = True
    extent: Extent = field(default_factory=lambda: Extent([], None))
    fingerprint: Fingerprint = Fingerprint()


def scan(
    log: BatchedLog,
    request: Request,
    task: Task,
    views: Sequence[View],
    estimated: Propensities | None,
    diagnosis: bool,
) -> Scanned:
    backend, stage = log.batches.backend, task.stage
    size = sample_size(backend, log.rows * (1 + len(views)))
    shuffled, facts = log.shuffle(
        Scan(task, views, estimated, partitions_for(backend, log.rows), size, diagnosis)
    )
    counts = RowCounts(
        facts["read"], facts["selecting"] | dict(sorted(facts.get("checking", {}).items()))
    )
    if counts.used != shuffled.rows:
        raise InputError(
            f"{counts.used:,} rows were checked, but {shuffled.rows:,} were kept. Run again."
        )
    if not shuffled.rows:
        return Scanned(counts, emptied=facts["emptied"].value if "emptied" in facts else None)
    unscored = facts["unscored"].tolist()
    counts.scored_shares = {
        name: 1 - n / shuffled.rows for name, n in zip(request.models, unscored, strict=True)
    }
    ends, unranked = [], {}
    for model, lacking in enumerate(unscored):
        extremes = [end.value for end in facts.get("ends", {}).get(model, ())] or [0, 0]
        scores = np.array(extremes, facts["sample"].rows[score_name(model)].dtype)
        if lacking:
            unranked[model] = bool(scores[0] == least_of(scores))
            scores = below_all_scores(scores, np.array([True, False]), unranked[model])[0]
        ends.append(tuple(scores))
    layout = replace(facts["layout"].value, unranked=unranked)
    grouped = any(metric.needs.groups for metric in task.metrics)
    if request.settings.intervals and grouped and not set(stage.cluster) <= set(stage.group):
        layout = replace(layout, check_units=partial(check_groups_lie_in_clusters, stage=stage))
    extent = Extent(ends, facts["top"].value if facts.get("top") else None)
    return Scanned(
        counts,
        PartitionedRows.of(shuffled, layout, facts["sample"].rows),
        None,
        not facts["graded"],
        extent,
        facts["fingerprint"],
    )
