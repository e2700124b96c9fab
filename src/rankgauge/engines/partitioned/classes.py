"""Multiclass metrics of each list, from each class against the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk
from rankgauge.engines.partitioned.layout import LABEL, WEIGHT, score_name
from rankgauge.engines.partitioned.ledger import Ledger
from rankgauge.engines.partitioned.pooled import Metrics, Outcomes, enter_terms
from rankgauge.engines.partitioned.rows import PartitionedRows
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.multiclass import terms_of_mix
from rankgauge.metrics.sums import Outcome, Pending, Terms

Compute = Callable[[PartitionedRows, Metrics, Ledger | None], Outcomes]


def _against_rest(models: int, class_: int, chunk: Chunk) -> Chunk:
    scores = {name: chunk[name][:, class_].copy() for name in map(score_name, range(models))}
    return chunk | scores | {LABEL: (chunk[LABEL] == class_).view(np.uint8)}


def _class_weights(classes: int, chunk: Chunk) -> Array:
    return np.bincount(chunk[LABEL].astype(np.intp), chunk.get(WEIGHT), classes)


def _mix(by_class: Array, chunk: Chunk) -> Terms:
    return terms_of_mix(by_class, chunk[LABEL].astype(np.intp), chunk.get(WEIGHT))


@dataclass
class _Classes:
    """`OneVsRest` for one list."""

    list_: int
    weights: list[float]
    by_class: Callable[[Metric], Sequence[Outcomes]]
    ledger: Ledger | None
    mixes: dict[int, Callable[[Chunk], Terms]] = field(default_factory=dict)

    def outcomes(self, metric: Metric, model: int) -> list[Outcome]:
        return [outcomes[self.list_, 0, model] for outcomes in self.by_class(metric)]

    def influence_of_mix(self, by_class: Array, mean: float) -> Pending | None:
        if self.ledger is None:
            return None
        self.mixes[subject := self.ledger.reserve(1)] = partial(_mix, by_class)
        return self.ledger.open(subject, mean)


def over_classes(
    compute: Compute, rows: PartitionedRows, metrics: Metrics, ledger: Ledger | None
) -> Outcomes:
    classes, models = rows.sample[score_name(0)].shape[1], rows.layout.models
    done: dict[Metric, list[Outcomes]] = {}

    def by_class(metric: Metric) -> list[Outcomes]:
        if metric not in done:
            binary = (rows.changed(partial(_against_rest, models, at)) for at in range(classes))
            done[metric] = [compute(of_class, {0: metric}, ledger) for of_class in binary]
        return done[metric]

    weights = rows.lists.fold(partial(_class_weights, classes))
    lists = [_Classes(at, of_list.tolist(), by_class, ledger) for at, of_list in weights.items()]
    outcomes = {
        (of_list.list_, at, model): metric.compute(of_list, model)
        for of_list in lists
        for at, metric in metrics.items()
        for model in range(models)
    }
    if ledger:
        enter_terms(
            rows, ledger, {of_list.list_: of_list.mixes for of_list in lists if of_list.mixes}
        )
    return outcomes
