"""Where a metric's state goes in `state_dict()`, so that torch.distributed.checkpoint keeps it.

That library fills in only the tensors that the loading module already has, at their sizes, and
keeps one rank's copy of each key. It stores a tuple whole, though. So each rank's tensors are one
tuple, under that rank's name.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.distributed as dist
import torchmetrics
from torch import Tensor

from rankgauge.engines.tensor.ranks import is_distributed

type Saved = Mapping[str, tuple[tuple[str, Tensor], ...]]

CHECKPOINT_KEY = "checkpoint._extra_state"


class Checkpoint(torch.nn.Module):
    """The child that a metric has while it is persistent.

    `get_state_dict` and `set_state_dict` handle only parameters, buffers and extra state, and
    expect extra state from every instance of a class that defines it.
    """

    _metric: torchmetrics.Metric

    def __init__(self, metric: torchmetrics.Metric) -> None:
        super().__init__()
        vars(self)["_metric"] = metric  # a plain assignment would make the parent a child too

    def get_extra_state(self) -> Saved:
        state: Mapping[str, Any] = self._metric.metric_state
        return {_own_name(): tuple((name, tensor.clone()) for name, tensor in state.items())}


def _own_name() -> str:
    """This rank's key. It has the global rank, since sub-groups write to the same checkpoint."""
    return f"rank {dist.get_rank() if is_distributed() else 0}"


def own_state(saved: Saved) -> dict[str, Tensor]:
    """This rank's state, or else another's, whose header then tells that it is misplaced."""
    return dict(saved.get(_own_name()) or next(iter(saved.values())))
