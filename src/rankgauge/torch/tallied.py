"""A metric that checks each batch, adds it to a tally, and computes from that."""

from collections.abc import Mapping, Sequence
from typing import Any

import torchmetrics
from torch import Tensor

from rankgauge.columns.convert import is_on_device
from rankgauge.columns.needs import PROPENSITY
from rankgauge.columns.tensors import argument_of, invalid_rows
from rankgauge.engines.tensor.ranks import Ranks, is_distributed
from rankgauge.metrics.definition import Metric
from rankgauge.metrics.sums import Outcome
from rankgauge.runtime.errors import InputError, warn_undefined
from rankgauge.torch.arguments import masked_labels, to_rows
from rankgauge.torch.base import BaseMetric, Header, Value, eager
from rankgauge.torch.checkpoint import CHECKPOINT_KEY
from rankgauge.torch.faults import Faults, check_on_host
from rankgauge.torch.tallies import Computable, Tally


class Tallied(BaseMetric):
    task_bitmask: int | None = None
    _takes_lists = False

    def __init__(self, metrics: Sequence[Metric], tally: Tally, **options: Any) -> None:
        super().__init__(**options)
        self._metrics, self._needs = metrics, [metric.needs for metric in metrics]
        self._tally, self._faults = tally, Faults()
        self._in_forward: list[Computable] | None = None
        self._used = {
            "labels": any(need.label != "none" for need in self._needs),
            "keys": any(need.groups for need in self._needs) and not self._takes_lists,
            "group_weights": any(need.group_weights for need in self._needs),
            PROPENSITY: False,
        } | {key: True for need in self._needs for key in need.columns}

    def _take(self, **given: Any) -> None:
        """Adds a batch, whose columns are `given` by the fields of `TensorRows`."""
        if is_on_device(given["scores"]):  # even if no row is kept there, NCCL needs the device
            self._device = given["scores"].device
        try:
            self._add(given)
        except InputError as error:
            if not is_distributed():
                self._update_count -= 1
                raise
            # Raising here would leave the other ranks waiting for this one.
            self._faults.message = self._fault() or f"In update {self.update_count}: {error}"

    def _add(self, given: dict[str, Any]) -> None:
        for field, is_used in self._used.items():
            if not is_used:
                given.pop(field, None)
            elif given.get(field) is None:
                raise InputError(
                    f"{self._description()} needs {argument_of(field)} in each update."
                )
        if self.task_bitmask is not None:
            given["labels"] = masked_labels(given["labels"], self.task_bitmask)
        rows = to_rows(given, self._needs, self._takes_lists, self.compute_on_cpu)
        if not len(rows):
            return
        checked = None
        if rows.on_device:
            if self._in_forward is not None and invalid_rows(rows, self._needs).any():
                check_on_host(rows.to_inputs(), self._needs)
            rows = self._faults.watch(rows, self._needs, self.update_count)
        elif (checked := check_on_host(rows.to_inputs(), self._needs)) is None:
            return
        elif checked.kept is not None:
            rows = rows.without_zero_weights()
        batch = self._tally.add(rows, checked)
        if self._in_forward is not None:
            self._in_forward.append(batch)

    @eager
    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        """`update`, which also gives the value of this batch alone: NaN if it has none."""
        batches: list[Computable] = []
        self._in_forward = batches
        try:
            self.update(*arguments, **keywords)
        finally:
            self._in_forward = None
        batch = batches[0] if batches else self._tally.fresh()
        self._forward_cache = self._value(batch.outcomes(self._ranks(on_step=True), self._home()))  # type: ignore[assignment]
        return self._forward_cache

    def compute(self) -> Any:
        """The value of all batches since `reset`, on all ranks. Every rank must call it."""
        return self._computed_on(self._ranks())

    def _computed_on(self, ranks: Ranks) -> Value:
        ranks.gather(self._raise_fault)
        outcomes = self._tally.outcomes(ranks, self._home())
        for metric, outcome in zip(self._metrics, outcomes, strict=True):
            if outcome.note:
                warn_undefined(metric.text, outcome.note, depth=2)
        return self._value(outcomes)

    def _value(self, outcomes: Sequence[Outcome]) -> Value:
        return self._tensor(outcomes[0].value)

    def _fault(self) -> str | None:
        return self._faults.describe(self._needs)

    def _raise_fault(self) -> None:
        if fault := self._fault():
            raise InputError(fault)

    def reset(self) -> None:
        super().reset()
        self._tally, self._faults = self._tally.fresh(), Faults()

    def merge_state(self, incoming_state: dict[str, Any] | torchmetrics.Metric) -> None:
        """Adds the batches of a metric, or those of every rank in its `state_dict()`."""
        given: Any = getattr(incoming_state, "metric_state", incoming_state)
        by_rank = [dict(tensors) for tensors in given.get(CHECKPOINT_KEY, {}).values()]
        for state in by_rank or [given]:
            header = self._header_of(state)
            self._tally.absorb(state)
            self._faults.message = self._fault() or header.fault
            self._update_count += header.updates

    def _description(self) -> str:
        return f"{type(self).__name__}[{', '.join(map(_spelt_out, self._metrics))}]"

    def _state(self) -> dict[str, Tensor]:
        return self._tally.state()

    def _restore(self, header: Header, state: Mapping[str, Tensor]) -> None:
        self._tally, self._faults = self._tally.fresh(), Faults(header.fault)
        self._tally.absorb(state)
        if not header.fault and header.updates and self._is_per_rank:
            self._faults.message = _misplaced(header, Ranks(self.process_group))

    _is_per_rank = True
    """Whether a state is tied to its rank. Any rank's state can continue a smoothed estimate."""

    def _moved(self) -> None:
        self._fault()
        state, self._tally = self._tally.state(), self._tally.fresh()
        self._tally.absorb({name: tensor.to(self._home()) for name, tensor in state.items()})


def _spelt_out(metric: Metric) -> str:
    """The metric's name without defaults, so that it stays the same when a parameter is added."""
    given = (p.name for p in metric.definition.parameters if metric.options[p.name] != p.default)
    parameters = ", ".join(f"{name}={metric.options[name]}" for name in sorted(given))
    return metric.definition.name + (f"({parameters})" if parameters else "")


def _misplaced(header: Header, ranks: Ranks) -> str | None:
    if header.rank == ranks.rank and header.ranks <= ranks.size:
        return None
    return (
        f"The state was saved by rank {header.rank} of {header.ranks} and loaded by rank "
        f"{ranks.rank} of {ranks.size}, so rows would count twice or not at all. Save and load "
        "each rank's own state, join states with merge_state, or call reset."
    )
