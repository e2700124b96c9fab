"""Every array function, with the fastest ways we know to get its value elsewhere."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import torch
from scipy import stats
from torch.nn import functional

import rankgauge as rg
from benchmarks import peers
from benchmarks.peers import S, Y

_LARGEST_JOINED_GROUP = 1_000
_PAIRS_SQL = """
WITH groups AS (
    SELECT count(*) AS pairs, sum((a.s > b.s)::INT) AS won, sum((a.s < b.s)::INT) AS lost
    FROM log a JOIN log b ON a.g = b.g AND a.y > b.y GROUP BY a.g
)
SELECT sum(won) / sum(lost) FROM groups
"""


def _gauc(columns):
    return peers.gauc({name: columns[name] for name in "ysg"})


def _top_k(metric, columns):
    return peers.top_k(metric, {name: columns[name] for name in "ysg"})


def _kendalltau(columns):
    return {"scipy.stats.kendalltau": partial(stats.kendalltau, columns["watch"], columns["s"])}


def _pairs_in_groups(columns):
    table = pl.DataFrame({"y": columns["watch"], "s": columns["s"], "g": columns["g"]})
    if len(table) < _LARGEST_JOINED_GROUP * table["g"].n_unique():
        return {"DuckDB self-join": peers.in_duckdb(table, _PAIRS_SQL)}
    return {
        "kendalltau by group": lambda: [
            stats.kendalltau(rows["y"], rows["s"]) for rows in table.partition_by("g")
        ]
    }


def debiased_ranks(table):
    x = Y / pl.col("p")
    groups = table.with_columns(rank=S.rank().over("g")).group_by("g")
    sums = groups.agg(
        wins=(x * (pl.col("rank") - 1)).sum(),
        products=x.sum() ** 2 - (x * x).sum(),
        all=x.sum() * (pl.len() - 1),
    )
    products = pl.col("products").sum()
    return sums.select((pl.sum("wins") - products / 2) / (pl.sum("all") - products))


def binned_ranks(table):
    bins = table.group_by(bin=(S.rank() - 0.5) * 10 // pl.len())
    gaps = bins.agg(gap=(Y - S.cast(pl.Float64)).sum(), n=pl.len())
    return gaps.select(pl.col("gap").abs().sum() / pl.sum("n"))


def _polars(query, names, columns):
    return peers.on_both_engines({name: columns[name] for name in names}, [query])


def _by_class(binary, columns):
    matrix = columns["matrix"]
    of_classes = [
        binary(columns | {"y": (columns["class"] == at).view(np.int8), "s": matrix[:, at].copy()})
        for at in range(matrix.shape[1])
    ]
    return {
        name: lambda name=name: np.mean([calls[name]() for calls in of_classes])
        for name in of_classes[0]
    }


def _torch(formula, label, columns):
    """It gets labels in the scores' type, and sums in that type."""
    labels, scores = torch.from_numpy(columns[label]).float(), torch.from_numpy(columns["s"])
    return {"torch": lambda: float(formula(scores, labels))}


def _unique_rows(columns):
    table = pl.DataFrame(columns["codes"])
    return {"Polars n_unique": lambda: table.n_unique() / len(table)}


@dataclass(frozen=True)
class Function:
    ours: Callable
    arguments: str
    peers: Callable
    sorts: bool = True
    tolerance: float | None = 1e-9
    """None where the peer does the same work for another number."""

    def call(self, columns):
        given = [columns[name] for name in self.arguments.split()]
        if self.ours is rg.debiased_gauc:
            return partial(self.ours, *given, propensity=columns["p"])
        is_cut = self.ours is rg.mrr or self.ours.__name__.endswith("_k")
        return partial(self.ours, *given, **({"k": peers.K} if is_cut else {}))


def _pointwise(ours, formula, label="y"):
    return Function(ours, f"{label} s", partial(_torch, formula, label), False, 1e-3)


_TOP_K = (rg.recall_at_k, rg.precision_at_k, rg.hit_rate_at_k, rg.ndcg_at_k, rg.map_at_k, rg.mrr)
FUNCTIONS = [
    Function(rg.auc, "y s", peers.auc),
    Function(rg.gauc, "y s g", _gauc),
    Function(rg.uauc, "y s g", _gauc, tolerance=None),
    Function(rg.debiased_gauc, "y s g", partial(_polars, debiased_ranks, "ysgp")),
    *(Function(f, "watch s", _kendalltau, tolerance=None) for f in (rg.xauc, rg.pnr)),
    *(Function(f, "watch s g", _pairs_in_groups, tolerance=None) for f in (rg.gxauc, rg.gpnr)),
    Function(rg.multiclass_auc, "class matrix", partial(_by_class, peers.auc)),
    Function(rg.multiclass_gauc, "class matrix g", partial(_by_class, _gauc)),
    *(
        Function(f, "y s g", partial(_top_k, f.__name__.removesuffix("_at_k")), tolerance=1e-3)
        for f in _TOP_K
    ),
    Function(rg.pr_auc, "y s", peers.pr_auc),
    Function(rg.ece, "y s", partial(_polars, binned_ranks, "ys"), tolerance=1e-6),
    _pointwise(rg.log_loss, functional.binary_cross_entropy),
    Function(rg.normalized_entropy, "y s", peers.torch_cross_entropy, False, 1e-3),
    _pointwise(rg.pcoc, lambda scores, labels: scores.sum() / labels.sum()),
    _pointwise(rg.mae, functional.l1_loss, "watch"),
    _pointwise(rg.mse, functional.mse_loss, "watch"),
    _pointwise(rg.accuracy, lambda s, y: torch.count_nonzero((s > 0.5) == y) / len(y)),
    Function(rg.unique_ratio, "codes", _unique_rows, False),
]
