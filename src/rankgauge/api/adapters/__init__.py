"""Metrics for LightGBM, XGBoost and scikit-learn."""
