"""The sums of `metrics/sums.py` in torch operations, for rows that stay on their device."""
