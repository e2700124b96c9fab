"""The metrics of an epoch. Each constructor also takes the keywords of `torchmetrics.Metric`."""

from collections.abc import Sequence
from typing import Any, Literal

from torch import Tensor

from rankgauge.columns.needs import NAMED_COLUMN
from rankgauge.columns.tensors import argument_of
from rankgauge.metrics import graded, pair, pointwise, top_k
from rankgauge.metrics.definition import Metric, PerRow
from rankgauge.metrics.parameters import Count, Flag
from rankgauge.metrics.registry import parse_metric
from rankgauge.metrics.sums import Outcome
from rankgauge.runtime.errors import InputError
from rankgauge.torch import batch_sums
from rankgauge.torch.tallied import Tallied
from rankgauge.torch.tallies import Histogram, StoredRows, Tally

Weighting = Literal["impressions", "clicks", "uniform", "pairs"]
Ties = Literal["half", "strict"]

_RECALL = top_k.RECALL


def _smallest_tally(metric: Metric) -> Tally:
    if isinstance(metric.definition, PerRow):
        return batch_sums.of_rows(metric)
    if metric.definition == pair.AUC and metric.needs.bins:
        return Histogram(metric.needs.bins)
    return StoredRows([metric])


class Ungrouped(Tallied):
    def __init__(self, metric: Metric, tally: Tally | None = None, **options: Any) -> None:
        super().__init__([metric], tally or _smallest_tally(metric), **options)

    def update(self, preds: Any, target: Any, *, weight: Any = None) -> None:
        """Adds a batch. A row of weight 0 is left out, whatever it holds."""
        self._take(scores=preds, labels=target, weights=weight)


class _Grouped(Tallied):
    higher_is_better = True

    def __init__(self, metric: Metric, **options: Any) -> None:
        if metric.needs.group_weights:
            raise InputError("For custom weights, use MetricSet, and pass group_weight to update.")
        super().__init__([metric], StoredRows([metric]), **options)

    def update(self, preds: Any, target: Any, grouping_key: Any, *, weight: Any = None) -> None:
        """Adds a batch. `grouping_key` holds integers or strings, or is a tuple of columns."""
        self._take(scores=preds, labels=target, keys=grouping_key, weights=weight)


class AUC(Ungrouped):
    """The exact `auc` of all rows. With `thresholds`, a binned one in constant memory.

    >>> import torch
    >>> AUC()(torch.tensor([0.1, 0.4, 0.35, 0.8]), torch.tensor([0, 0, 1, 1])).item()
    0.75
    """

    higher_is_better = True

    def __init__(self, thresholds: int | None = None, **options: Any) -> None:
        super().__init__(pair.AUC.bind({"thresholds": thresholds}), **options)


class GroupedAUC(_Grouped):
    """`gauc`, by default as the plain mean over groups. A group may span batches and ranks."""

    def __init__(
        self,
        *,
        weighting: Weighting = "uniform",
        min_positives: int = 1,
        min_rows: int = 1,
        **options: Any,
    ) -> None:
        given = {"weighting": weighting, "min_positives": min_positives, "min_rows": min_rows}
        super().__init__(pair.GAUC.bind(given), **options)


class XAUC(Ungrouped):
    """`xauc`: exact, unless `sample_ratio` or `max_pairs` asks for a sample of pairs.

    `in_batch` gives the mean of each batch's exact value instead, in constant memory.
    """

    higher_is_better = True

    def __init__(
        self,
        sample_ratio: float | None = None,
        max_pairs: int | None = None,
        in_batch: bool = False,
        *,
        ties: Ties = "half",
        seed: int = 0,
        **options: Any,
    ) -> None:
        sample = {"sample_ratio": sample_ratio, "max_pairs": max_pairs, "seed": seed}
        metric, tally = graded.XAUC.bind({"ties": ties, **sample}), None
        if Flag("in_batch", False, "").check(in_batch):
            metric = graded.XAUC.bind({"ties": ties})
            tally = batch_sums.mean_of_batches(metric)
        super().__init__(metric, tally, **options)

    def _description(self) -> str:
        return super()._description() + ("" if isinstance(self._tally, StoredRows) else " in batch")


