"""The fastest ways we know to get the same numbers from other tools.

Each takes the columns `y`, `s`, the key columns and perhaps `w`, loads them into the tool's own
format, and returns the call that is timed.
"""

import sys
from functools import partial

import polars as pl

Y, S, W = pl.col("y"), pl.col("s"), pl.col("w")


def _mean_auc(groups):
    """From each group's total weight `n`, positive weight `p` and weight of pairs `won`."""
    n, p, won = (pl.col(name).cast(pl.Float64) for name in ("n", "p", "won"))
    return groups.filter(p > 0, p < n).select((won / (p * (n - p)) * n).sum() / n.sum())


def _from_ranks(table, keys, ranks):
    p = pl.col("p").cast(pl.Float64)
    groups = table.group_by(keys).agg(n=pl.len(), p=Y.sum(), ranks=(ranks * Y).sum())
    return _mean_auc(groups.with_columns(won=pl.col("ranks") - p * (p + 1) / 2))


def rank_over(table, keys):
    return _from_ranks(table.with_columns(rank=S.rank().over(keys)), keys, pl.col("rank"))


def rank_in_group_by(table, keys):
    return _from_ranks(table, keys, S.rank())


def weighted_cumulative_sum(table, keys):
    positive, negative = pl.col("positive"), pl.col("negative")
    ties = table.group_by(*keys, "s").agg(positive=(W * Y).sum(), negative=(W * (1 - Y)).sum())
    below = negative.sort_by("s").cum_sum() - negative.sort_by("s") / 2
    groups = ties.group_by(keys).agg(
        p=positive.sum(), n=negative.sum(), won=(positive.sort_by("s") * below).sum()
    )
    return _mean_auc(groups.with_columns(n=pl.col("n") + pl.col("p")))


def on_both_engines(columns, queries, *arguments):
    table = pl.DataFrame(columns).lazy()

    def run(query, engine):
        return query(table, *arguments).collect(engine=engine).item()

    return {
        f"Polars {query.__name__}, {engine}": partial(run, query, engine)
        for query in queries
        for engine in ("in-memory", "streaming")
    }


def key_names(columns):
    return [name for name in columns if name.startswith("g")]


def gauc(columns):
    keys = key_names(columns)
    queries = [weighted_cumulative_sum] if "w" in columns else [rank_over, rank_in_group_by]
    return on_both_engines(columns, queries, keys) | duckdb_window(columns, keys)


def two_models(columns):
    """The sum of the AUC and GAUC of `base` and `s`. Polars may run the four queries together."""
    tables = [pl.DataFrame(columns).lazy().select("y", "g", s=model) for model in ("base", "s")]

    def run(query, engine):
        queries = [q for table in tables for q in (by_rank(table), query(table, ["g"]))]
        return sum(result.item() for result in pl.collect_all(queries, engine=engine))

    return {
        f"Polars rank and {query.__name__}, {engine}": partial(run, query, engine)
        for query in (rank_over, rank_in_group_by)
        for engine in ("in-memory", "streaming")
    }


# The mean of a tie's lowest and highest rank. This is faster than counting over a window frame.
WINDOW_SQL = """
WITH ranked AS (
    SELECT {keys}, y, rank() OVER w AS lowest, cume_dist() OVER w AS highest_share
    FROM log WINDOW w AS (PARTITION BY {keys} ORDER BY s)
), groups AS (
    SELECT count(*)::DOUBLE AS n, sum(y)::DOUBLE AS p,
        (sum(lowest * y) + sum(highest_share * y) * count(*)) / 2 AS ranks
    FROM ranked GROUP BY {keys}
)
SELECT sum((ranks - p * (p + 1) / 2) / (p * (n - p)) * n) / sum(n) FROM groups WHERE p > 0 AND p < n
"""
_WEIGHTED_SQL = """
WITH ties AS (
    SELECT {keys}, s, sum(w * y) AS positive, sum(w * (1 - y)) AS negative FROM log GROUP BY ALL
), ranked AS (
    SELECT *, sum(negative) OVER (PARTITION BY {keys} ORDER BY s ROWS UNBOUNDED PRECEDING) AS up_to
    FROM ties
), groups AS (
    SELECT sum(positive) AS p, sum(negative) AS q, sum(positive * (up_to - negative / 2)) AS won
    FROM ranked GROUP BY {keys}
)
SELECT sum(won / (p * q) * (p + q)) / sum(p + q) FROM groups WHERE p > 0 AND q > 0
"""


def in_duckdb(columns, sql):
    import duckdb

    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    connection.from_arrow(pl.DataFrame(columns).to_arrow()).create("log")
    return lambda: connection.execute(sql).fetchall()[0][0]


def duckdb_window(columns, keys):
    sql = (_WEIGHTED_SQL if "w" in columns else WINDOW_SQL).format(keys=", ".join(keys))
    return {"DuckDB window": in_duckdb(columns, sql)}


# The top-K queries break ties as they fall, which is faster than averaging over them.
K = 10


def _discount(rank):
    return 1 / (rank + 1).log(2)


def _mean_of_top(groups, metric):
    """From each group's positives `p`, and `found`: its hits, each with what its rank is worth."""
    best = pl.select(_discount(pl.int_range(1, K + 1)).cum_sum()).to_series()
    p, found = pl.col("p").cast(pl.Int64), pl.col("found")
    most = {"ndcg": pl.lit(best).gather(p.clip(1, K) - 1), "precision": K, "mrr": 1}.get(metric, p)
    return groups.filter(p > 0).select((found > 0 if metric == "hit_rate" else found / most).mean())


