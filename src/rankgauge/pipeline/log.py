"""The runner's interface to a log, which has one pipeline, or one for each batch."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Protocol

from rankgauge.dataflow.chunks import Chunk
from rankgauge.dataflow.datasets import Backend, Dataset, Shuffled
from rankgauge.dataflow.local import Local
from rankgauge.pipeline.loading import Counts, Reading
from rankgauge.pipeline.pipeline import Pipeline

type PipelineWork = Callable[[Pipeline], tuple[dict[int, Chunk], Any]]


class Log(Protocol):
    counts: Counts
    """The counts of rows read and dropped. A log in batches has them after its first pass."""
    files: Sequence[Path]
    rows: int

    @property
    def backend(self) -> Backend: ...

    def shuffle(self, work: PipelineWork, keeps: bool = True) -> tuple[Shuffled, Any]:
        """Runs the work on each pipeline. Gives its shuffled rows, and its summaries' sum."""

    def fold(self, summarise: Callable[[Pipeline], Any]) -> Any:
        """The sum of the summaries of the pipelines in which the conditions leave some rows."""


class WholeLog:
    """A `Log` that fits in memory."""

    def __init__(self, reading: Reading) -> None:
        self.pipeline = Pipeline(reading.load, reading.settings, reading.stages)
        self.counts, self.backend = self.pipeline.loaded.counts, Local()
        self.rows = self.counts.read
        self.files: Sequence[Path] = reading.files

    def shuffle(self, work: PipelineWork, keeps: bool = True) -> tuple[Shuffled, Any]:
        return Dataset.of(self.backend, {"": [0]}).shuffle(lambda _: work(self.pipeline), keeps)

    def fold(self, summarise: Callable[[Pipeline], Any]) -> Any:
        return summarise(self.pipeline)
