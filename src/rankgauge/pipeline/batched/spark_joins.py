"""Join tables in Spark, by the rules of `joins`."""

from typing import Any

from pyspark.sql import functions as sql

from rankgauge.config.settings import Join
from rankgauge.dataflow.spark import column, explained
from rankgauge.io.names import require
from rankgauge.pipeline import joins
from rankgauge.runtime.errors import InputError

_IN_LOG, _IN_TABLE = "\0in the log", "\0in the table"
_INTEGERS = ("tinyint", "smallint", "int", "bigint")


def join_frames(
    log: Any, other: Any, join: Join, title: str, unmatched: str
) -> tuple[Any, set[str], int]:
    """The joined frame with the column `unmatched`, the columns left with nulls, and its size."""
    keys = joins.keys_of(join)
    with joins.blaming(title):
        require(keys, other.columns)
    require(keys, log.columns)
    offered = {join.prefix + name: name for name in other.columns if name not in keys}
    own = [name for name in log.columns if name not in keys]
    joins.check_fill(join, offered, own)
    other = other.select(*map(column, keys), *(column(n).alias(new) for new, n in offered.items()))
    for key in keys:
        kinds = dict(log.dtypes)[key], dict(other.dtypes)[key]
        if kinds[0] != kinds[1] and not set(kinds) <= set(_INTEGERS):
            if not set(kinds) <= {*_INTEGERS, "string", "date"}:
                raise joins.unlike_keys(key, title, *kinds)
            log, other = (side.withColumn(key, column(key).cast("string")) for side in (log, other))
    with explained():
        _refuse_repeats(other, keys, title)
        both = log.withColumn(_IN_LOG, sql.lit(True)).join(
            other.withColumn(_IN_TABLE, sql.lit(True)), keys, join.how
        )
        rows, of_log, of_table = both.select(
            sql.count("*"), *(sql.count(column(n)) for n in (_IN_LOG, _IN_TABLE))
        ).first()
        if of_log + of_table == rows:
            firsts = (side.select(*map(column, keys)).first() for side in (log, other))
            raise joins.without_any_match(title, keys, *(row and tuple(row) for row in firsts))
    unfilled = set()
    for names, marker, present in ((own, _IN_LOG, of_log), (offered, _IN_TABLE, of_table)):
        for name in names:
            if name in join.fill:
                both = both.withColumn(name, _filled(both, name, join.fill[name], marker))
            elif join.how == "full" and present < rows:
                unfilled.add(name)
    return (
        both.withColumn(unmatched, column(_IN_TABLE).isNull()).drop(_IN_LOG, _IN_TABLE),
        unfilled,
        rows,
    )


def _refuse_repeats(other: Any, keys: list[str], title: str) -> None:
    counts = other.select(*map(column, keys)).toDF(*(f"k{at}" for at in range(len(keys)))).dropna()
    repeated = counts.groupBy(counts.columns).count().where("count > 1")
    if first := repeated.first():
        rows, distinct = repeated.select(sql.sum("count"), sql.count("*")).first()
        raise joins.repeated_keys(title, keys, first[:-1], rows, distinct)


def _filled(frame: Any, name: str, fill: Any, marker: str) -> Any:
    kind = dict(frame.dtypes)[name]
    if kind == "string":
        fill = str(fill)
    elif fill in ("inf", "-inf"):
        fill = float(fill)
    elif isinstance(fill, str):
        raise InputError(f"The fill value {fill!r} does not suit {name!r}, which is {kind}.")
    elif kind == "boolean" or isinstance(fill, bool):
        fill = bool(fill) if kind == "boolean" else int(fill)
    return sql.when(column(marker).isNull(), sql.lit(fill)).otherwise(column(name))
