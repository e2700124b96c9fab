"""The arguments of `update` as rows. Only shapes and types are looked at here."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankgauge.api.arrays.call import is_composite
from rankgauge.columns.checks import common_width
from rankgauge.columns.convert import Column, is_on_device
from rankgauge.columns.needs import Needs
from rankgauge.columns.tensors import TensorRows, argument_of, sortable
from rankgauge.runtime.errors import InputError

_HOST = torch.device("cpu")
_NOTHING = np.empty(0)


def to_rows(given: dict[str, Any], needs: Sequence[Needs], lists: bool, on_cpu: bool) -> TensorRows:
    """Makes rows of columns named as in `TensorRows`. With `lists`, a matrix's row is a group."""
    given = {field: value for field, value in given.items() if value is not None}
    device = given["scores"].device if is_on_device(given.get("scores")) and not on_cpu else _HOST
    ids = given.pop("keys", None)
    columns = {field: _numbers(argument_of(field), value, device) for field, value in given.items()}
    if "scores" not in columns:
        raise InputError("preds is None. Pass the model's scores.")
    if lists:
        return _from_lists(columns)
    columns = {field: _squeezed(column) for field, column in columns.items()}
    scores = columns["scores"]
    if scores.ndim > 2 or 0 in scores.shape[1:]:
        raise InputError(f"preds has shape {tuple(scores.shape)}, but needs a row for each sample.")
    parts = [] if ids is None else ids if is_composite(ids) else [ids]
    keys = [column for part in parts for column in _ids(part, device)]
    for field, column in [*columns.items(), *(("keys", key) for key in keys)]:
        if field != "scores" and column.shape != scores.shape[:1]:
            raise _shapes_differ(field, column, scores, "one value for each row")
    rows = TensorRows.of(columns)
    if len(rows):
        common_width([Column(argument_of("scores"), _NOTHING, width=rows.width)], needs)
    if keys:
        rows.keys = keys[0][:, None] if len(keys) == 1 else torch.stack(keys, 1)
    return rows


def masked_labels(target: Any, bitmask: int) -> Tensor:
    """Whether each label has any of the mask's bits. Booleans are that answer already."""
    name = argument_of("labels")
    labels = _tensor(name, target, target.device if is_on_device(target) else _HOST)
    if labels.dtype == torch.bool:
        return labels
    if labels.numel() and (labels.is_floating_point() or labels.is_complex()):
        raise InputError(f"{name} has type {labels.dtype}, but task_bitmask needs integers.")
    return (labels.long() & bitmask) > 0


def _from_lists(columns: dict[str, Tensor]) -> TensorRows:
    scores = columns["scores"]
    if scores.ndim != 2:
        raise InputError(f"preds has shape {tuple(scores.shape)}, but needs a list in each row.")
    weights = columns.get("weights")
    if weights is not None and weights.shape in (scores.shape[:1], (len(scores), 1)):
        columns["weights"] = weights.reshape(-1, 1).expand_as(scores)
    for field, column in columns.items():
        if column.shape != scores.shape:
            raise _shapes_differ(field, column, scores, "the same shape")
    flat = {field: column.flatten() for field, column in columns.items()}
    return TensorRows.of(flat, scores.shape[1])


def _shapes_differ(field: str, column: Tensor, scores: Tensor, needed: str) -> InputError:
    return InputError(
        f"preds has shape {tuple(scores.shape)}, so {argument_of(field)} needs {needed}, "
        f"but has shape {tuple(column.shape)}."
    )


def _squeezed(column: Tensor) -> Tensor:
    return column.reshape(-1) if not column.ndim or column.shape[1:] == (1,) else column


def _tensor(name: str, given: Any, device: torch.device) -> Tensor:
    if not isinstance(given, Tensor):
        try:
            given = torch.from_numpy(np.array(given))  # torch would make Python floats float32
        except (TypeError, ValueError):
            raise InputError(f"{name} must be a tensor, or an array of plain numbers.") from None
    tensor: Tensor = given.detach().to_dense()
    if tensor.device == device:
        return tensor
    if tensor.is_cpu and tensor.is_pinned():  # the caller may refill it before it is read
        tensor = tensor.clone()
    return tensor.to(device, non_blocking=tensor.is_cpu)


def _numbers(name: str, given: Any, device: torch.device) -> Tensor:
    tensor = _tensor(name, given, device)
    if tensor.is_complex() or tensor.dtype == torch.uint64:
        raise InputError(f"{name} has type {tensor.dtype}. Pass floats or signed integers.")
    return sortable(tensor)


def _ids(given: Any, device: torch.device) -> list[Tensor]:
    """The ids as integer columns. A string becomes two: a 128-bit hash, equal on all ranks."""
    name = argument_of("keys")
    first = None
    if not isinstance(given, Tensor | str) and getattr(given, "ndim", hasattr(given, "__len__")):
        first = next(iter(given), None)
    if isinstance(first, np.datetime64):
        given = np.asarray(given, "datetime64[ns]").view(np.int64)
    elif type(first) is int and all(type(id_) is int and 0 <= id_ < 2**64 for id_ in given):
        given = np.array(given, np.uint64)  # NumPy would make floats of large and small ones
    elif isinstance(first, str):
        if not all(isinstance(id_, str) for id_ in given):
            raise InputError(f"{name} holds strings and other values. Give each row a string.")
        digests = (
            blake2b(i.encode(errors="surrogatepass"), digest_size=16).digest() for i in given
        )
        words = np.frombuffer(b"".join(digests), "<i8").reshape(-1, 2)
        return list(_tensor(name, words, device).unbind(1))
    ids = _squeezed(_tensor(name, given, device))
    if ids.numel() and (ids.is_floating_point() or ids.is_complex()):
        raise InputError(
            f"{name} has type {ids.dtype}, in which large ids lose digits and merge. Pass integers "
            "or strings."
        )
    return [sortable(ids)]
