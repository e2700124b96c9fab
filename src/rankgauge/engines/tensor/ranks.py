"""Move rows and summaries between the processes of a torch.distributed group."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from rankgauge.columns.tensors import TensorRows
from rankgauge.runtime.errors import InputError

_HOST = torch.device("cpu")
_SAMPLED_VALUES = 1024
_MIXER = 0x9E3779B97F4A7C15 - 2**64


def is_distributed() -> bool:
    return dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1


class Ranks:
    """A process group, whose ranks must all make the same calls. With one rank, nothing is sent."""

    def __init__(
        self, group: Any = None, device: torch.device = _HOST, together: bool = True
    ) -> None:
        self._group, self._device, self.rank, self.size = group, device, 0, 1
        if together and is_distributed() and dist.get_rank(group) >= 0:
            self.rank, self.size = dist.get_rank(group), dist.get_world_size(group)

    def _gpu(self) -> int:
        """The GPU through which NCCL sends: the metric's, else the group's, else the current one.

        Other backends send from the host, and get -1.
        """
        if "nccl" not in dist.get_backend_config(self._group):
            return -1
        group: Any = self._group or dist.group.WORLD
        device = self._device if self._device.type == "cuda" else group.bound_device_id
        return torch.cuda.current_device() if device is None else device.index

    def gather[Item](self, work: Callable[[], Item]) -> list[Item]:
        """Each rank's result. An error on one is raised on all, so that none is left waiting."""
        if self.size == 1:
            return [work()]
        own, failure = None, None
        try:
            own = work()
        except Exception as error:
            failure = error
        text = failure and (isinstance(failure, InputError), str(failure) or repr(failure))
        gathered: list[Any] = [None] * self.size
        # gloo writes the result from a thread of its own, and NCCL takes the current device.
        with torch.inference_mode(False), torch.cuda.device(self._gpu()):
            dist.all_gather_object(gathered, (own, text), self._group)
        for rank, (_, fault) in enumerate(gathered):
            if fault:
                kind = InputError if fault[0] else RuntimeError
                raise kind(f"On rank {rank}: {fault[1]}") from failure
        return [result for result, _ in gathered]

    def exchange(self, rows: TensorRows, destinations: Tensor) -> TensorRows:
        """Shuffle rows, and return this rank's. All ranks need the same columns and types."""
        sent = destinations.bincount(minlength=self.size).tolist()
        received = [counts[self.rank] for counts in self.gather(lambda: sent)]
        order = destinations.int().argsort(stable=True)
        device = _HOST if (gpu := self._gpu()) < 0 else torch.device("cuda", gpu)

        def move(column: Tensor) -> Tensor:
            row_bytes = column.itemsize * column.shape[1:].numel()
            with torch.inference_mode(False):
                arrived = column.new_empty((sum(received), *column.shape[1:]), device=device)
                dist.all_to_all_single(
                    arrived.view(-1).view(torch.uint8),  # gloo lacks some types
                    column[order].to(device).reshape(-1).view(torch.uint8),
                    [count * row_bytes for count in received],
                    [count * row_bytes for count in sent],
                    self._group,
                )
            return arrived.to(column.device)

        return rows.map(move)

    def by_key(self, rows: TensorRows, keys: Tensor) -> TensorRows:
        """Shuffle rows so that those with equal `keys` meet on one rank."""
        if self.size == 1:
            return rows
        mixed = torch.zeros(len(keys), dtype=torch.int64, device=keys.device)
        for column in keys.unbind(1):
            mixed = (mixed + column.long()) * _MIXER
            mixed = (mixed ^ (mixed >> 32)) * _MIXER
        return self.exchange(rows, (mixed >> 32 & 0xFFFFFFFF) * self.size >> 32)

    def ranges_of(self, values: Tensor) -> Tensor:
        """Each value's destination rank, such that ranks get rising ranges of about equal size."""
        step = max(len(values) // _SAMPLED_VALUES, 1)
        samples = self.gather(lambda: (values[::step].cpu().clone(), step))
        sample, order = torch.cat([part for part, _ in samples]).sort()
        rows_up_to = torch.cat([torch.full((len(part),), each) for part, each in samples])
        rows_up_to = rows_up_to[order].cumsum(0)
        even_cuts = torch.arange(1, self.size) * rows_up_to[-1] // self.size
        edges = sample[torch.searchsorted(rows_up_to, even_cuts)]
        return torch.searchsorted(edges.to(values.device), values.contiguous())


ALONE = Ranks(together=False)
