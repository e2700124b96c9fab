"""Metrics that follow a model while it trains, by forgetting older batches."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Real
from typing import Any
from urllib.parse import quote, unquote

import torch
import torchmetrics
from torch import Tensor

from rankgauge.engines.tensor.ranks import ALONE
from rankgauge.metrics import pair
from rankgauge.metrics.parameters import Count
from rankgauge.runtime.errors import InputError, warn_undefined
from rankgauge.torch.base import BaseMetric, Header, eager
from rankgauge.torch.classes import Ungrouped
from rankgauge.torch.tallied import Tallied
from rankgauge.torch.tallies import Histogram, StoredRows, Tally

_PLAIN = ""
"""The name of a value that is no dict."""


def _rate(given: object) -> float:
    if not isinstance(given, Real) or not 0 <= float(given) <= 1:
        raise InputError(f"The decay rate must be a number from 0 to 1, not {given!r}.")
    return float(given)


@contextmanager
def _alone(metric: torchmetrics.Metric) -> Iterator[None]:
    """Keeps the metric, and any within it, from syncing with other ranks."""
    inner = [(m, m._to_sync) for m in metric.modules() if isinstance(m, torchmetrics.Metric)]
    for module, _ in inner:
        module._to_sync = False
    try:
        yield
    finally:
        for module, together in inner:
            module._to_sync, module._computed = together, None


class DecayAUC(Ungrouped):
    """The AUC of smoothed histograms of each class's scores, in constant memory.

    The default bins suit probabilities and logits alike. `thresholds` gives that many even ones
    on [0, 1], which is too coarse for rare clicks.
    """

    higher_is_better = True
    _is_per_rank = False
    _tally: Histogram

    def __init__(self, thresholds: int | None = None, **options: Any) -> None:
        metric = pair.AUC.bind({"thresholds": thresholds})
        super().__init__(metric, Histogram(metric.options["thresholds"]), **options)

    def decay(self, decay: float) -> None:
        """End a window: history = decay x history + (1 - decay) x window.

        From then on, `compute` reads only the windows that have ended.
        """
        self._tally.decay(_rate(decay))


class TrainMetricWrapper(BaseMetric):
    """Every `decay_step` updates, value = decay_rate x value + (1 - decay_rate) x their metric.

    The first window sets the value, and an undefined one changes nothing. Until there is a value,
    `compute` gives the metric so far. With several ranks, it gives the mean of their own values.
    A `DecayAUC` smooths its histograms instead. The metric may be any `torchmetrics.Metric`.
    """

    def __init__(
        self,
        metric: torchmetrics.Metric | None = None,
        decay_rate: float = 0.5,
        decay_step: int = 100,
        *,
        metric_module: torchmetrics.Metric | None = None,
        **options: Any,
    ) -> None:
        given = [module for module in (metric, metric_module) if module is not None]
        if len(given) != 1 or not isinstance(given[0], torchmetrics.Metric):
            raise InputError("TrainMetricWrapper takes one torchmetrics.Metric, such as AUC().")
        metric = given[0]
        shared = ("process_group", "sync_on_compute")
        super().__init__(**{name: getattr(metric, name) for name in shared} | options)
        self.metric: torchmetrics.Metric = metric
        self.decay_rate = _rate(decay_rate)
        self.decay_step = Count("decay_step", None, "", least=1).check(decay_step)
        vars(self)["higher_is_better"] = metric.higher_is_better
        self._smoothed: dict[str, Tensor] = {}
        self._ended: list[Tally] = []
        """Windows whose sums are still on the device."""
        if isinstance(metric, Tallied):
            metric._is_per_rank = False

    @property
    def device(self) -> torch.device:
        """The wrapped metric's device, which follows its batches."""
        return self.metric.device

    def _filter_kwargs(self, **keywords: Any) -> dict[str, Any]:
        return self.metric._filter_kwargs(**keywords)

    def update(self, *arguments: Any, **keywords: Any) -> None:
        self._update_count -= 1  # a batch that is refused is no step
        self.metric.update(*arguments, **keywords)
        self._step()

    @eager
    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        """`update`, which also gives the metric of this batch alone."""
        self._forward_cache = self.metric(*arguments, **keywords)
        self._step()
        return self._forward_cache

    def _step(self) -> None:
        self._update_count += 1
        if self.update_count % self.decay_step:
            return
        metric = self.metric
        if isinstance(metric, DecayAUC):
            metric.decay(self.decay_rate)
        elif isinstance(metric, Tallied):
            self._ended.append(window := metric._tally)
            metric._tally = window.fresh()
            if isinstance(window, StoredRows | Histogram) or metric._faults.first_bad is None:
                self._settle()
        else:
            self._smoothed = self._including(self._of_window())
            metric.reset()

    def _settle(self) -> None:
        while self._ended:
            self._smoothed = self._including(self._of_window(self._ended.pop(0)))

    def _of_window(self, ended: Tally | None = None) -> dict[str, Tensor]:
        """A window's value on this rank alone; by default that of the open window."""
        metric = self.metric
        if isinstance(metric, Tallied):
            value = metric._value((ended or metric._tally).outcomes(ALONE, metric._home()))
        elif not metric.update_called:
            return {}
        else:
            with _alone(metric):
                value = metric.compute()
        return dict(value) if isinstance(value, Mapping) else {_PLAIN: value}

    def _including(self, window: dict[str, Tensor]) -> dict[str, Tensor]:
        smoothed = {}
        for name, value in window.items():
            new = value.detach().double()
            old = self._smoothed.get(name, new).to(new.device)
            mixed = self.decay_rate * old + (1 - self.decay_rate) * new
            smoothed[name] = old.where(new.isnan(), new.where(old.isnan(), mixed))
        return smoothed

    def _own_value(self) -> dict[str, Tensor]:
        if isinstance(self.metric, Tallied):
            self.metric._raise_fault()
        self._settle()
        values = self._smoothed
        if not values or any(value.isnan().any() for value in values.values()):
            so_far = self._of_window()
            values = so_far | {
                name: value.where(~value.isnan(), so_far.get(name, value).to(value))
                for name, value in values.items()
            }
        return {name: value.cpu().double() for name, value in values.items()}

    def compute(self) -> Any:
        if isinstance(self.metric, DecayAUC):
            return self.metric._computed_on(self._ranks())
        by_rank = [values for values in self._ranks().gather(self._own_value) if values]
        means = {
            name: torch.stack([values[name] for values in by_rank]).nanmean(0).to(self._home())
            for name in (by_rank[0] if by_rank else ())
        } or {_PLAIN: self._tensor()}
        for name, mean in means.items():
            if mean.isnan().any():
                subject = name or type(self.metric).__name__
                warn_undefined(subject, "no window so far defines it", depth=1)
        return means.get(_PLAIN, means)

    def reset(self) -> None:
        super().reset()
        self.metric.reset()
        self._smoothed, self._ended = {}, []

    def persistent(self, mode: bool = False) -> None:
        super().persistent(mode)
        self.metric.persistent(mode)

    def merge_state(self, incoming_state: Any) -> None:
        raise InputError("Smoothed values of different runs cannot be merged.")

    def _description(self) -> str:
        return f"TrainMetricWrapper[{type(self.metric).__name__}]"

    def _state(self) -> dict[str, Tensor]:
        self._settle()
        # A dot in a key would stand for a child module.
        return {
            f"smoothed {quote(name).replace('.', '%2E')}": v for name, v in self._smoothed.items()
        }

    def _restore(self, header: Header, state: Mapping[str, Tensor]) -> None:
        self._ended = []
        self._smoothed = {
            unquote(key.removeprefix("smoothed ")): value.clone()
            for key, value in state.items()
            if key.startswith("smoothed ")
        }
