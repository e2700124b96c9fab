"""Choose where an evaluation runs, and open its log there."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rankgauge import memory_limit
from rankgauge.columns.checks import MOST_ROWS
from rankgauge.columns.convert import is_instance
from rankgauge.diagnosis import free_spill_files
from rankgauge.errors import InputError
from rankgauge.logs.expressions import spans_rows
from rankgauge.logs.item_lists import LIST_ROW
from rankgauge.logs.loading import Reading
from rankgauge.logs.plan import named_in
from rankgauge.request import Request
from rankgauge.settings import Settings
from rankgauge.threads import thread_count

if TYPE_CHECKING:
    from rankgauge.logs.large import LargeLog

# Larger parts are no faster, and smaller ones spend their time in Python.
MOST_PART_ROWS, FEWEST_PART_ROWS = 1 << 22, 1 << 12
_ROWS_WORTH_A_THREAD = 1 << 19
_ALWAYS_FITS = 50_000_000  # bytes
_SPARK_TASK_BYTES = "1GB"
_SPARK_ROW_BYTES = 24


def is_for_spark(source: Any, engine: str) -> bool:
    return engine == "spark" or is_instance(source, "pyspark.sql", "DataFrame")


def _require_spark() -> None:
    try:
        import_module("rankgauge.logs.spark")
    except ImportError as error:
        raise InputError(
            f"The Spark engine needs {error.name}. Install rankgauge's extra 'spark'."
        ) from None


def has_lists_on_spark(source: Any, settings: Settings) -> bool:
    _require_spark()
    from rankgauge.logs.spark_sources import has_item_lists, open_frame, session_of

    return has_item_lists(open_frame(session_of(source), source, settings)[0], settings)


def _bytes_per_row(request: Request, stored: int, in_parts: bool) -> int:
    """At the peak, for a row whose columns take `stored` bytes."""
    most = 0
    for task in request.tasks:
        scopes = [metric.definition.scope for metric in task.metrics]
        pooled = sum(scope != "groups" for scope in scopes) * len(request.models)
        if in_parts:  # a row is in a list of each breakdown, and has terms in each
            most = max(
                most, (1 + len(request.breakdowns)) * (60 + 40 * len(scopes) * len(request.models))
            )
        else:
            most = max(most, 16 + 24 * min(pooled, 4) + 8 * len(request.breakdowns))
    return (9 if in_parts else 3) * stored + most


def _part_rows(room: int, request: Request, stored: int) -> int:
    return max(room // _bytes_per_row(request, stored, in_parts=True), FEWEST_PART_ROWS)


@contextmanager
def opened(source: Any, request: Request, in_parts: bool = False) -> Iterator["Reading | LargeLog"]:
    """A `Reading` if the log fits in memory.

    Spark's caches go at the end. Spill files go when nothing refers to them, or on an error.
    """
    settings, stages = request.settings, [task.stage for task in request.tasks]
    folder = memory_limit.spill_folder(settings.temp_dir)
    with_rows = settings.intervals and not all(stage.cluster for stage in stages)
    sessions = settings.session_gap is not None
    if is_for_spark(source, settings.engine):
        _require_spark()
        from rankgauge.engines.parted.spark import Spark
        from rankgauge.logs.spark import open_in_spark
        from rankgauge.logs.spark_sources import session_of

        room = memory_limit.bytes_in(settings.memory_limit or _SPARK_TASK_BYTES)
        rows = min(_part_rows(room, request, _SPARK_ROW_BYTES), MOST_PART_ROWS)
        with closing(Spark(session_of(source), rows)) as spark:
            log, stored = open_in_spark(source, settings, stages, spark, with_rows)
            # Spark numbers rows anew in each job, and after a shuffle in another order. Combined
            # objectives must agree on which unit a row is, so the numbered rows are kept.
            is_combined = sum(task.share is not None for task in request.tasks) > 1
            if is_combined and (with_rows or LIST_ROW in stored):
                log.batches = log.batches.deal(lambda batch: ({0: batch}, None))[0].pieces()
            log.settle(stored, sessions)
            yield log
        return
    reading = Reading(source, settings, stages)
    rows, width = reading.size()
    needed = rows * _bytes_per_row(request, width, in_parts=False)
    is_small = settings.memory_limit is None and needed < _ALWAYS_FITS and not in_parts
    room = needed if is_small else memory_limit.room(settings.memory_limit)
    if needed <= room and rows <= MOST_ROWS and not in_parts:
        yield reading
        return
    from rankgauge.engines.parted.local import Local
    from rankgauge.logs.spilled import open_spilled

    at_once = _part_rows(room, request, width)
    workers = min(max(at_once // _ROWS_WORTH_A_THREAD, 1), thread_count())
    free_spill_files()
    backend = Local(min(at_once // workers, MOST_PART_ROWS), workers, folder)
    with ExitStack() as on_error:
        on_error.callback(backend.close)
        texts = [*named_in(settings, stages), *settings.columns.values()]
        with_rows |= any(isinstance(text, str) and spans_rows(text) for text in texts)
        log, stored = open_spilled(reading, backend, with_rows)
        log.settle(stored, sessions)
        yield log
        on_error.pop_all()
