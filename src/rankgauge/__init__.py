"""Exact, fast group AUC for recommender, search and ads models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankgauge.errors import InputError, UndefinedMetricWarning

if TYPE_CHECKING:
    from rankgauge.adapters import lightgbm_metric, scorer, xgboost_metric
    from rankgauge.arrays.pair import (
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
    from rankgauge.arrays.pointwise import (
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
    from rankgauge.arrays.top_k import (
        hit_rate_at_k,
        map_at_k,
        mrr,
        ndcg_at_k,
        precision_at_k,
        recall_at_k,
    )
    from rankgauge.evaluation import evaluate
    from rankgauge.metrics.pair import rela_impr
    from rankgauge.propensity import position_propensity
    from rankgauge.report.propensities import Propensities
    from rankgauge.report.report import Report
    from rankgauge.simulation import simulate

__version__ = "0.1.0.dev0"
__all__ = [
    "InputError",
    "Propensities",
    "Report",
    "UndefinedMetricWarning",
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

# Loaded on first use: `--help` needs no Numba, and numeric arrays need no Polars.
_HOMES = {
    "adapters": "lightgbm_metric scorer xgboost_metric",
    "arrays.pair": "auc debiased_gauc gauc gpnr gxauc multiclass_auc multiclass_gauc pnr uauc xauc",
    "arrays.pointwise": "accuracy ece log_loss mae mse normalized_entropy pcoc pr_auc unique_ratio",
    "arrays.top_k": "hit_rate_at_k map_at_k mrr ndcg_at_k precision_at_k recall_at_k",
    "evaluation": "evaluate",
    "metrics.pair": "rela_impr",
    "propensity": "position_propensity",
    "report.propensities": "Propensities",
    "report.report": "Report",
    "simulation": "simulate",
}

if not TYPE_CHECKING:  # or type checkers would accept any misspelt name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"rankgauge.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'rankgauge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
