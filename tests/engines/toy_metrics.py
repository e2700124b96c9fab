"""Metrics as a contributor would add them, each with the value that it must have.

No engine knows of them. Each would need one more line, in the registry.
"""

from functools import partial

import numpy as np
import polars as pl
from scipy import stats
from sklearn.metrics import roc_auc_score

from rankgauge.columns.needs import Needs
from rankgauge.kernels.top_k import gained
from rankgauge.metrics.definition import PerGroup, PerRow, Pooled
from rankgauge.metrics.means import GroupValues
from rankgauge.metrics.parameters import ColumnName
from rankgauge.metrics.pointwise import mean_over_rows
from rankgauge.metrics.sums import Totals

OF = ColumnName("of", "The column of prices.")


def _cubed_error(rows):
    return np.abs(rows.scores.astype(float) - rows.labels) ** 3


def _expected_revenue(rows, of):
    return rows.scores * rows.extras[of]


def _gini(scores):
    negatives, positives = scores.own
    won = positives * (scores.below.negatives + scores.auc() * negatives)
    return Totals([won, positives, negatives], scores.rows, _twice_the_share_less_one)


def _twice_the_share_less_one(won, positives, negatives):
    return 2 * won / (positives * negatives) - 1


def _squared_gaps(scores):
    """Cramér and von Mises' distance between the two classes' distributions of scores."""
    weights = scores.by_score()
    negatives, positives = (weights.cumsum(1).T + scores.below).T / np.array(scores.total)[:, None]
    total = weights.sum(0) @ (negatives - positives) ** 2
    return Totals([total, weights.sum()], scores.rows, np.divide)


def _mean_over_groups(group, values):
    return GroupValues(values, group.rows, [("no_positives", group.positive_rows == 0)])


def _group_error(group):
    return _mean_over_groups(group, group.means(_cubed_error))


def _price(of, rows):
    return rows.extras[of]


def _revenue_on_top(group, of):
    return _mean_over_groups(group, gained(group.ties(partial(_price, of)), np.ones(1)))


_define = partial(dict, explanation="A toy.", bounds=(-np.inf, np.inf))
_NUMBERS = Needs(score="number")
DEFINITIONS = [
    PerRow(**_define(name="cubed_error", needs=_NUMBERS), **mean_over_rows(_cubed_error)),
    PerRow(
        **_define(name="expected_revenue", needs=_NUMBERS, parameters=(OF,)),
        **mean_over_rows(_expected_revenue),
    ),
    Pooled(**_define(name="gini_coefficient", compute=_gini, reads_rows=False)),
    Pooled(**_define(name="cramer", compute=_squared_gaps)),
    PerGroup(**_define(name="group_error", needs=_NUMBERS, compute=_group_error)),
    PerGroup(
        **_define(name="revenue_on_top", parameters=(OF,), compute=_revenue_on_top),
        needs=Needs(depth=1),
    ),
]


def expected(log):
    """By metric, from the columns u, y, s and price."""
    y, s = log["y"].to_numpy(), log["s"].to_numpy().astype(float)
    error, is_top = (pl.col("s") - pl.col("y")).abs() ** 3, pl.col("s") == pl.max("s")
    by_group = log.cast({"s": float}).group_by("u")
    groups = by_group.agg(
        pl.sum("y"),
        error=error.mean(),
        revenue=(pl.col("price") * pl.col("y")).filter(is_top).mean(),
    ).filter(pl.col("y") > 0)
    shares = [stats.ecdf(s[y == label]).cdf.evaluate(s) for label in (0, 1)]
    return {
        "cubed_error": np.mean(np.abs(s - y) ** 3),
        "expected_revenue(of=price)": np.mean(s * log["price"].to_numpy()),
        "gini_coefficient": 2 * roc_auc_score(y, s) - 1,
        "cramer": np.mean((shares[0] - shares[1]) ** 2),
        "group_error": groups["error"].mean(),
        "revenue_on_top(of=price)": groups["revenue"].mean(),
    }
