"""Times and spans of time."""

import re
from dataclasses import dataclass
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from rankgauge._types import Array
from rankgauge.columns.convert import Column, to_column
from rankgauge.columns.distinct import number_rows
from rankgauge.columns.numbers import located
from rankgauge.io.text import NULL_WORDS
from rankgauge.runtime.errors import InputError

_SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_UNIT_WORDS = {"week": "w", "day": "d", "hour": "h", "minute": "m", "min": "m", "second": "s"}
_SPAN = re.compile(r"\s*(\d+\.?\d*(?:e-?\d+)?)\s*([a-z]+)\s*")
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_YEAR_2000, _YEAR_2100, _YEAR_2250 = 946_684_800, 4_102_444_800, 8_835_955_200
_SPREADSHEET_DAYS = (36_526, 54_789)  # from 2000 to 2050
_YEAR_FIRST = r"^\d{4}-\d\d?-\d\d?"
_STARTS_WITH_DATE = r"^(\d{1,4}[-/.年 ]\w+[-/.月 ]|[A-Za-z]{3,9}\.? \d)"
_CHINESE, _EITHER_ORDER = r"^(\d{4})年(\d+)月(\d+)日", r"^(\d\d?)[-/](\d\d?)[-/](\d{4}),?"
_WITH_MONTH_NAMES = {
    r"^(\d\d?)[- ]([A-Za-z]{3})[A-Za-z]*\.?,?[- ](\d{4}),?": "$3-$2-$1",
    r"^([A-Za-z]{3})[A-Za-z]*\.? (\d\d?),? (\d{4}),?": "$3-$1-$2",
}
_MONTHS = {
    name: str(number)
    for number, name in enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1)  # noqa: SIM905
}
_CLOCKS = [" %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", ""]
_CLOCKS += [" %I:%M:%S %p", " %I:%M %p"]
_CALENDAR_DIGITS = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([01]\d|2[0-3])?$"


def seconds_in(setting: str, span: str) -> float:
    found = _SPAN.fullmatch(span)
    unit = found and _UNIT_WORDS.get(found[2].removesuffix("s"), found[2])
    if not found or unit not in _SECONDS or not float(found[1]):
        raise InputError(
            f"{setting} must be a span above 0, such as '7d', '12h' or '30m', not {span!r}. "
            f"The units are {', '.join(_SECONDS)}."
        )
    return float(found[1]) * _SECONDS[unit]


def check_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"Unknown timezone {name!r}. Give one such as 'Asia/Shanghai'.") from None


@dataclass(frozen=True)
class Times:
    ticks: pl.Series
    """Each row's Unix time, in 1 / `per_second` seconds; null where it has none."""
    per_second: int
    only_dates: bool | pl.Series = False
    """Whether all rows, or each, hold only a date, which is then that date in every zone."""

    def ages(self, half_life: float, newest: int | None = None) -> Array:
        """Each row's age in half-lives. A batch is given the log's `newest` time, in seconds."""
        if self.ticks.null_count() == len(self.ticks):
            return np.full(len(self.ticks), np.nan)
        now = self.ticks.max() if newest is None else newest * self.per_second
        before = -(self.ticks - now).cast(pl.Float64)
        return (before / (half_life * self.per_second)).to_numpy()

    def periods(self, period: str, timezone: str) -> pl.Series:
        """Where each row's period starts; as a date, for periods of whole days."""
        # Zones differ by quarters of an hour, so the slow zone lookup is needed once for each.
        step = {"s": 1, "m": 60}.get(period[-1], 900)
        steps = (self.ticks // (step * self.per_second)).cast(pl.Int64)
        codes, first_rows = number_rows([to_column("", steps)])
        instants = (steps[first_rows] * step * 1000).cast(pl.Datetime("ms", "UTC"))
        local = instants.dt.convert_time_zone(timezone)
        at_midnight, an_hour_later = (  # a change of the clocks may skip midnight
            instants.dt.offset_by(f"{hours}h").dt.replace_time_zone(
                timezone, ambiguous="earliest", non_existent="null"
            )
            for hours in (0, 1)
        )
        dates = at_midnight.fill_null(an_hour_later)
        starts = (times.dt.truncate(period) for times in (dates, local))
        of_dates, of_times = (s if period[-1] in "hms" else s.dt.date() for s in starts)
        chosen = pl.when(self.only_dates).then(of_dates.gather(codes))
        return pl.select(chosen.otherwise(of_times.gather(codes))).to_series()

    def sessions(self, users: Array, used: Array, gap: float) -> pl.Series:
        """Each row's session, from 0 for each user. A longer pause in used rows starts one."""
        table = pl.DataFrame({"user": users, "time": self.ticks, "used": used}).with_row_index()
        last_used = pl.when("used").then("time").forward_fill()
        count = (last_used.diff() > gap * self.per_second).fill_null(False).cum_sum()
        is_first = pl.col("user").ne_missing(pl.when("used").then("user").forward_fill().shift())
        session = count - pl.when(is_first).then(count).forward_fill()
        ordered = table.sort("user", "time").select("index", session=session)
        sessions = np.empty(len(table), np.uint32)
        sessions[ordered["index"].to_numpy()] = ordered["session"].to_numpy()
        return pl.select(pl.when(self.ticks.is_not_null()).then(pl.Series(sessions))).to_series()


def read_times(column: Column, series: pl.Series, unit: str | None) -> Times:
    """Reads dates, times or Unix times. A time without a zone is in UTC."""
    only_dates: bool | pl.Series = series.dtype == pl.Date
    if series.dtype in (pl.String, pl.Categorical):
        text = series.cast(pl.String)
        series, only_dates = times_in_text(column, text), ~text.str.contains(":", literal=True)
    if series.dtype.is_numeric():
        ticks = series if series.dtype.is_integer() else series.cast(pl.Float64).fill_nan(None)
        if unit is None and ticks.count() and ticks.is_between(*_SPREADSHEET_DAYS).all():
            raise InputError(
                f"{column.name} holds {ticks.max()!s}, which looks like a spreadsheet's day. "
                "Convert it, as in (ts - 25569) * 86400, or set time_unit if these are seconds."
            )
        _check_unit(column.name, ticks, unit or "s")
        ticks = ticks.cast(pl.Int64) if ticks.dtype.is_integer() else ticks
        return Times(ticks, _PER_SECOND[unit or "s"])
    if series.dtype == pl.Date:
        return Times(series.cast(pl.Int64) * _SECONDS["d"], 1, True)
    if isinstance(series.dtype, pl.Datetime):
        return Times(series.cast(pl.Int64), _PER_SECOND[series.dtype.time_unit], only_dates)
    raise InputError(f"{column.name} has type {series.dtype}, but must hold times or Unix times.")


def looks_like_dates(text: pl.Series) -> bool:
    return bool(
        _tidied(text.drop_nulls().head(100))
        .drop_nulls()
        .head(1)
        .str.contains(_STARTS_WITH_DATE)
        .all()
    )


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in([*NULL_WORDS, "nat"]), None)


