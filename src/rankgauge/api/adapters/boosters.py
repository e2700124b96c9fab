"""Metrics as callbacks for LightGBM and XGBoost."""

import re
import sys
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np

from rankgauge._types import Array
from rankgauge.api.adapters.tuning import for_tuning
from rankgauge.api.arrays.call import id_columns
from rankgauge.columns.checks import Inputs, check_rows, check_scores
from rankgauge.columns.convert import Column, to_column
from rankgauge.columns.matrix import to_column_or_matrix
from rankgauge.engines.memory.fixed_rows import FixedRows
from rankgauge.metrics.definition import Metric
from rankgauge.runtime.errors import InputError, warn_undefined

# The names under which each library logs metrics of its own.
_LIGHTGBM_NAMES = re.compile(r"auc|(map|ndcg)@\d+")
_XGBOOST_NAMES = re.compile("mae")
_ONE_SET = (
    "Two evaluation sets have {:,} rows, so their groups cannot be told apart. Pass a dict from "
    "each Dataset or DMatrix to its groups, which takes train and not an estimator or cv. For "
    "separate runs or folds, make a callback for each."
)

_KEY_OWNERS: dict[int, MutableMapping[str, "_ForLightGBM"]] = {}
"""The callback that owns each logged name, by the id of an evaluation set's prediction buffer."""


@dataclass
class _EvaluationSet:
    """One evaluation set."""

    dataset: Any
    given: list[Array | None]
    """The set's labels, weights and query sizes."""
    fixed: FixedRows


