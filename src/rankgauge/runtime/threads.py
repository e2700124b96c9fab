"""Spread work that releases the GIL over the cores.

Threads live for one call. A lasting pool, ours or Numba's, would hang in a forked child.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from rankgauge._types import Array
from rankgauge.runtime.cgroups import cpu_quotas

# A block stays in the cache between the NumPy calls made on it.
BLOCK_ROWS = 1 << 18
# Starting a thread costs about as much as one light pass over this many rows.
_LIGHT_PASS_ROWS = 1 << 21


# Once glibc has freed a block this large, it reuses smaller ones instead of having the system
# map and zero them again for every item of work. The block is never touched.
np.empty(16 << 20, np.uint8)


_working = threading.local()


def thread_count() -> int:
    """The fewest of this process's cores, its CPU quota and `OMP_NUM_THREADS`."""
    if getattr(_working, "shared", False):  # the other cores are busy with this call's other items
        return 1
    affinity = getattr(os, "sched_getaffinity", None)
    cores = min((len(affinity(0)) if affinity else os.cpu_count() or 1, *cpu_quotas()))
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cores, int(limit)) if limit.isdecimal() and int(limit) > 0 else cores


def in_threads[Item, Result](work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`[work(item) for item in items]`, with the items started in order."""
    helpers = min(thread_count(), len(items)) - 1 if len(items) > 1 else 0
    if not helpers:
        return [work(item) for item in items]
    waiting = deque(enumerate(items))
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}

    def drain() -> None:
        _working.shared = True
        try:
            while True:
                try:
                    index, item = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[index] = work(item)
                except BaseException as error:
                    failures[index] = error
                    return
        finally:
            _working.shared = False
            waiting.clear()  # an error or Ctrl-C in one thread stops the others

    running = [threading.Thread(target=drain) for _ in range(helpers)]
    for helper in running:
        helper.start()
    try:
        drain()
    finally:
        for helper in running:
            helper.join()
    if failures:
        raise failures[min(failures)]  # the same one in every run
    return [results[index] for index in range(len(items))]


def streamed[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map(work, items)` on so many threads, which take only a few items ahead."""
    if workers == 1:
        yield from map(work, items)
        return
    running: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_working, "shared", True))
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def blocks(rows: int, size: int = BLOCK_ROWS) -> list[slice]:
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]


def over_blocks[Result](
    work: Callable[[slice], Result], rows: int, size: int = BLOCK_ROWS
) -> list[Result]:
    """Run a light pass over the rows, block by block."""
    if rows <= size:
        return [work(slice(0, rows))]
    if rows < _LIGHT_PASS_ROWS:
        return [work(block) for block in blocks(rows, size)]
    return in_threads(work, blocks(rows, size))


def in_long_blocks[Result](reduce: Callable[[Array], Result], values: Array) -> list[Result]:
    """One result for each block. A single pass needs no cache, so its blocks are large."""
    return over_blocks(lambda block: reduce(values[block]), len(values), _LIGHT_PASS_ROWS)
