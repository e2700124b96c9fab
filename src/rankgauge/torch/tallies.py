"""What a metric keeps of its batches: their rows, a few sums, or a histogram."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from rankgauge.columns.rows import Rows
from rankgauge.columns.tensors import TensorRows
from rankgauge.engines.tensor import engine as tensors
from rankgauge.engines.tensor.ranks import Ranks
from rankgauge.metrics.bins import FINE_BINS, fine_bin, highest_threshold
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.pair import AUC
from rankgauge.metrics.sums import Outcome, Totals, no_rows
from rankgauge.torch.store import RowStore, common_layout, joined, layout_of

_EXACT_AUC = [AUC.bind({})]


class Computable(Protocol):
    def outcomes(self, ranks: Ranks, device: torch.device) -> list[Outcome]: ...


class Tally(Computable, Protocol):
    def fresh(self) -> "Tally":
        """An empty tally of the same kind."""

    def add(self, rows: TensorRows, checked: Rows | None) -> Computable:
        """Adds a batch, and gives its own tally. On the host, `checked` is the same rows."""

    def state(self) -> dict[str, Tensor]: ...

    def absorb(self, state: Mapping[str, Tensor]) -> None:
        """Adds a copy of another tally's state."""


@dataclass
class Batch:
    """Rows that are evaluated at once, and so need no copy."""

    metrics: Sequence[Metric]
    rows: TensorRows | None

    def outcomes(self, ranks: Ranks, device: torch.device) -> list[Outcome]:
        own = [rows for rows in [self.rows and self.rows.without_zero_weights()] if rows]
        layouts = ranks.gather(lambda: layout_of(own[0]) if own else {})
        if not any(layouts):
            return [no_rows() for _ in self.metrics]
        layout = common_layout([layout for layout in layouts if layout])
        rows = joined(own, layout, own[0].scores.device if own else device)
        return tensors.compute(rows, self.metrics, ranks)


@dataclass
class StoredRows:
    metrics: Sequence[Metric]
    store: RowStore = field(default_factory=RowStore)

    def fresh(self) -> "StoredRows":
        return StoredRows(self.metrics)

    def add(self, rows: TensorRows, checked: Rows | None) -> Batch:
        layout = layout_of(rows)
        if "labels" in layout and any(m.needs.is_binary(rows.width) for m in self.metrics):
            layout["labels"] = (torch.uint8, ())
        elif checked and rows.labels is not None and _fits_int32(rows.labels):
            layout["labels"] = (torch.int32, ())
        self.store.append(rows, layout)
        return Batch(self.metrics, rows)

    def outcomes(self, ranks: Ranks, device: torch.device) -> list[Outcome]:
        return Batch(self.metrics, self.store.whole()).outcomes(ranks, device)

    def state(self) -> dict[str, Tensor]:
        return rows.columns() if (rows := self.store.whole()) else {}

    def absorb(self, state: Mapping[str, Tensor]) -> None:
        if "scores" in state:
            rows = TensorRows.of(state)
            self.store.append(rows, layout_of(rows))


def _fits_int32(labels: Tensor) -> bool:
    return labels.dtype == torch.int64 and bool((labels.int() == labels).all())


@dataclass
class Sums:
    """Running sums. `of_batch` gives a batch's, perhaps on the device; `finish` as in `Totals`."""

    of_batch: Callable[[TensorRows, Rows | None], Sequence[Any]]
    finish: Callable[..., float | str]
    sums: Sequence[Any] = ()

    def fresh(self) -> "Sums":
        return Sums(self.of_batch, self.finish)

    def add(self, rows: TensorRows, checked: Rows | None) -> "Sums":
        batch = replace(self, sums=self.of_batch(rows, checked))
        self._include(batch.sums)
        return batch

    def _include(self, sums: Sequence[Any]) -> None:
        self.sums = list(map(operator.add, self.sums, sums)) if self.sums else sums

    def outcomes(self, ranks: Ranks, device: torch.device) -> list[Outcome]:
        parts = [part for part in ranks.gather(lambda: list(map(float, self.sums))) if part]
        if not parts:
            return [no_rows()]
        return [Totals(list(map(sum, zip(*parts, strict=True))), 0, self.finish).outcome()]

    def state(self) -> dict[str, Tensor]:
        return {"sums": torch.tensor(list(map(float, self.sums)), dtype=torch.float64)}

    def absorb(self, state: Mapping[str, Tensor]) -> None:
        if sums := state["sums"].tolist():
            self._include(sums)


@dataclass
class Histogram:
    """The weight of each class in each bin of scores. Without `thresholds`, the bins are fine."""

    thresholds: int | None
    window: Tensor | None = None
    history: Tensor | None = None
    """The smoothed windows that have ended."""

    def fresh(self) -> "Histogram":
        return Histogram(self.thresholds)

    def _window_on(self, device: torch.device) -> Tensor:
        if self.window is None or self.window.device != device:
            with torch.inference_mode(False):  # or it could not be added to outside of that mode
                cells = 2 * (self.thresholds or FINE_BINS)
                window = torch.zeros(cells, dtype=torch.float64, device=device)
                self.window = window if self.window is None else window.copy_(self.window)
        return self.window

    def add(self, rows: TensorRows, checked: Rows | None) -> Batch:
        assert rows.labels is not None
        scores: Any = rows.scores if self.thresholds else rows.scores.float()
        scores = scores if rows.on_device else scores.numpy()
        bins = highest_threshold(scores, self.thresholds) if self.thresholds else fine_bin(scores)
        batch = TensorRows(
            torch.as_tensor(bins, device=rows.scores.device).long(),
            rows.labels.byte(),
            None,
            rows.weights,
        )
        cells = torch.add(batch.labels, batch.scores, alpha=2)  # type: ignore[arg-type]
        window = self._window_on(cells.device)
        weights = window.new_ones(len(rows)) if rows.weights is None else rows.weights.double()
        window.scatter_add_(0, cells, weights)
        return Batch(_EXACT_AUC, batch)

    def decay(self, rate: float) -> None:
        """Ends the window. The first one sets the history, and an empty one changes nothing."""
        if (window := self.window) is None:
            return
        if self.history is None:
            self.history = window.clone()
        else:
            history = self.history.to(window.device)
            kept = (history.any().double() * rate).where(window.any(), 1.0)
            self.history = (history * kept).addcmul_(window, 1 - kept)
        window.zero_()

    def outcomes(self, ranks: Ranks, device: torch.device) -> list[Outcome]:
        weights = self.history if self.history is not None and self.history.any() else self.window
        if weights is None:
            return Batch(_EXACT_AUC, None).outcomes(ranks, device)
        cells = weights.nonzero()[:, 0]
        rows = TensorRows(cells >> 1, (cells & 1).byte(), None, weights[cells])
        return Batch(_EXACT_AUC, rows).outcomes(ranks, device)

    def state(self) -> dict[str, Tensor]:
        both = {"window": self.window, "history": self.history}
        return {name: weights for name, weights in both.items() if weights is not None}

    def absorb(self, state: Mapping[str, Tensor]) -> None:
        if (window := state.get("window")) is not None:
            own = self._window_on(window.device if self.window is None else self.window.device)
            own += window.to(own.device)
        if (history := state.get("history")) is not None:
            own_history = 0 if self.history is None else self.history.to(history.device)
            self.history = history + own_history
