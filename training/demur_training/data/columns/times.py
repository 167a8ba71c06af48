"""Columns of dates and times: as an order of the rows, and as something to learn from."""

import re
from collections.abc import Sequence
from datetime import UTC

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.views import Column
from demur_model.views.dates import PARTS, date_code, read_date
from demur_model.views.words import GAPS
from demur_training.data.column_names import quoted
from demur_training.data.columns.numbers import Fault, NumberReader, fault_error
from demur_training.data.columns.spellings import as_text, distinct
from demur_training.data.dataset import DateColumn
from demur_training.data.table import Chunk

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
    return _dated(chunk, column)


def read_dates(view: str, name: str, texts: Sequence[str], codes: NDArray[np.int64]) -> DateColumn | str:
    """The column whose rows hold these texts, or why it can't be read."""
    filled = [text for text in texts if text.lower() not in GAPS]
    unread = {
        day_first: next((text for text in filled if read_date(text, day_first) is None), None)
        for day_first in (None, True, False)[: 1 if all(text[4:5] == "-" for text in filled) else 3]
    }
    orders = [day_first for day_first, text in unread.items() if text is None]
    if not orders:
        return f"{quoted(max(map(str, unread.values()), key=filled.index))} is no date"
    if orders == [True, False]:
        return f"in {quoted(unread[None])}, the day or the month may come first"
    day_first = None if len(orders) == 3 else orders[-1]
    moments = [None if text.lower() in GAPS else read_date(text, day_first) for text in texts]
    cells = np.array(
        [(date_code(at, PARTS), at.toordinal() + at.hour / 24) if at else (np.nan,) * 2 for at in moments]
    )[codes]
    column = Column(name=name, kind="date", date_parts=tuple(PARTS), day_first=day_first)
    return DateColumn(view, column, cells[:, 0].astype(np.float32), cells[:, 1])


def _dated(chunk: Chunk, column: str) -> NDArray[np.int64]:
    texts, codes = distinct(chunk[column])
    if all(":" in text[:3] for text in texts):  # times of one day
        texts = [f"1970-01-01 {text}" for text in texts]
    readings = [_seconds(texts, day_first).gather(codes) for day_first in (True, False)]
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


def _seconds(texts: list[str], day_first: bool) -> pl.Series:
    """Null for what is no time when read this way."""
    moments = (read_date(text, day_first) for text in texts)
    return pl.Series(
        [at and at.replace(tzinfo=at.tzinfo or UTC).timestamp() for at in moments], dtype=pl.Float64
    )


def _ranks(values: pl.Series) -> NDArray[np.int64]:
    return values.rank("dense").to_numpy().astype(np.int64) - 1
