"""Putting rows in order of time."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_training.data.column_names import quoted
from demur_training.data.columns.numbers import Fault, NumberReader, fault_error
from demur_training.data.columns.spellings import GAPS, as_text
from demur_training.data.table import Chunk

_DATE = (
    r"(?<a>\d{1,4})[-/. ]+(?<b>\d{1,2}|[a-z]{3,9})(?:[-/. ]+(?<c>\d{1,4}))??"
    r"|(?<name>[a-z]{3,9})\.? (?<day>\d{1,2}),? (?<year>\d{4})"
)
_CLOCK = (
    r"(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zone>\d\d):?(?<zone_minute>\d\d)?)?"
)
_MOMENT = rf"^(?:{_DATE})?(?:(?:^|[t ,_]+){_CLOCK})?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_LOOKS_LIKE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/. ])(\d\d?|[a-z]{3,9})\3(\d\d|\d{4})|[a-z]{3,9}\.? \d\d?,? \d{4})"
    r"([t ,_]+\d\d?:\d\d.*)?|\d\d?:\d\d:\d\d([.,]\d+)?( ?[ap]m)?",
    re.IGNORECASE,
)
_ADVICE = "Write times as 2024-03-31 14:05:00, or give --time rows if the file is in order."


def looks_like_time(text: str) -> bool:
    return _LOOKS_LIKE.fullmatch(text) is not None


def read_times(chunk: Chunk, column: str, *, semicolons: bool) -> NDArray[np.int64]:
    """Each row's rank in time. Equal times have equal ranks."""
    cells = chunk[column]
    text = as_text(cells).fill_null("").str.strip_chars().str.to_lowercase()
    if (gaps := text.is_in(GAPS)).any():
        raise chunk.fault(gaps.arg_max() or 0, column, "the time is missing. Every row needs one.")
    if cells.dtype.is_temporal() or cells.dtype.is_numeric():
        return _ranks(cells.to_physical())
    # Whole numbers first: nanoseconds since 1970 don't fit a float.
    if not (whole := text.cast(pl.Int128, strict=False)).has_nulls():
        return _ranks(whole)
    values, faults = NumberReader(semicolons=semicolons).read(chunk, [column], np.float64)
    if not faults.any():
        return _ranks(pl.Series(values[:, 0]))
    if (faults == Fault.WORD).mean() < 0.5:
        index = int((faults > 0).argmax())
        raise fault_error(chunk, index, column, faults[index, 0])
    return _dated(chunk, column, text)


def _dated(chunk: Chunk, column: str, text: pl.Series) -> NDArray[np.int64]:
    parts = text.str.extract_groups(_MOMENT).struct.unnest()
    readings = [_moments(parts, day_first) for day_first in (True, False)]
    complete = [_ranks(moments) for moments in readings if not moments.has_nulls()]
    if not complete:
        index = min(readings, key=pl.Series.null_count).is_null().arg_max() or 0
        raise chunk.fault(index, column, f"{quoted(chunk[column][index])} is not a time. {_ADVICE}")
    if (differ := complete[0] != complete[-1]).any():
        index = int(differ.argmax())
        raise chunk.fault(
            index,
            column,
            f"{quoted(chunk[column][index])} is ambiguous: the day or the month may come first, "
            f"and the order of the rows depends on it. {_ADVICE}",
        )
    return complete[0]


def _moments(parts: pl.DataFrame, day_first: bool) -> pl.Series:
    """Microseconds, or null for what is no time when read this way."""

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    named = pl.coalesce("name", "b").str.head(3).replace_strict(_MONTHS, list(range(1, 13)), default=None)
    year_first = pl.col("a").str.len_chars() == 4
    year = pl.when(year_first).then(number("a")).otherwise(pl.coalesce(number("year"), number("c")))
    year = pl.when(year < 69).then(year + 2000).when(year < 100).then(year + 1900).otherwise(year)
    month = pl.coalesce(named, pl.when(year_first | day_first).then(number("b")).otherwise(number("a")))
    day = (
        pl.when(year_first)
        .then(number("c").fill_null(1))
        .when(named.is_not_null() | day_first)
        .then(pl.coalesce(number("day"), number("a")))
        .otherwise(number("b"))
    )
    date = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False).cast(pl.Int64)
    clock_only = (pl.col("a").is_null() & pl.col("name").is_null()).all() & pl.col("hour").is_not_null()
    hour = number("hour").fill_null(0)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + 12 * (pl.col("half") == "pm"))
    zone = 60 * number("zone").fill_null(0) + number("zone_minute").fill_null(0)
    minutes = 60 * hour + number("minute").fill_null(0) + pl.when(sign="-").then(zone).otherwise(-zone)
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    days = pl.when(clock_only).then(0).otherwise(date)
    return parts.select((1440 * days + minutes) * 60_000_000 + (1e6 * second).round().cast(pl.Int64))[:, 0]


def _ranks(values: pl.Series) -> NDArray[np.int64]:
    return values.rank("dense").to_numpy().astype(np.int64) - 1
