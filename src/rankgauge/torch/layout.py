"""Give the batches of one rank, and the rows of all ranks, the same columns and types."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import torch

from rankgauge.columns.tensors import NAMES, TensorRows
from rankgauge.errors import InputError

Layout: TypeAlias = dict[str, tuple[torch.dtype, tuple[int, ...]]]
"""By column: its type, and the shape of a row."""


def layout_of(rows: TensorRows) -> Layout:
    return {name: (c.dtype, tuple(c.shape[1:])) for name, c in rows.columns().items()}


def common_layout(layouts: Sequence[Layout]) -> Layout:
    return reduce(_widest, layouts)


def _widest(first: Layout, second: Layout) -> Layout:
    common = first | second
    for name in common if first != second else ():
        if name not in first or name not in second:
            if name != "weights":
                raise InputError(f"Some batches came with {NAMES[name]} and others without.")
            continue
        (one, shape), (other, other_shape) = first[name], second[name]
        if shape != other_shape:
            raise InputError(f"{NAMES[name]} differs between batches in its kind or its columns.")
        mixed = one.is_floating_point != other.is_floating_point  # float32 would round integers
        common[name] = (torch.float64 if mixed else torch.promote_types(one, other), shape)
    return common


def joined(batches: Sequence[TensorRows], layout: Layout, device: torch.device) -> TensorRows:
    """A batch without weights gets weight 1."""
    columns = {}
    for name, (dtype, shape) in layout.items():
        parts = [
            torch.ones(len(batch), dtype=dtype, device=device)
            if (column := getattr(batch, name)) is None
            else column.to(device, dtype)
            for batch in batches
        ] or [torch.empty((0, *shape), dtype=dtype, device=device)]
        columns[name] = parts[0] if len(parts) == 1 else torch.cat(parts)
    return TensorRows(**columns, list_length=0)
