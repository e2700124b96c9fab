"""Intervals, tests, adjustments and estimates."""
