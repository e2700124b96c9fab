"""One awkward log, evaluations that use every metric and setting, and how to compare reports."""

import dataclasses

import numpy as np
import polars as pl
import pytest

from rankgauge.metrics.registry import parse_metric
from tests.tensor_logs import VARIANTS

ROWS = 900


def make_log():
    """User 0 has two fifths of the rows, and most of the model `flat`'s scores are equal."""
    random = np.random.default_rng(11)
    user = np.where(random.random(ROWS) < 0.4, 0, random.zipf(1.3, ROWS) % 60)
    position = random.integers(1, 4, ROWS)
    appeal = random.random(ROWS)
    click = random.random(ROWS) < 0.8 * appeal / np.sqrt(position)
    new = (appeal + random.random(ROWS)) / 2
    log = pl.DataFrame(
        {
            "uid": user,
            "name": [f"用户 {id_:03}" for id_ in user],
            "query": random.integers(3, size=ROWS),
            "item": random.integers(4, size=ROWS),
            "position": position,
            "country": np.array(["CN", "SG", None], object)[user % 3].tolist(),
            "ts": 1_767_225_600 + random.integers(20 * 86_400, size=ROWS),
            "click": click,
            "buy": (click & (random.random(ROWS) < 0.5)).astype(np.int8),
            "watch": click * random.integers(1, 30, ROWS) / 2,
            "stars": click * random.integers(1, 3, ROWS),
            "flat": np.where(appeal < 0.7, 0.25, appeal.round(1)).astype(np.float32),
            "new": new,
            "weight": random.random(ROWS) * (random.random(ROWS) < 0.9),
            "seen": 1 / np.sqrt(position),
            "value": user % 4 * 0.5 + (user == 0),
            "holed": np.where(appeal < 0.2, np.nan, np.where(appeal < 0.3, -np.inf, new)),
            "classes": np.stack([1 - new, new, appeal.round(1)], axis=1).tolist(),
            "others": random.dirichlet(np.ones(3), ROWS).tolist(),
            "codes": random.integers(5, size=(ROWS, 3)).tolist(),
        }
    )
    return log.with_columns(
        pl.col("holed").fill_nan(None), some=pl.when(pl.col("item") > 0).then("uid")
    )


def _names(condition):
    return [name for name in VARIANTS if condition(parse_metric(name).needs, name)]


