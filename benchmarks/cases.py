"""The one table of cases. The tests check the same cases, at a smaller size."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

import rankgauge as rg
from benchmarks import peers

M = 1_000_000


def log(rows, groups, change=None, keep="ysg", **simulation):
    """A maker of the columns y, s and g, given by how much to shrink them."""

    def make(shrink):
        made = rg.simulate(rows // shrink, max(groups // shrink, 1), seed=1, **simulation).columns
        columns = {"y": made["is_click"], "s": made["new"], "g": made["user_id"]}
        changed = change(columns, np.random.default_rng(2)) if change else {}
        return {name: columns[name] for name in keep} | changed

    return make


def _float64(columns, random):
    # Noise below float32's precision, so that the extra bits matter.
    return {"s": columns["s"] * (1 + 1e-8 * random.random(len(columns["s"])))}


def _weights(columns, random):
    return {"w": random.uniform(0.1, 2, len(columns["y"]))}


def _strings(columns, _):
    return {"g": "user_" + pl.Series(columns["g"]).cast(pl.String)}


def _second_key(columns, random):
    return {"g2": random.integers(2**63, size=4)[random.integers(4, size=len(columns["y"]))]}


def _watch_time(columns, random):
    return {"y": columns["s"] * random.lognormal(size=len(columns["s"])).astype(np.float32)}


def _with_watch_time(columns, random):
    return {"watch": _watch_time(columns, random)["y"]}


def _slices(columns, random):
    return {"slice": random.integers(50, size=len(columns["y"]))}


def _in_batch_scores(shrink):
    labels = np.eye(4096 // shrink, 4096, dtype=bool)
    return {
        "y": labels,
        "s": np.random.default_rng(1).standard_normal(labels.shape, np.float32)
        + 2 * labels.astype(np.float32),
    }


def _codes(shrink):
    return {"s": np.random.default_rng(1).integers(32, size=(65_536 // shrink, 4))}


def gauc(columns):
    groups = tuple(columns[key] for key in peers.key_names(columns))
    return rg.gauc(columns["y"], columns["s"], groups, sample_weight=columns.get("w"))


def _of(function, *names, **options):
    return lambda columns: function(*(columns[name] for name in names), **options)


def _evaluate(metrics, **options):
    names = {"label": "y", "score": "s", "group": "g", "metrics": metrics}
    return lambda columns: rg.evaluate(columns, **names, **options).value("gauc")


def _with_baseline(columns, random):
    return {"base": columns["s"] * random.random(len(columns["s"]), np.float32)}


def _report(columns, **options):
    groups = peers.key_names(columns)
    return rg.evaluate(columns, label="y", score=["base", "s"], group=groups, **options)


def _tested(columns, intervals=True):
    return _report(columns, metrics="gauc", intervals=intervals).value("gauc", "s")


def _untested(columns):
    return {"the same without": partial(_tested, columns, intervals=False)}


def _page(columns):
    report = _report(columns)
    with tempfile.TemporaryDirectory() as folder:
        report.to_html(f"{folder}/report.html")
    return report.to_polars()["value"].sum()


def _our_gauc(columns):
    return {"our gauc": partial(gauc, columns)}


@dataclass(frozen=True)
class Case:
    name: str
    target: float | None
    """The least ratio that we hold ourselves to."""
    columns: Callable
    ours: Callable = gauc
    peers: Callable = peers.gauc
    tolerance: float | None = 1e-9
    """Wider for peers that sum in float32 or break ties; None where the metrics differ."""


EVEN = partial(log, 10 * M, 200_000)
CASES = [
    Case("gauc, even groups", 12, EVEN()),
    Case("gauc, Zipf groups", 12, log(10 * M, M, sizes="zipf")),
    Case("gauc, tiny groups", 12, log(10 * M, 2 * M)),
    Case("gauc, contiguous groups", 20, EVEN(contiguous=True)),
    Case("gauc, float64 scores", 10, EVEN(_float64)),
    Case("gauc, row weights", 6, EVEN(_weights)),
    Case("gauc, one group has half", 6, log(10 * M, 100_000, sizes="dominant")),
    Case("gauc, string ids", 5, EVEN(_strings)),
    Case("gauc, two-column key", 5, log(10 * M, 50_000, _second_key)),
    Case("gauc, balanced labels", None, EVEN(click_rate=0.5)),
    Case("gauc, 1,000 rows", 5, log(1_000, 20)),
    Case("gauc, 1M rows", 8, log(M, 20_000)),
    Case("pooled auc", 6, EVEN(keep="ys"), _of(rg.auc, *"ys"), peers.auc),
    Case("exact xauc", 6, EVEN(_watch_time, "s"), _of(rg.xauc, *"ys"), peers.kendalltau),
    Case("gxauc", 1 / 4, EVEN(_with_watch_time), _of(rg.gxauc, "watch", *"sg"), _our_gauc, None),
    Case("ndcg@10", 6, EVEN(), _of(rg.ndcg_at_k, *"ysg", k=10), partial(peers.top_k, "ndcg"), 1e-5),
    Case(
        "recall@10",
        6,
        EVEN(),
        _of(rg.recall_at_k, *"ysg", k=10),
        partial(peers.top_k, "recall"),
        1e-5,
    ),
    Case(
        "recall@10, matrix", 2, _in_batch_scores, _of(rg.recall_at_k, *"ys", k=10), peers.torch_topk
    ),
    Case(
        "normalized entropy",
        2,
        EVEN(keep="ys"),
        _of(rg.normalized_entropy, *"ys"),
        peers.torch_cross_entropy,
        1e-5,
    ),
    Case("pr_auc", 4, EVEN(keep="ys"), _of(rg.pr_auc, *"ys"), peers.pr_auc),
    Case("unique_ratio", 20, _codes, _of(rg.unique_ratio, "s"), peers.torch_unique),
    Case(
        "five metrics at once",
        1 / 3,
        EVEN(),
        _evaluate(["gauc", "uauc", "ndcg@10", "recall@10", "mrr"]),
        _our_gauc,
    ),
    Case(
        "50 slices",
        1 / 3,
        EVEN(_slices),
        _evaluate("gauc", by="slice"),
        lambda columns: {"the same without": partial(_evaluate("gauc"), columns)},
    ),
    Case("intervals", 0.8, EVEN(_with_baseline), _tested, _untested),
    Case("intervals, tiny groups", 0.8, log(10 * M, 2 * M, _with_baseline), _tested, _untested),
    Case(
        "intervals, two-column key",
        0.8,
        log(10 * M, 50_000, lambda *made: _with_baseline(*made) | _second_key(*made)),
        _tested,
        _untested,
    ),
    Case("report with its page", 1, EVEN(_with_baseline), _page, peers.two_models),
]
