"""Add up the groups of a partition."""

import numpy as np
from numpy import uint64

from rankgauge._types import Array
from rankgauge.kernels.jit import summing_kernel

# Summing block by block keeps the rounding error from growing with the number of groups.
_BLOCK_GROUPS = 1024


@summing_kernel
def add_groups(
    values: Array, weights: Array, rows: Array, excluded: Array, counts: Array
) -> tuple[float, float, int]:
    """The sums of the three columns, over the groups that no mask excludes.

    `excluded` has a row for each mask and is overwritten. `counts` gets how many groups each
    mask is the first to exclude.
    """
    out = excluded[0]
    so_far = 0
    for mask in range(len(excluded)):
        if mask:
            for group in range(len(out)):
                out[group] |= excluded[mask, group]
        count = 0
        for group in range(len(out)):
            count += out[group]
        counts[mask], so_far = count - so_far, count
    total = weight = 0.0
    rows_used = 0
    for first in range(0, len(out), _BLOCK_GROUPS):
        block_total = block_weight = 0.0
        for at in range(uint64(first), uint64(min(first + _BLOCK_GROUPS, len(out)))):
            group_weight, value, group_rows = weights[at], values[at], np.int64(rows[at])
            if out[at]:  # one choice of values, where three of sums would stop vectorisation
                group_weight, value, group_rows = 0.0, 0.0, np.int64(0)
            block_total += value
            block_weight += group_weight
            rows_used += int(group_rows)
        total += block_total
        weight += block_weight
    return total, weight, rows_used
