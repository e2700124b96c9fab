"""Numba loops over plain arrays, without policy or messages.

A kernel uses only code and constants of this package, since the cache watches no other files.
Indices are unsigned, which spares Numba's check for negative ones and lets loops vectorise.
"""
