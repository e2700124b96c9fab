"""Choose where an evaluation runs, and open its log there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from rankgauge.columns.checks import MOST_ROWS
from rankgauge.columns.convert import is_instance
from rankgauge.config.settings import Settings
from rankgauge.dataflow.datasets import Backend
from rankgauge.dataflow.local import Local
from rankgauge.evaluation.request import Request
from rankgauge.io.opening import open_source
from rankgauge.io.source import Source
from rankgauge.pipeline.batched.log import BatchedLog
from rankgauge.pipeline.loading import Reading
from rankgauge.pipeline.log import WholeLog
from rankgauge.pipeline.plan import named_in
from rankgauge.pipeline.sql import spans_rows
from rankgauge.runtime import memory_limit
from rankgauge.runtime.errors import InputError
from rankgauge.runtime.threads import thread_count

if TYPE_CHECKING:
    from rankgauge.io.spark.source import SparkSource

# Larger parts are no faster, and smaller ones spend their time in Python.
MOST_PARTITION_ROWS, FEWEST_PARTITION_ROWS = 1 << 22, 1 << 12
_ROWS_WORTH_A_THREAD = 1 << 19
_ALWAYS_FITS = 50_000_000  # bytes
_SPARK_TASK_BYTES = "1GB"
_SPARK_ROW_BYTES = 24


def is_for_spark(source: Any, engine: str) -> bool:
    return engine == "spark" or is_instance(source, "pyspark.sql", "DataFrame")


def open_for_engine(source: Any, settings: Settings) -> "Source | SparkSource":
    """Its columns are then known, but no rows are read."""
    if not is_for_spark(source, settings.engine):
        return open_source(source, settings, settings.temp_dir)
    try:
        from rankgauge.io.spark.source import open_frame, session_of
    except ImportError as error:
        raise InputError(
            f"The Spark engine needs {error.name}. Install rankgauge's extra 'spark'."
        ) from None
    return open_frame(session_of(source), source, settings)


def _bytes_per_row(request: Request, stored: int, in_parts: bool) -> int:
    """At the peak, for a row whose columns take `stored` bytes."""
    most = 0
    for task in request.tasks:
        pooled = (len(task.metrics) - len(task.per_group_metrics)) * len(request.models)
        if in_parts:  # a row is in a list of each breakdown, and has terms in each
            most = max(
                most,
                (1 + len(request.breakdowns)) * (60 + 40 * len(task.metrics) * len(request.models)),
            )
        else:
            most = max(most, 16 + 24 * min(pooled, 4) + 8 * len(request.breakdowns))
    return (9 if in_parts else 3) * stored + most


def _part_rows(room: int, request: Request, stored: int) -> int:
    return max(room // _bytes_per_row(request, stored, in_parts=True), FEWEST_PARTITION_ROWS)


@contextmanager
def opened(
    source: "Source | SparkSource", request: Request, in_parts: bool = False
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
        from rankgauge.pipeline.batched.spark import open_in_spark

        room = memory_limit.bytes_in(settings.memory_limit or _SPARK_TASK_BYTES)
        rows = min(_part_rows(room, request, _SPARK_ROW_BYTES), MOST_PARTITION_ROWS)
        backend = spark = Spark(source.frame.sparkSession, rows)
        is_combined = sum(task.share is not None for task in request.tasks) > 1
        open_log = partial(open_in_spark, source, settings, stages, spark, with_rows, is_combined)
    else:
        reading = Reading(source, settings, stages)
        rows, width = reading.size()
        needed = rows * _bytes_per_row(request, width, in_parts=False)
        is_small = settings.memory_limit is None and needed < _ALWAYS_FITS and not in_parts
        room = needed if is_small else memory_limit.room(settings.memory_limit)
        if needed <= room and rows <= MOST_ROWS and not in_parts:
            yield WholeLog(reading)
            return
        from rankgauge.pipeline.batched.spilled import open_spilled

        at_once = _part_rows(room, request, width)
        workers = min(max(at_once // _ROWS_WORTH_A_THREAD, 1), thread_count())
        backend = local = Local(min(at_once // workers, MOST_PARTITION_ROWS), workers, folder)
        with_rows |= any(
            map(spans_rows, reading.lineage.expressions_in(named_in(settings, stages)))
        )
        open_log = partial(open_spilled, reading, local, with_rows)
    with ExitStack() as on_error:
        on_error.callback(backend.close)
        log, stored = open_log()
        log.settle(stored, settings.session_gap is not None)
        yield log
        log.require_unchanged()
        on_error.pop_all()
