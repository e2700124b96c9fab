"""Keep copies of batches, and give them the same columns and types, also across ranks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import torch

from rankgauge.columns.tensors import TensorRows, argument_of
from rankgauge.runtime.errors import InputError

type Layout = dict[str, tuple[torch.dtype, tuple[int, ...]]]
"""Each column's type, and the shape of one of its rows."""

_GROWTH = 8  # a new chunk has room for this fraction of the rows so far


def layout_of(rows: TensorRows) -> Layout:
    return {name: (c.dtype, tuple(c.shape[1:])) for name, c in rows.columns().items()}


def common_layout(layouts: Sequence[Layout]) -> Layout:
    return reduce(_widest, layouts)


def _widest(first: Layout, second: Layout) -> Layout:
    common = first | second
    for name in common if first != second else ():
        if name not in first or name not in second:
            if name != "weights":
                raise InputError(f"Some batches came with {argument_of(name)} and others without.")
            continue
        (one, shape), (other, other_shape) = first[name], second[name]
        if shape != other_shape:
            raise InputError(
                f"{argument_of(name)} differs between batches in its kind or its columns."
            )
        mixed = one.is_floating_point != other.is_floating_point  # float32 would round integers
        common[name] = (torch.float64 if mixed else torch.promote_types(one, other), shape)
    return common


def _empty(rows: int, layout: Layout, device: torch.device) -> TensorRows:
    def column(dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
        if device.type != "cpu" or not rows:
            return torch.empty((rows, *shape), dtype=dtype, device=device)
        # NumPy asks for huge pages. Touching small ones costs more than all else in an update.
        space = np.empty(rows * math.prod(shape) * dtype.itemsize, np.uint8)
        return torch.from_numpy(space).view(dtype).view(rows, *shape)

    with torch.inference_mode(False):  # or it could not be filled outside of that mode
        return TensorRows.of({name: column(*kind) for name, kind in layout.items()})


def _copy(rows: TensorRows, target: TensorRows, start: int) -> None:
    """Copies rows into the target from `start` on. Rows without weights get weight 1."""
    span, columns = slice(start, start + len(rows)), rows.columns()
    for name, column in target.columns().items():
        place = column[span]
        _ = place.fill_(1) if (given := columns.get(name)) is None else place.copy_(given)


def joined(parts: Sequence[TensorRows], layout: Layout, device: torch.device) -> TensorRows:
    if len(parts) == 1 and layout_of(parts[0]) == layout and parts[0].scores.device == device:
        return parts[0]
    whole, start = _empty(sum(map(len, parts)), layout, device), 0
    for part in parts:
        _copy(part, whole, start)
        start += len(part)
    return whole


@dataclass
class RowStore:
    """Rows in chunks of growing size, so that an append costs the same however many came before."""

    chunks: list[TensorRows] = field(default_factory=list)
    layout: Layout = field(default_factory=dict)
    rows: int = 0
    room: int = 0
    """The number of free rows at the end of the last chunk."""

    def append(self, rows: TensorRows, layout: Layout) -> None:
        """Appends a copy of the rows, in the types of `layout` or wider ones."""
        layout, device = _widest(self.layout or layout, layout), rows.scores.device
        if self.room and (layout != self.layout or device != self.chunks[-1].scores.device):
            self._close()
        self.layout = layout
        if 0 < (room := self.room) < len(rows):
            self._fill(rows.map(lambda column: column[:room]))
            rows = rows.map(lambda column: column[room:])
        if not self.room:
            self.room = len(rows) * max(self.rows // (_GROWTH * len(rows)), 1)
            self.chunks.append(_empty(self.room, layout, device))
        self._fill(rows)

    def _fill(self, rows: TensorRows) -> None:
        _copy(rows, self.chunks[-1], len(self.chunks[-1]) - self.room)
        self.room -= len(rows)
        self.rows += len(rows)

    def _close(self) -> None:
        if self.room:
            self.chunks[-1], self.room = self.chunks[-1].map(lambda c: c[: -self.room]), 0

    def whole(self) -> TensorRows | None:
        if not self.chunks:
            return None
        self._close()
        self.chunks = [joined(self.chunks, self.layout, self.chunks[-1].scores.device)]
        return self.chunks[0]

    def __getstate__(self) -> dict[str, Any]:
        """Drops the free rows, which hold whatever was in that memory before."""
        self.whole()
        return vars(self)