def times_in_text(column: Column, text: pl.Series) -> pl.Series:
    times, unread = parse_times(text)
    if unread.any() and times.dtype != pl.String and not times.filter(unread).has_nulls():
        raise InputError(
            f"In {column.name}, {text.filter(unread)[0]!r} may start with the day or the month. "
            "Say which, as in STRPTIME(ts, '%d/%m/%Y'), or write the year first."
        )
    if unread.any():
        raise InputError(
            f"{column.name} must hold times, but holds {text.filter(unread)[0][:40]!r} "
            f"{located(unread.to_numpy(), column)}. Write all of them as '2026-01-31 08:30:00', or "
            "as Unix times."
        )
    return times


def parse_times(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The parsed dates or times, and a mask of the values that are unreadable or ambiguous."""
    if not looks_like_dates(text := _tidied(text)):
        return text, text.is_not_null()
    if not (found := _year_first(text))[1].any():
        return found
    rewritten = text.str.replace(_CHINESE, "$1-$2-$3").str.replace(
        r"^(\d{4})[./](\d+)[./]", "$1-$2-"
    )
    for spelling, year_first in _WITH_MONTH_NAMES.items():
        rewritten = rewritten.str.replace(spelling, year_first)
    rewritten = rewritten.str.replace_many(_MONTHS, ascii_case_insensitive=True)
    rewritten = rewritten.str.replace(r"^(\d\d?)\.(\d\d?)\.(\d{4}),?", "$3-$2-$1")
    (day_first, unread), (month_first, also_unread) = (
        _year_first(rewritten.str.replace(_EITHER_ORDER, order))
        for order in ("$3-$2-$1", "$3-$1-$2")
    )
    if unread.sum() != also_unread.sum():
        return (
            (day_first, unread) if unread.sum() < also_unread.sum() else (month_first, also_unread)
        )
    return day_first, unread if unread.any() else (day_first != month_first).fill_null(False)


def _year_first(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Like `parse_times`, for text with the year first. Its clocks may mix spellings."""
    present = text.is_not_null()
    text = pl.select(pl.when(text.str.contains(_YEAR_FIRST)).then(text)).to_series()  # not 26-01-31
    if (text.str.len_bytes() <= len("2026-01-01")).all():
        times = text.str.to_date("%Y-%m-%d", strict=False)
        return times, times.is_null() & present
    text = text.str.replace(r" ?(Z|UTC|GMT)$", "").str.replace("T", " ", literal=True)
    times = pl.Series(dtype=pl.Datetime("us", "UTC")).extend_constant(None, len(text))
    for clock in _CLOCKS:
        if times.null_count() == text.null_count():
            break
        spelling = f"%Y-%m-%d{clock}"
        times = times.fill_null(
            text.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
        )
    return times, times.is_null() & present


def _check_unit(name: str, ticks: pl.Series, unit: str) -> None:
    if ticks.null_count() == len(ticks):
        return
    low, high = ticks.min(), ticks.max()
    assert isinstance(low, int | float)
    assert isinstance(high, int | float)
    if any(19000101 * scale <= low and high < 21000000 * scale for scale in (1, 100)):
        days = ticks.drop_nulls().unique().cast(pl.Int64).cast(pl.String)
        if days.str.contains(_CALENDAR_DIGITS).all():
            raise InputError(
                f"{name} holds {high}, which looks like a date's digits, not a Unix time. Convert "
                "it, as in STRPTIME(CAST(dt AS VARCHAR), '%Y%m%d')."
            )
    per_second = _PER_SECOND[unit]
    likely = [u for u, size in _PER_SECOND.items() if _YEAR_2000 < high / size < _YEAR_2100]
    too_large = max(high, -low) / per_second > _YEAR_2250
    too_small = likely and _PER_SECOND[likely[0]] < per_second and low > high / 2
    if too_large or too_small:
        fix = f"Set time_unit to '{likely[0]}'." if likely else "Correct it, or set time_unit."
        extreme = high if high >= -low else low
        raise InputError(f"{name} holds {extreme}, which is no date of a log in '{unit}'. {fix}")
