"""Loops over plain arrays: no policy and no messages.

A kernel calls only kernels of its own file, because Numba's cache misses edits to any other.
Only `instructions` is shared.
Indices are unsigned, which spares Numba's check for negative ones and lets loops vectorise.
"""