_MATRIX = _names(lambda needs, name: needs.matrix == "always" or "top_k" in name)
_PLAIN = _names(lambda needs, name: name not in _MATRIX and needs.label != "none")
_WEIGHTED = [name for name in _PLAIN if parse_metric(name).needs.weights]
_GRADED = [n for n in _PLAIN if parse_metric(n).needs.label in ("number", "gain", "exponent")]
USERS = pl.DataFrame({"uid": range(50), "plan": ["free", "paid"] * 25})
CANDIDATES = pl.DataFrame(
    {"uid": [0, 1, 2, 70], "item": [1, 2, 9, 0], "found": [0.3, 0.2, 0.9, 0.1]}
)
USUAL = {"label": "click", "score": ["flat", "new"], "group": "uid"}
CASES = {
    name: USUAL | settings
    for name, settings in {
        "defaults": {"position": "position", "gate": "gauc.diff_low > 0"},
        "every metric": {
            "metrics": _PLAIN,
            "group_weight": "value",
            "propensity": "seen",
            "by": "item",
        },
        "weights": {
            "metrics": _WEIGHTED,
            "group_weight": "value",
            "weight": "weight",
            "group": "name",
        },
        "graded labels": {
            "label": "watch",
            "metrics": _GRADED,
            "group_weight": "value",
            "by": "query",
        },
        "score matrices": {
            "label": "stars",
            "score": ["classes", "others"],
            "metrics": _MATRIX,
            "group_weight": "value",
        },
        "codes": {"label": None, "score": "codes", "metrics": "unique_ratio", "by": "query"},
        "no groups": {
            "group": None,
            "metrics": ["auc", "ne", "xauc"],
            "by": [["country", "query"]],
        },
        "real labels by default": {"label": "watch", "intervals": False},
        "composite keys and decay": {
            "group": ["name", "query"],
            "time": "ts",
            "half_life": "2d",
            "metrics": ["gauc", "gxauc", "auc", "pcoc"],
        },
        "nulls dropped": {
            "score": ["holed", "new"],
            "group": "some",
            "missing": "drop",
            "weight": "weight",
        },
        "unranked": {
            "score": ["holed", "new"],
            "missing": "unranked",
            "metrics": ["auc", "gauc", "ndcg@3", "recall@999", "mrr", "pr_auc", "xauc"],
            "by": "query",
        },
        "conditions": {
            "where": ["item < 3", "watch * 1.0 / (1 + query) < 12 OR country = 'CN'"],
            "label": {"positive": "watch >= 5", "negative": "NOT click"},
            "score": ["flat", "new + query / 10"],
            "group": "query + 3 * uid",
            "cluster": "uid",
        },
        "derived columns": {
            "time": "ts",
            "timezone": "Asia/Shanghai",
            "session_gap": "12h",
            "where": "per_user > 1 AND week > DATE '2025-12-29'",
            "metrics": "gauc",
            "by": ["week", "activity", "level"],
            "columns": {
                "week": {"period": "1w"},
                "size": {"group_size": True},
                "activity": {"cut": "size", "quantiles": 3},
                "level": {"cut": "new", "quantiles": 4},
                "per_user": "COUNT(*) OVER (PARTITION BY uid)",
            },
        },
        "objectives": {
            "label": None,
            "by": "query",
            "objectives": {
                "click": {"label": "click", "share": 0.6},
                "buy": {"label": "buy", "share": 0.4, "after": "click", "group": ["uid", "item"]},
                "never": {"label": "buy", "where": "item > 9"},
            },
        },
        "objectives of rows": {
            "label": None,
            "group": None,
            "objectives": {
                "click": {"label": "click", "share": 1},
                "buy": {"label": "buy", "share": 1, "where": "item > 0"},
            },
        },
        "estimated propensities": {
            "position": "position",
            "propensity": {"query": "name", "item": "item", "min_clicks": 5},
            "metrics": "debiased_gauc",
        },
        "click rates": {
            "position": "position",
            "where": "item < 2",
            "propensity": {"method": "ctr", "where": "item > 1", "min_clicks": 5},
            "metrics": "debiased_gauc",
        },
        "left join": {
            "join": {"source": USERS, "on": "uid", "fill": {"plan": "none"}},
            "by": "plan",
            "where": "plan != 'paid'",
        },
        "full join": {
            "join": {
                "source": CANDIDATES,
                "on": ["uid", "item"],
                "how": "full",
                "fill": {"click": False},
            },
            "score": "found",
            "missing": "unranked",
            "metrics": ["recall@3", "auc"],
        },
    }.items()
}


def assert_equal(found, expected, path="report"):
    """Numbers may differ by rounding. A p-value magnifies that of its difference."""
    if isinstance(expected, dict):
        assert list(found) == list(expected), path
        for key, value in expected.items():
            assert_equal(found[key], value, f"{path}.{key}")
    elif isinstance(expected, list | tuple):
        assert len(found) == len(expected), path
        for own, value in zip(found, expected, strict=True):
            assert_equal(own, value, f"{path}[{str(value)[:90]}]")
    elif isinstance(expected, float) and found is not None:
        tolerance = 1e-9 if ".p_" in path else 1e-12
        assert found == pytest.approx(expected, rel=tolerance, abs=1e-12, nan_ok=True), path
    else:
        assert found == expected, path


def everything_in(report):
    return report.to_dict() | {"charts": list(map(dataclasses.asdict, report._diagnosis.charts()))}


def sorted_rows(table):
    return sorted(
        table.to_dicts(), key=lambda row: str([v for v in row.values() if type(v) is not float])
    )
