"""A checksum of an objective's rows, to notice a log that has changed."""

from dataclasses import dataclass, field

import numpy as np

from rankgauge._types import Array
from rankgauge.dataflow.chunks import Chunk, merged, only
from rankgauge.engines.partitioned.layout import LABEL, WEIGHT, Layout, score_name
from rankgauge.kernels.jit import read_only
from rankgauge.kernels.pointwise import add_values


@dataclass(frozen=True)
class Fingerprint:
    """A summary that tells a log from a changed one: rows, and sums of its numbers."""

    rows: int = 0
    sums: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, chunk: Chunk, layout: Layout) -> "Fingerprint":
        labels = read_only(chunk[LABEL])
        sums = [add_values(read_only(c), None) for c in only(chunk, [LABEL, WEIGHT]).values()]
        for scores in (read_only(chunk[score_name(model)]) for model in range(layout.models)):
            sums.append(add_values(scores.ravel(), None))
            sums += [add_values(scores, labels)] if scores.ndim == 1 else []
        return cls(len(labels), np.array(sums))

    def __add__(self, other: "Fingerprint") -> "Fingerprint":
        return Fingerprint(self.rows + other.rows, merged(self.sums, other.sums))

    def matches(self, other: "Fingerprint") -> bool:
        """Whether the checksums agree, up to the rounding that another batch size brings."""
        is_alike = (self.rows, len(self.sums)) == (other.rows, len(other.sums))
        return is_alike and np.allclose(self.sums, other.sums, 1e-10, 1e-9, equal_nan=True)
