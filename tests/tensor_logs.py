"""One log in tensors for each metric, and what the in-memory engine makes of it."""

import numpy as np
import torch

import rankgauge as rg
from rankgauge.columns.needs import PROPENSITY
from rankgauge.metrics.registry import parse_metric
from tests.metrics.test_laws import METRICS

VARIANTS = [
    *METRICS,
    *("auc(thresholds=7)", "multiclass_auc(thresholds=7)", "accuracy(top_k=2)", "mrr", "map@99"),
    *("ne(logits=true, negative_sampling_rate=0.5)", "gauc(min_positives=4, min_rows=12)"),
]


def columns_for(metric, rows=400, weighted=False):
    """By the keywords of `update`. Scores tie often, and ids are multiples of 2 and 3."""
    random, needs = np.random.default_rng(5), parse_metric(metric).needs
    user, target = random.integers(30, size=rows), (random.random(rows) < 0.3).astype(int)
    preds = ((random.random(rows) + 0.3 * target) / 1.3).round(2).astype(np.float32)
    if needs.label in ("gain", "exponent", "number"):
        target = target * random.integers(1, 9, rows) / 2
    if needs.matrix == "always" or "top_k" in metric:
        target = target * random.integers(1, 3, rows)
        preds = np.stack([1 - preds, preds, random.random(rows).round(1)], axis=1)
    if needs.label == "none":
        preds = random.integers(6, size=(rows, 3))
    columns = {"preds": preds, "target": target, "grouping_key": 6 * 2**50 * (user - 9)}
    if weighted:
        weights = random.random(rows) * 10.0 ** (user % 3 * 4) if needs.weights else 1.0
        columns["weight"] = weights * (random.random(rows) < 0.8)
    if PROPENSITY in needs.columns:
        columns["propensity"] = random.uniform(0.7, 1, rows)
    if "custom" in metric:
        columns["group_weight"] = user % 4 * 0.5
    return columns


def in_memory(metric, columns):
    options = {name: name for name in ("weight", "propensity", "group_weight") if name in columns}
    named = {"label": "target", "score": "preds", "group": "grouping_key", "intervals": False}
    return rg.evaluate(columns, metrics=metric, **named, **options).value(metric)


def batches(columns, cuts, device="cpu"):
    pieces = {
        name: torch.tensor(c, device=device).tensor_split(cuts) for name, c in columns.items()
    }
    return [dict(zip(pieces, batch, strict=True)) for batch in zip(*pieces.values(), strict=True)]
