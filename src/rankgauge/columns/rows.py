"""The checked rows of one evaluation, as engines take them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rankgauge._types import Array
from rankgauge.columns.convert import Column

_PER_ROW = ("positive", "labels", "keys", "clusters", "weights", "ages", "group_weights")


@dataclass(slots=True)
class Scores:
    """One model's scores. Both arrays are matrices if the input was."""

    order: Array
    """Numbers that are ordered exactly as the scores are."""
    values: Array | None = None
    """The scores as machine numbers, if a metric does arithmetic on them."""
    floor: float | None = None
    """The value that `order` holds in the rows without a score, and in no others."""
    scored_share: float = 1.0
    as_given: bool = True
    """Whether `order` holds the scores themselves, without ranks or stand-ins for missing ones."""


@dataclass(slots=True)
class Rows:
    """Read-only arrays of one length. Every row weighs more than 0."""

    positive: Array
    labels: Array | None
    """The labels, or None if they are all 0 or 1."""
    models: list[Scores]
    keys: Array | None = None
    list_length: int = 0
    """If not 0, there are no keys, and each run of this many rows is a group."""
    clusters: Array | None = None
    """Keys of the independent units, which hold whole groups. Without them, rows are the units."""
    weights: Array | None = None
    ages: Array | None = None
    """Each row's age in half-lives. Its weight is multiplied by 2^-age."""
    group_weights: Array | None = None
    """The custom weight of each row's group, or NaN where it has none."""
    extras: dict[str, Array] = field(default_factory=dict)
    """The extra columns that `Needs.columns` names, by key."""
    list_ranks: Sequence[Array] = ()
    """Each row's rank in its whole group, for top-K in slices; see `engines.memory.list_ranks`."""
    id_columns: Sequence[Column] = ()
    kept: Array | None = None
    """Each row's position in the input, if rows were dropped."""
    dropped: dict[str, int] = field(default_factory=dict)
    """The number of dropped rows, by reason."""

    def __len__(self) -> int:
        return len(self.positive)

    @property
    def any_labels(self) -> Array:
        """The labels, whether they are binary or not."""
        return self.positive if self.labels is None else self.labels

    def of_kept(self, column: Column) -> Column:
        """A column of the input, without the rows that were dropped."""
        return column if self.kept is None else column.subset(self.kept)

    def ids_at(self, rows: Array) -> list[Any]:
        """The ids in these rows, one array or Polars series for each column of the key."""
        rows = rows if self.kept is None else self.kept[rows]
        return [column.take(rows) for column in self.id_columns]

    def arrays(self) -> list[Array]:
        """Every array with an entry for each row, once."""
        found = [getattr(self, name) for name in _PER_ROW]
        found += [*self.list_ranks, *self.extras.values()]
        found += [array for model in self.models for array in (model.order, model.values)]
        return list({id(array): array for array in found if array is not None}.values())

    def with_arrays(self, instead: Callable[[Array], Array]) -> "Rows":
        """A copy in which each of `arrays` is replaced by what `instead` makes of it."""
        others = {id(array): instead(array) for array in self.arrays()}
        changes: dict[str, Any] = {name: others.get(id(getattr(self, name))) for name in _PER_ROW}
        models = [
            replace(model, order=others[id(model.order)], values=others.get(id(model.values)))
            for model in self.models
        ]
        changes["list_ranks"] = [others[id(array)] for array in self.list_ranks]
        changes["extras"] = {key: others[id(array)] for key, array in self.extras.items()}
        return replace(self, models=models, **changes)