def _worth(hit, rank, metric):
    if metric == "mrr":
        return (hit / rank).max()
    if metric == "map":
        ranks = rank.filter(hit.cast(pl.Boolean))
        return (ranks.rank() / ranks).sum()
    return (hit * _discount(rank)).sum() if metric == "ndcg" else hit.sum()


def _found(top, metric):
    return _worth(top, pl.int_range(1, top.len() + 1), metric)


def _found_by_rank(rank, metric):
    return _worth((rank <= K) & (Y == 1), rank, metric)


def top_k_by(table, metric):
    return _mean_of_top(
        table.group_by("g").agg(p=Y.sum(), found=_found(Y.top_k_by(S, K), metric)), metric
    )


def sort_by_head(table, metric):
    top = Y.sort_by(S, descending=True).head(K)
    return _mean_of_top(table.group_by("g").agg(p=Y.sum(), found=_found(top, metric)), metric)


def ordinal_over(table, metric):
    table = table.with_columns(rank=S.rank("ordinal", descending=True).over("g"))
    found = _found_by_rank(pl.col("rank"), metric)
    return _mean_of_top(table.group_by("g").agg(p=Y.sum(), found=found), metric)


def ordinal_in_group_by(table, metric):
    found = _found_by_rank(S.rank("ordinal", descending=True), metric)
    return _mean_of_top(table.group_by("g").agg(p=Y.sum(), found=found), metric)


def top_k(metric, columns):
    queries = [top_k_by, sort_by_head, ordinal_over, ordinal_in_group_by]
    return on_both_engines(columns, queries, metric)


def by_rank(table):
    p = Y.sum().cast(pl.Float64)
    return table.select(((S.rank() * Y).sum() - p * (p + 1) / 2) / (p * (pl.len() - p)))


def _ties_from_the_top(table):
    ties = table.group_by("s").agg(n=pl.len().cast(pl.Float64), p=Y.sum().cast(pl.Float64))
    return ties.sort("s", descending=True)


def by_ties(table):
    n, p = pl.col("n"), pl.col("p")
    return _ties_from_the_top(table).select(
        ((n - p) * (p.cum_sum() - p / 2)).sum() / (p.sum() * (n - p).sum())
    )


def precision_by_ties(table):
    n, p = pl.col("n"), pl.col("p")
    return _ties_from_the_top(table).select((p * p.cum_sum() / n.cum_sum()).sum() / p.sum())


def precision_by_sort(table):
    hits = Y.cast(pl.Float64).cum_sum()
    ranked = table.sort("s", descending=True).select("s", hits=hits, n=pl.row_index() + 1)
    ends, hits = ranked.filter(S.ne_missing(S.shift(-1))), pl.col("hits")
    return ends.select(((hits - hits.shift(fill_value=0)) * hits / pl.col("n")).sum() / hits.max())


def polars_ds(columns, metric):
    from polars_ds import query_binary_metrics, query_roc_auc

    table = pl.DataFrame(columns).cast({"y": pl.UInt32})
    if metric == "roc_auc":
        query = query_roc_auc("y", "s")
    else:  # this function takes only float64
        table, query = table.cast({"s": pl.Float64}), query_binary_metrics("y", "s").struct[metric]
    return {"polars-ds": lambda: table.select(query).item()}


def _pooled(queries, metric, columns):
    rows = {name: columns[name] for name in "ys"}
    return on_both_engines(rows, queries) | polars_ds(rows, metric)


auc = partial(_pooled, [by_rank, by_ties], "roc_auc")
pr_auc = partial(_pooled, [precision_by_ties, precision_by_sort], "avg_precision")


def kendalltau(columns):
    import numpy as np
    from scipy import stats

    def untied_pairs(values):
        counts = np.unique(values, return_counts=True)[1]
        return len(values) * (len(values) - 1) // 2 - int((counts * (counts - 1) // 2).sum())

    labels, scores = columns["y"], columns["s"]
    scale = (untied_pairs(scores) / untied_pairs(labels)) ** 0.5
    return {"scipy.stats.kendalltau": lambda: (1 + scale * stats.kendalltau(labels, scores)[0]) / 2}


def torch_topk(columns):
    import torch

    labels, scores = torch.from_numpy(columns["y"]), torch.from_numpy(columns["s"])
    positives = labels.sum().item()

    def recall():
        return labels.gather(1, scores.topk(K, sorted=False).indices).sum().item() / positives

    return {"torch.topk": recall}


def torch_cross_entropy(columns):
    import torch
    from torch.nn.functional import binary_cross_entropy

    labels, scores = torch.from_numpy(columns["y"]).float(), torch.from_numpy(columns["s"])
    rate = labels.double().mean()
    entropy = binary_cross_entropy(rate, rate).item()
    return {
        "torch binary_cross_entropy": lambda: binary_cross_entropy(scores, labels).item() / entropy
    }


def torch_unique(columns):
    import torch

    codes = torch.from_numpy(columns["s"])
    return {"torch.unique": lambda: len(torch.unique(codes, dim=0)) / len(codes)}


if __name__ == "__main__":  # the script that a team would write for a Parquet file
    path, query, engine = sys.argv[1:]
    print(globals()[query](pl.scan_parquet(path), ["g"]).collect(engine=engine).item())
