"""Checked rows as chunks, and back.

A list is the rows that share a value: list 0 is all rows, and each slice is another.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rankgauge._types import Array
from rankgauge.columns import roles
from rankgauge.columns.convert import Column
from rankgauge.columns.keys import group_keys
from rankgauge.columns.numbers import Numbers
from rankgauge.columns.rows import Rows, Scores
from rankgauge.dataflow.chunks import Chunk, columns_of, cut
from rankgauge.engines.memory.list_ranks import list_ranks_of
from rankgauge.kernels.jit import read_only

LABEL, WEIGHT, AGE = "label", "weights", "ages"
PER_ROW = (WEIGHT, AGE, "group_weights")
"""The optional columns with a value for each row, named as in `Rows`."""
_LIST_RANK = "list rank "
EXTRA = "extra "
"""The start of an extra column's name, before its key."""


def score_name(model: int) -> str:
    return f"score {model}"


def unscored_name(model: int) -> str:
    return f"unscored {model}"


@dataclass(frozen=True)
class Layout:
    """The columns of the chunks."""

    models: int
    ids: Sequence[str] = ()
    units: Sequence[str] = ()
    views: Sequence[str] = ()
    """For each breakdown, the column that has each row's list."""
    list_count: int = 1
    unranked: Mapping[int, bool] = field(default_factory=dict)
    """The models that lack some scores, with `crowded` for `below_all_scores`."""
    check_units: Callable[[Rows], None] | None = None
    """Raises unless each group lies in one unit."""

    def scores(self, chunk: Chunk, model: int) -> Scores:
        values = read_only(chunk[score_name(model)])
        if model not in self.unranked:
            return Scores(values, values)
        order, floor = roles.below_all_scores(
            values, chunk[unscored_name(model)], self.unranked[model]
        )
        return Scores(read_only(order), floor=floor, as_given=False)

    def rows(self, chunk: Chunk) -> Rows:
        rows = labelled(chunk, [self.scores(chunk, model) for model in range(self.models)])
        rows.id_columns = columns_of(chunk, self.ids)
        if self.ids:
            rows.keys, rows.list_length = read_only(group_keys(rows.id_columns)[0]), 0
        return rows

    def checked_rows(self, chunk: Chunk) -> Rows:
        rows = self.rows(chunk)
        if self.check_units:
            rows.clusters = group_keys(columns_of(chunk, self.units))[0]
            self.check_units(rows)
        return rows

    def lists(self, chunk: Chunk, to_rank: Rows | None = None) -> Iterator[tuple[int, Chunk]]:
        """Yields each list's rows.

        Given the chunk's `Rows` in `to_rank`, slices get list_ranks.
        """
        yield 0, chunk
        if to_rank is not None and self.views:
            chunk = chunk | {f"{_LIST_RANK}{at}": c for at, c in enumerate(list_ranks_of(to_rank))}
        for view in self.views:
            yield from cut(chunk, chunk[view]).items()


def labelled(chunk: Chunk, models: list[Scores]) -> Rows:
    """The chunk's rows as one group."""
    label = chunk[LABEL]
    positive, labels = roles.to_labels(Numbers(Column(LABEL, label), label, None), [], 0)
    rows = Rows(
        read_only(positive), None if labels is None else read_only(labels), models, None, len(label)
    )
    for name in filter(chunk.__contains__, PER_ROW):
        setattr(rows, name, read_only(chunk[name]))
    rows.extras = {n[len(EXTRA) :]: read_only(c) for n, c in chunk.items() if n.startswith(EXTRA)}
    rows.list_ranks = [read_only(chunk[name]) for name in chunk if name.startswith(_LIST_RANK)]
    return rows


def weights_in(chunk: Chunk) -> tuple[Array | None, Array | None]:
    """The rows' weights and ages, as `engines.weights` takes them."""
    weights, ages = (read_only(chunk[name]) if name in chunk else None for name in (WEIGHT, AGE))
    return weights, ages