class _Callback:
    def __init__(self, names: str | Sequence[str], groups: Sequence[Any]) -> None:
        metrics = map(for_tuning, [names] if isinstance(names, str) else names)
        self._metrics = list({_without_spaces(metric): metric for metric in metrics}.values())
        if not self._metrics:
            raise InputError("Give at least one metric's name.")
        self._needs = [metric.needs for metric in self._metrics]
        self._of_datasets = groups[0] if groups and isinstance(groups[0], Mapping) else None
        self._groups = [] if self._of_datasets is not None else [id_columns(ids) for ids in groups]
        if len({ids[0].rows for ids in self._groups}) < len(self._groups):
            raise InputError(
                "Groups are matched to evaluation sets by length, and two have the same. Pass a "
                "dict from each Dataset or DMatrix to its groups."
            )
        self._forget_sets()

    def _forget_sets(self) -> None:
        self._seen: list[_EvaluationSet] = []
        self._in_fit = WeakValueDictionary[int, Any]()
        """An estimator's evaluation sets by length. They last for one fit."""

    def __getstate__(self) -> dict[str, Any]:
        """Drops the evaluation sets, since a saved model keeps its callbacks."""
        return vars(self) | {"_seen": [], "_in_fit": {}, "_of_datasets": self._of_datasets and {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_sets()

    def _require_one_set(self, hidden_as: str, rows: int) -> None:
        """Refuses two sets of one length, for which an estimator may pass equal arrays.

        The estimator's wrapper, which is the caller, has the set in the variable `hidden_as`.
        """
        dataset = sys._getframe(2).f_locals.get(hidden_as)
        if not (self._groups and any(n.groups for n in self._needs)):
            return
        if hasattr(dataset, "get_label") and self._in_fit.setdefault(rows, dataset) is not dataset:
            raise InputError(_ONE_SET.format(rows))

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
            seen = _EvaluationSet(dataset, given, self._prepare(dataset, column, *given))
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
        if self._of_datasets is not None:
            if dataset not in self._of_datasets:
                raise InputError(
                    "An evaluation set is not among the keys of groups. Add it. Estimators and cv "
                    "make their own sets, so use train."
                )
            return id_columns(self._of_datasets[dataset])
        if not self._groups and sizes is not None:
            return [to_column("the queries", np.arange(len(sizes)).repeat(sizes))]
        for seen in self._seen:
            other = np.asarray(seen.given[0])
            if len(other) == len(labels) and (
                seen.dataset is not dataset or (other != labels).any()
            ):
                raise InputError(_ONE_SET.format(len(labels)))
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
            scores, given = first, (second.get_label(), second.get_weight(), second.get_group())
            values = self._values(second, scores, *given)
        else:
            self._require_one_set("dataset", len(first))
            values = self._values(None, scores := second, first, weight, group)
        owners = _key_owners(np.asarray(scores))
        return [
            (self._key(metric, owners), value, metric.definition.better == "higher")
            for metric, value in zip(self._metrics, values, strict=True)
        ]

    def _key(self, metric: Metric, owners: MutableMapping[str, "_ForLightGBM"]) -> str:
        """The metric's name, with a number if an earlier callback on the booster has that name."""
        name = _apart_from(_LIGHTGBM_NAMES, metric.text)
        keys = (name if number == 1 else f"{name}_{number}" for number in count(1))
        return next(key for key in keys if owners.setdefault(key, self) is self)


def _key_owners(scores: Array) -> MutableMapping[str, _ForLightGBM]:
    """The names taken on this set. A booster gives all callbacks one buffer for it, each round."""
    buffer = scores.base if isinstance(scores.base, np.ndarray) else scores
    if id(buffer) not in _KEY_OWNERS:
        _KEY_OWNERS[id(buffer)] = WeakValueDictionary()
        finalize(buffer, _KEY_OWNERS.pop, id(buffer))
    return _KEY_OWNERS[id(buffer)]


class _ForXGBoost(_Callback):
    @property
    def __name__(self) -> str:
        """The key under which an estimator logs the value."""
        return _xgboost_key(self._metrics[0])

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        if not hasattr(second, "get_label"):
            if len(self._metrics) > 1:
                raise InputError("XGBoost's estimators take one metric in each callback.")
            self._require_one_set("dmatrix", len(first))
            return self._values(None, second, first, sample_weight, None)[0]
        given = (second.get_label(), second.get_weight(), second.get_group())
        values = self._values(second, first, *given)
        return list(zip(map(_xgboost_key, self._metrics), values, strict=True))


def _xgboost_key(metric: Metric) -> str:
    """The metric's logged name. XGBoost maximises only names that start like its own, as `pre`."""
    name = _without_spaces(metric)
    if metric.definition.better == "higher":
        return f"prefer_higher_{name}"
    return _apart_from(_XGBOOST_NAMES, name)


def _without_spaces(metric: Metric) -> str:
    """The metric's text without spaces, at which XGBoost splits its log lines."""
    return "".join(metric.text.split())


def _apart_from(built_in: re.Pattern[str], name: str) -> str:
    return f"rankgauge_{name}" if built_in.fullmatch(name) else name


def lightgbm_metric(metrics: str | Sequence[str], *groups: Any) -> _ForLightGBM:
    """A callback for `feval` of `lightgbm.train`, or `eval_metric` of an estimator's `fit`.

    Rows are grouped once, in the first round. The evaluation set's weights count. A value is logged
    under its metric's name, with `rankgauge_` in front where LightGBM has that name too.

    Args:
        metrics: Names such as "gauc" or "ndcg@10".
        groups: The group ids of each evaluation set, which are told apart by length; or one dict
            from dataset to ids. Without them, a ranking dataset's queries are the groups.
    """
    return _ForLightGBM(metrics, groups)


def xgboost_metric(metrics: str | Sequence[str], *groups: Any) -> _ForXGBoost:
    """A callback for `custom_metric` of `xgboost.train`, or an estimator's `eval_metric`.

    The arguments are those of `lightgbm_metric`. Where higher is better, the key is like
    `prefer_higher_gauc`, which makes early stopping maximise it. Of several metrics, XGBoost
    stops by the last.
    """
    return _ForXGBoost(metrics, groups)
