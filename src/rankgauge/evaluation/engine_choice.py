"""Choose where an evaluation runs, and open its log there."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from rankgauge.columns.checks import MOST_ROWS
from rankgauge.columns.convert import is_instance
from rankgauge.config.settings import Settings
from rankgauge.dataflow.datasets import Backend
from rankgauge.dataflow.local import Local
from rankgauge.evaluation.request import Request
from rankgauge.io.opening import open_source
from rankgauge.io.sizes import Size
from rankgauge.io.source import Source
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.loading import Reading
from rankgauge.pipeline.log import WholeLog
from rankgauge.pipeline.plan import lists_of_labels, named_in, words_in
from rankgauge.pipeline.sql import spans_rows
from rankgauge.runtime import memory_limit
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import thread_count

if TYPE_CHECKING:
    from rankgauge.io.spark.source import SparkSource

# Larger partitions are no faster, and smaller ones spend their time in Python.
MOST_PARTITION_ROWS, FEWEST_PARTITION_ROWS = 1 << 22, 1 << 12
_ROWS_WORTH_A_THREAD = 1 << 19
_ALWAYS_FITS = 50_000_000  # bytes
_SPARK_TASK_BYTES = "1GB"
_LEAST_ROOM = 1 << 24  # bytes; what `FEWEST_PARTITION_ROWS` may take if rows are wide
_COPIES_IN_MEMORY, _COPIES_IN_A_PARTITION = 3, 9  # of a row's stored bytes, at the peak
_NARROW_ROW_BYTES = 32


def is_for_spark(source: Any, engine: str) -> bool:
    return engine == "spark" or is_instance(source, "pyspark.sql", "DataFrame")


def open_for_engine(source: Any, settings: Settings) -> "Source | SparkSource":
    """The source, opened so that its columns are known. No rows are read."""
    if not is_for_spark(source, settings.engine):
        return open_source(source, settings, settings.temp_dir)
    try:
        from rankgauge.io.spark.source import open_frame, session_of
    except ImportError as error:
        raise InputError(
            f"The Spark engine needs {error.name}. Install rankgauge's extra 'spark'."
        ) from None
    return open_frame(session_of(source), source, settings)


def _fits(request: Request, room: Callable[[], int], partitioned: bool, size: Size) -> bool:
    """Whether a log of this size can be evaluated in memory."""
    pooled = max(len(task.metrics) - len(task.per_group_metrics) for task in request.tasks)
    working = 16 + 24 * min(pooled * len(request.models), 4) + 8 * len(request.breakdowns)
    needed = size.rows * (_COPIES_IN_MEMORY * size.mean + working)
    is_small = request.settings.memory_limit is None and needed < _ALWAYS_FITS
    return not partitioned and size.rows <= MOST_ROWS and (is_small or needed <= room())


def _partitions(request: Request, size: Size, room: int, threads: int) -> tuple[int, int, int]:
    """A backend's `partition_rows`, `partition_bytes` and `workers`."""
    # A row is in a list of each breakdown. In each it has terms, which carry its unit's id.
    subjects = max(len(task.metrics) for task in request.tasks) * len(request.models)
    terms = subjects * (32 + max(size.largest_column, 8))
    row = _COPIES_IN_A_PARTITION * size.widest + (1 + len(request.breakdowns)) * (60 + terms)
    rows = int(max(room // row, min(FEWEST_PARTITION_ROWS, _LEAST_ROOM // row), 1))
    workers = min(max(rows // _ROWS_WORTH_A_THREAD, 1), threads)
    narrow = min(
        room // (workers * _COPIES_IN_A_PARTITION), MOST_PARTITION_ROWS * _NARROW_ROW_BYTES
    )
    return min(rows // workers, MOST_PARTITION_ROWS), narrow, workers


@contextmanager
def opened(
    source: "Source | SparkSource", request: Request, partitioned: bool = False
) -> Iterator[WholeLog | BatchedLog]:
    """The log, whole if it fits in memory and otherwise in batches.

    Spill files and Spark's caches go when nothing refers to them, or on an error.
    """
    settings, stages = request.settings, [task.stage for task in request.tasks]
    folder = memory_limit.spill_folder(settings.temp_dir)
    with_rows = settings.intervals and not all(stage.cluster for stage in stages)
    backend: Backend
    if not isinstance(source, Source):
        from rankgauge.dataflow.spark import Spark
        from rankgauge.io.spark.source import size_of
        from rankgauge.pipeline.batched.spark import open_in_spark

        room = memory_limit.bytes_in(settings.memory_limit or _SPARK_TASK_BYTES)
        words = words_in(named_in(settings, stages), settings)
        size = size_of(source, settings, words, bool(lists_of_labels(source, settings)))
        backend = spark = Spark(source.frame.sparkSession, *_partitions(request, size, room, 1)[:2])
        is_combined = sum(task.share is not None for task in request.tasks) > 1
        open_log = partial(open_in_spark, source, settings, stages, spark, with_rows, is_combined)
    else:
        reading = Reading(source, settings, stages)
        free = cache(partial(memory_limit.room, settings.memory_limit))
        fits = partial(_fits, request, free, partitioned)
        if fits(size := reading.size(fits)):
            yield WholeLog(reading)
            return
        from rankgauge.pipeline.batched.spilled import open_spilled

        backend = local = Local(*_partitions(request, size, free(), thread_count()), folder)
        expressions = reading.lineage.expressions_in(named_in(settings, stages))
        with_rows |= any(map(spans_rows, expressions))
        open_log = partial(open_spilled, reading, local, with_rows)
    with ExitStack() as on_error:
        on_error.callback(backend.close)
        log, stored = open_log()
        log.settle(stored, settings.session_gap is not None)
        yield log
        log.require_unchanged()
        on_error.pop_all()
