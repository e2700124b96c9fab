"""Array calls beside their peers, in one process."""

from functools import partial

import polars as pl

from benchmarks.cases import gauc, log
from benchmarks.measure import Row, beside_fastest, check_equal, typical_seconds, with_peak_bytes

_FEWEST_BYTES_FOR_MEMORY = 10_000_000  # below this, the allocator's own steps are all that shows


def run_case(case):
    case.ours(case.columns(shrink=10))  # loads the kernels, which is no part of the peak
    columns = case.columns(shrink=1)
    ours = partial(case.ours, columns)
    value, our_peak = with_peak_bytes(ours)
    calls = case.peers(columns)
    first_runs = {name: with_peak_bytes(call) for name, call in calls.items()}
    if case.tolerance is not None:
        values = {name: value for name, (value, _) in first_runs.items()}
        check_equal(case.name, value, values, case.tolerance)
    our_time, peer, their_time = beside_fastest(ours, calls)
    row = Row(case.name, our_time, peer, their_time, case.target)
    size = pl.DataFrame(columns).estimated_size()
    if size >= _FEWEST_BYTES_FOR_MEMORY:
        row.our_memory, row.peer_memory = our_peak / size, first_runs[peer][1] / size
    return row


def run_scaling(name, rows):
    """The "peer" is twelve times our own time on a tenth of the rows."""
    times = []
    for shrink in (10, 1):
        call = partial(gauc, log(rows, rows // 50)(shrink))
        call()
        times.append(typical_seconds(call))
    return Row(name, times[1], "12 x a tenth of the rows", 12 * times[0], 1)
