"""Metrics for LightGBM, XGBoost and scikit-learn."""

from rankgauge.api.adapters.boosters import (
    _ForLightGBM,
    _ForXGBoost,
    lightgbm_metric,
    xgboost_metric,
)
from rankgauge.api.adapters.scoring import _ScoreFunction, scorer

# Pickled estimators and searches may name the classes by this path.
__all__ = [
    "_ForLightGBM",
    "_ForXGBoost",
    "_ScoreFunction",
    "lightgbm_metric",
    "scorer",
    "xgboost_metric",
]