class GroupedXAUC(_Grouped):
    """`gxauc`, by default weighted by group size. It is exact whatever `max_pairs_per_group` is."""

    def __init__(
        self,
        max_pairs_per_group: int | None = None,
        *,
        ties: Ties = "half",
        weighting: Weighting = "impressions",
        min_rows: int = 1,
        **options: Any,
    ) -> None:
        if max_pairs_per_group is not None:
            Count("max_pairs_per_group", None, "", least=1).check(max_pairs_per_group)
        given = {"ties": ties, "weighting": weighting, "min_rows": min_rows}
        super().__init__(graded.GXAUC.bind(given), **options)


class RecallAtK(Ungrouped):
    """All hits in the top K over all positives, for matrices with a list in each row.

    `weight` is 0 or 1, for each list or for each entry.
    """

    higher_is_better = True
    _takes_lists = True

    def __init__(self, top_k: int = 5, **options: Any) -> None:
        k = Count("top_k", None, "", least=1).check(top_k)
        metric = _RECALL.bind({"k": k, "average": "micro"}, f"recall@{k}")
        super().__init__(metric, batch_sums.of_lists(metric), **options)


class NormalizedEntropy(Ungrouped):
    """`ne`: the log loss over that of the mean label, which is kept `eta` away from 0 and 1."""

    higher_is_better = False

    def __init__(
        self,
        eta: float = 1e-12,
        *,
        logits: bool = False,
        negative_sampling_rate: float | None = None,
        **options: Any,
    ) -> None:
        given = {"eta": eta, "logits": logits, "negative_sampling_rate": negative_sampling_rate}
        super().__init__(pointwise.NE.bind(given), **options)


class UniqueRatio(Tallied):
    """The mean, over batches that are not empty, of their distinct rows over all of their rows."""

    higher_is_better = True

    def __init__(self, **options: Any) -> None:
        metric = pointwise.UNIQUE_RATIO.bind({})
        super().__init__([metric], batch_sums.mean_of_batches(metric), **options)

    def update(self, codes: Any, *, weight: Any = None) -> None:
        self._take(scores=codes, weights=weight)


class _Named(Tallied):
    def update(
        self,
        preds: Any,
        target: Any = None,
        grouping_key: Any = None,
        *,
        weight: Any = None,
        propensity: Any = None,
        group_weight: Any = None,
        **columns: Any,
    ) -> None:
        """Adds a batch. `propensity` is for debiased_gauc, `group_weight` for custom weights.

        Further keywords are the columns that the metrics' parameters name.
        """
        extras = {NAMED_COLUMN + name: values for name, values in columns.items()}
        for key in extras.keys() - self._used.keys():
            raise TypeError(f"No metric reads a column {argument_of(key)!r}.")
        if group_weight is not None and not self._used["group_weights"]:
            raise InputError("No metric uses group_weight. Ask for gauc(weighting=custom).")
        self._take(
            scores=preds,
            labels=target,
            keys=grouping_key,
            weights=weight,
            propensities=propensity,
            group_weights=group_weight,
            **extras,
        )


class SingleMetric(_Named):
    """Any one metric by name. One that adds up row by row, such as "mae", stores no rows."""

    def __init__(self, name: str, **options: Any) -> None:
        metric = parse_metric(name)
        super().__init__([metric], _smallest_tally(metric), **options)
        better = {"higher": True, "lower": False}.get(metric.definition.better)
        vars(self)["higher_is_better"] = better  # torchmetrics refuses a plain assignment


class MetricSet(_Named):
    """Any metrics by name, from one stored copy of the rows. Its value is a dict by name.

    >>> import torch
    >>> metrics = MetricSet(["auc", "gauc", "ndcg@10"])
    >>> metrics.update(torch.tensor([1, 2, 3, 4]), torch.tensor([0, 1, 0, 1]), ["a", "a", "b", "b"])
    >>> {name: value.item() for name, value in metrics.compute().items()}
    {'auc': 0.75, 'gauc': 1.0, 'ndcg@10': 1.0}
    """

    def __init__(self, names: str | Sequence[str], **options: Any) -> None:
        metrics = [parse_metric(name) for name in ([names] if isinstance(names, str) else names)]
        if not metrics:
            raise InputError("MetricSet needs at least one metric's name.")
        super().__init__(metrics, StoredRows(metrics), **options)

    def _value(self, outcomes: Sequence[Outcome]) -> dict[str, Tensor]:
        named = zip(self._metrics, outcomes, strict=True)
        return {metric.text: self._tensor(outcome.value) for metric, outcome in named}
