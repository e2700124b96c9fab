"""Exact, fast group AUC for recommender, search and ads models."""

# These load on first use: `--help` needs no Numba, and numeric arrays need no Polars.
__lazy_modules__ = [
    "rankgauge.api.adapters.boosters",
    "rankgauge.api.adapters.scoring",
    "rankgauge.api.arrays.pair",
    "rankgauge.api.arrays.pointwise",
    "rankgauge.api.arrays.top_k",
    "rankgauge.api.evaluate",
    "rankgauge.api.propensity",
    "rankgauge.api.simulation",
    "rankgauge.metrics.pair",
    "rankgauge.report.propensities",
    "rankgauge.report.report",
]

from rankgauge._version import __version__
from rankgauge.api.adapters.boosters import lightgbm_metric, xgboost_metric
from rankgauge.api.adapters.scoring import scorer
from rankgauge.api.arrays.pair import (
    auc,
    debiased_gauc,
    gauc,
    gpnr,
    gxauc,
    multiclass_auc,
    multiclass_gauc,
    pnr,
    uauc,
    xauc,
)
from rankgauge.api.arrays.pointwise import (
    accuracy,
    ece,
    log_loss,
    mae,
    mse,
    normalized_entropy,
    pcoc,
    pr_auc,
    unique_ratio,
)
from rankgauge.api.arrays.top_k import (
    hit_rate_at_k,
    map_at_k,
    mrr,
    ndcg_at_k,
    precision_at_k,
    recall_at_k,
)
from rankgauge.api.evaluate import evaluate
from rankgauge.api.propensity import position_propensity
from rankgauge.api.simulation import simulate
from rankgauge.metrics.pair import rela_impr
from rankgauge.report.propensities import Propensities
from rankgauge.report.report import Report
from rankgauge.runtime.errors import InputError, UndefinedMetricWarning

__all__ = [
    "InputError",
    "Propensities",
    "Report",
    "UndefinedMetricWarning",
    "__version__",
    "accuracy",
    "auc",
    "debiased_gauc",
    "ece",
    "evaluate",
    "gauc",
    "gpnr",
    "gxauc",
    "hit_rate_at_k",
    "lightgbm_metric",
    "log_loss",
    "mae",
    "map_at_k",
    "mrr",
    "mse",
    "multiclass_auc",
    "multiclass_gauc",
    "ndcg_at_k",
    "normalized_entropy",
    "pcoc",
    "pnr",
    "position_propensity",
    "pr_auc",
    "precision_at_k",
    "recall_at_k",
    "rela_impr",
    "scorer",
    "simulate",
    "uauc",
    "unique_ratio",
    "xauc",
    "xgboost_metric",
]
