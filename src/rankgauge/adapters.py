"""Metrics for LightGBM, XGBoost and scikit-learn."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankgauge._types import Array
from rankgauge.arrays.call import id_columns, value_of
from rankgauge.columns.checks import Inputs, check_rows, check_scores
from rankgauge.columns.convert import Column, to_column
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.engines.fixed_rows import FixedRows
from rankgauge.errors import InputError, warn_undefined
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.registry import parse_metric


def _for_tuning(name: str) -> Metric:
    metric = parse_metric(name)
    if metric.definition.better == "nearer to 1":
        raise InputError(f"{name} is best at 1, but tuning needs a metric to raise or to lower.")
    needs = metric.needs
    if needs.propensity or needs.label == "none" or metric.options.get("weighting") == "custom":
        raise InputError(f"{name} needs other columns than labels, scores, weights and groups.")
    return metric


@dataclass
class _Seen:
    """One evaluation set."""

    dataset: Any
    given: list[Array | None]
    """Its labels, weights and query sizes."""
    fixed: FixedRows


class _Callback:
    def __init__(self, names: str | Sequence[str], groups: Sequence[Any]) -> None:
        self._metrics = [_for_tuning(n) for n in ([names] if isinstance(names, str) else names)]
        if not self._metrics:
            raise InputError("Give at least one metric's name.")
        self._needs = [metric.needs for metric in self._metrics]
        self._of_datasets = groups[0] if groups and isinstance(groups[0], Mapping) else None
        self._groups = [] if self._of_datasets else [id_columns(ids) for ids in groups]
        if len({ids[0].rows for ids in self._groups}) < len(self._groups):
            raise InputError(
                "Groups are matched to evaluation sets by length, and two have the same. Pass a "
                "dict from each Dataset or DMatrix to its groups."
            )
        self._seen: list[_Seen] = []
        self.__name__ = "".join(self._metrics[0].text.split())

    def __getstate__(self) -> dict[str, Any]:
        """A saved model keeps its callbacks, but must not carry the evaluation sets."""
        return vars(self) | {"_seen": [], "_of_datasets": None}

    def _values(
        self, dataset: Any, scores: Any, labels: Any, weights: Any, sizes: Any
    ) -> list[float]:
        given = [
            None if c is None or not len(c) else np.asarray(c) for c in (labels, weights, sizes)
        ]
        column = to_column_or_matrix("the predictions", scores)
        for seen in self._seen:
            if seen.dataset is dataset and all(map(np.array_equal, seen.given, given)):  # type: ignore[arg-type]
                break
        else:
            given = [None if values is None else values.copy() for values in given]
            seen = _Seen(dataset, given, self._prepare(dataset, column, *given))
            self._seen.append(seen)
        outcomes = seen.fixed.outcomes(check_scores(column, seen.fixed.rows, self._needs))
        for metric, outcome in zip(self._metrics, outcomes, strict=True):
            if outcome.note:
                warn_undefined(metric.text, outcome.note)
        return [outcome.value for outcome in outcomes]

    def _prepare(
        self, dataset: Any, scores: Column, labels: Any, weights: Any, sizes: Any
    ) -> FixedRows:
        if weights is not None and sizes is not None and len(weights) == len(sizes) != len(labels):
            weights = weights.repeat(sizes)  # XGBoost weighs queries
        ids = self._ids(dataset, labels, sizes) if any(n.groups for n in self._needs) else []
        weight = None if weights is None else to_column("the weights", weights)
        inputs = Inputs(to_column("the labels", labels), [scores], ids, weight)
        return FixedRows(check_rows(inputs, self._needs), self._metrics)

    def _ids(self, dataset: Any, labels: Array, sizes: Array | None) -> list[Column]:
        if self._of_datasets:
            if dataset not in self._of_datasets:
                raise InputError("An evaluation set is not among the keys of groups. Add it.")
            return id_columns(self._of_datasets[dataset])
        if not self._groups and sizes is not None:
            return [to_column("the queries", np.arange(len(sizes)).repeat(sizes))]
        rivals = (np.asarray(seen.given[0]) for seen in self._seen)
        if any(len(other) == len(labels) and (other != labels).any() for other in rivals):
            raise InputError(
                f"Two evaluation sets have {len(labels):,} rows, so their groups cannot be told "
                "apart. Pass a dict from each Dataset or DMatrix to its groups."
            )
        for ids in self._groups:
            if ids[0].rows == len(labels):
                return ids
        raise InputError(
            f"An evaluation set has {len(labels):,} rows, and no groups of that length. Pass the "
            "group ids of each evaluation set after the metric's name. In place of XGBRanker, "
            "which hands over one query at a time, use xgboost.train."
        )


class _ForLightGBM(_Callback):
    def __call__(
        self, first: Any, second: Any, weight: Any = None, group: Any = None
    ) -> list[tuple[str, float, bool]]:
        if hasattr(second, "get_label"):
            given = (second.get_label(), second.get_weight(), second.get_group())
            values = self._values(second, first, *given)
        else:
            values = self._values(None, second, first, weight, group)
        pairs = zip(self._metrics, values, strict=True)
        return [(m.text, value, m.definition.better == "higher") for m, value in pairs]


class _ForXGBoost(_Callback):
    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        if not hasattr(second, "get_label"):
            if len(self._metrics) > 1:
                raise InputError("XGBoost's estimators take one metric in each callback.")
            return self._values(None, second, first, sample_weight, None)[0]
        given = (second.get_label(), second.get_weight(), second.get_group())
        values = self._values(second, first, *given)
        # XGBoost splits its log lines at spaces.
        return [("".join(m.text.split()), v) for m, v in zip(self._metrics, values, strict=True)]


def lightgbm_metric(metrics: str | Sequence[str], *groups: Any) -> _ForLightGBM:
    """A callback for `feval` of `lightgbm.train`, or `eval_metric` of an estimator's `fit`.

    Rows are grouped once, in the first round. The evaluation set's weights count.

    Args:
        metrics: Names such as "gauc" or "ndcg@10".
        groups: The group ids of each evaluation set, which are told apart by length; or one dict
            from dataset to ids. Without them, a ranking dataset's queries are the groups.
    """
    return _ForLightGBM(metrics, groups)


def xgboost_metric(metrics: str | Sequence[str], *groups: Any) -> _ForXGBoost:
    """A callback for `custom_metric` of `xgboost.train`, or an estimator's `eval_metric`.

    The arguments are those of `lightgbm_metric`. XGBoost cannot be told here that higher is
    better, so early stopping needs `maximize=True`.
    """
    return _ForXGBoost(metrics, groups)


class _ScoreFunction:
    def __init__(self, metric: Metric) -> None:
        self._metric, self.__name__ = metric, metric.text

    def __call__(
        self, y_true: Any, y_score: Any, groups: Any = None, sample_weight: Any = None
    ) -> float:
        metric = self._metric
        if metric.needs.groups and groups is None:
            raise InputError(
                f"{metric.text} got no groups. Call sklearn.set_config(enable_metadata_routing="
                "True), and pass groups to fit, or in the params of cross_validate."
            )
        return value_of(
            metric.definition, y_true, y_score, sample_weight, "error", groups, **metric.options
        )


def scorer(metric: str, *, weighted: bool = True) -> Any:
    """A scikit-learn scorer that asks for `groups` as metadata, if the metric has groups.

    A `sample_weight` that is routed counts too, unless `weighted` is false.
    Metrics for which lower is better are negated, as scikit-learn expects.
    """
    from sklearn import config_context
    from sklearn.metrics import make_scorer

    bound = _for_tuning(metric)
    needs = bound.needs
    methods = ["predict_proba", "decision_function", "predict"]
    if needs.score == "order" and needs.matrix == "never":  # probabilities round to ties near 1
        methods = ["decision_function", "predict_proba", "predict"]
    elif bound.options.get("logits"):
        methods = ["decision_function"]
    made = make_scorer(
        _ScoreFunction(bound),
        response_method=methods,
        greater_is_better=bound.definition.better == "higher",
    )
    with config_context(enable_metadata_routing=True):
        return made.set_score_request(groups=needs.groups, sample_weight=weighted)
