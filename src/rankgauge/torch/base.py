"""The base class, which fits our metrics into torchmetrics.

Nothing is kept through `add_state`. torchmetrics would copy such state in each `forward`, gather it
to every rank, cast it with the parent module, and share it between metrics that only look alike.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import msgspec
import torch
import torchmetrics
from torch import Tensor

from rankgauge.columns.convert import DEVICE_TYPES
from rankgauge.engines.tensor.ranks import ALONE, Ranks
from rankgauge.runtime.errors import InputError
from rankgauge.torch.checkpoint import CHECKPOINT_KEY, Checkpoint, own_state

type Value = Tensor | dict[str, Tensor]

FORMAT = 1
_HEADER = "header"


def eager[Method: Callable[..., Any]](method: Method) -> Method:
    """Keeps torch.compile out of a method: it can trace neither kernels nor a state that grows."""
    return cast(Method, torch.compiler.disable(method))  # type: ignore[no-untyped-call]


class Header(msgspec.Struct):
    """The header of a checkpoint, which stores it as a tensor of JSON bytes."""

    format: int
    metric: str
    rank: int
    ranks: int
    updates: int
    fault: str | None = None


class BaseMetric(torchmetrics.Metric):
    is_differentiable = False
    full_state_update = False

    def __init__(self, **options: Any) -> None:
        if options.get("dist_sync_fn") is not None:
            raise InputError("dist_sync_fn is not used: ranks exchange rows by group instead.")
        super().__init__(**options)

    def _wrap_update(self, update: Callable[..., Any]) -> Callable[..., Any]:
        return eager(super()._wrap_update(update))

    def _wrap_compute(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        """Turns off the cache, which would skip collectives, and the warning on an empty rank."""
        return eager(compute)

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        raise InputError(
            "torchmetrics' Running cannot see this metric's state. Use TrainMetricWrapper, whose "
            "decay_rate=0 gives the last window."
        )

    def _ranks(self, on_step: bool = False) -> Ranks:
        query = self.dist_sync_on_step if on_step else self._to_sync
        if query and self.distributed_available_fn():
            return Ranks(self.process_group, self.device)
        return ALONE

    def _home(self) -> torch.device:
        """The device for results: the metric's, or the CPU if that one may lack float64."""
        return self.device if self.device.type in DEVICE_TYPES else torch.device("cpu")

    def _tensor(self, value: float = math.nan) -> Tensor:
        return torch.full((), value, dtype=torch.float64, device=self._home())

    def _description(self) -> str:
        """A text that is equal for two metrics if one can continue from the other's state."""
        raise NotImplementedError

    def _state(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def _fault(self) -> str | None:
        return None

    def _restore(self, header: Header, state: Mapping[str, Tensor]) -> None:
        raise NotImplementedError

    def persistent(self, mode: bool = False) -> None:
        self._modules.pop("checkpoint", None)
        if mode:
            self.checkpoint = Checkpoint(self)

    @property
    def metric_state(self) -> dict[str, Any]:
        ranks = Ranks(self.process_group)
        header = Header(
            FORMAT, self._description(), ranks.rank, ranks.size, self.update_count, self._fault()
        )
        text = torch.frombuffer(bytearray(msgspec.json.encode(header)), dtype=torch.uint8)
        return {_HEADER: text, **self._state()}

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *others: Any) -> None:
        """Loads a state, given under the ranks' names or as the tensors of `metric_state`."""
        state = None
        if prefix + CHECKPOINT_KEY in state_dict:
            state = own_state(state_dict.pop(prefix + CHECKPOINT_KEY))
        elif prefix + _HEADER in state_dict:
            names = [key.removeprefix(prefix) for key in state_dict if key.startswith(prefix)]
            state = {name: state_dict.pop(prefix + name) for name in names if "." not in name}
        if state is not None:
            header = self._header_of(state)
            self._restore(header, state)
            self._update_count = header.updates
            self.persistent(True)
        super()._load_from_state_dict(state_dict, prefix, *others)

    def _header_of(self, state: Mapping[str, Tensor]) -> Header:
        fields = msgspec.json.decode(state[_HEADER].numpy(force=True).tobytes())
        if fields["format"] > FORMAT:
            raise InputError("This metric was saved by a later rankgauge. Upgrade to load it.")
        header = msgspec.convert(fields, Header)
        if header.metric != self._description():
            raise InputError(f"The state is that of {header.metric}, not of {self._description()}.")
        return header

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = "") -> Self:
        """Moves the state on a change of device, and never casts it."""
        before = self.device
        super()._apply(fn, exclude_state)
        if self.device != before:
            self._moved()
        return self

    def _moved(self) -> None:
        pass
