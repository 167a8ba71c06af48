"""How a date is written, and the one number that keeps its month, weekday and hour."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Part = Literal["month", "weekday", "hour"]
PARTS: dict[Part, int] = {"month": 168, "weekday": 24, "hour": 1}
"""What one step of each adds to the code. January, Monday and midnight are 0."""
DATE_CODES = 12 * 7 * 24
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MOMENT = re.compile(
    r"(?:(?P<a>\d{1,4})[-/. ]{1,3}(?P<b>\d{1,2}|[a-z]{3,9})(?:[-/. ]{1,3}(?P<c>\d{1,4}))??"
    r"|(?P<name>[a-z]{3,9})\.? (?P<day>\d{1,2}),? (?P<year>\d{4}))"
    r"(?:[t ,_]{1,3}(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?\s*(?P<half>[ap]m)?"
    r"\s?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone>\d\d):?(?P<zone_minute>\d\d)?)?)?",
    re.ASCII,
)


def date_code(moment: datetime, parts: Iterable[Part]) -> int:
    """By the clock as it is written, whatever its zone."""
    steps = {"month": moment.month - 1, "weekday": moment.weekday(), "hour": moment.hour}
    return sum(PARTS[part] * steps[part] for part in parts)


def date_part(codes: NDArray[np.float32], part: Part) -> NDArray[np.float32]:
    return np.asarray(codes // PARTS[part] % {"month": 12, "weekday": 7, "hour": 24}[part], np.float32)


def date_with(code: int) -> datetime:
    """One of the dates that have this code, in 1970."""
    month, weekday, hour = code // 168 + 1, code // 24 % 7, code % 24
    return datetime(1970, month, 1 + (weekday - datetime(1970, month, 1).weekday()) % 7, hour)


def read_date(text: str, day_first: bool | None) -> datetime | None:
    """Where `day_first` is unknown, `13/04/2024` is read and `03/04/2024` isn't."""
    if day_first is None:
        readings = {read_date(text, True), read_date(text, False)} - {None}
        return readings.pop() if len(readings) == 1 else None
    try:
        if text[4:5] == text[7:8] == "-" and text[10:11] in " T":
            return datetime.fromisoformat(text)
    except ValueError:
        pass
    try:
        return _moment(found, day_first) if (found := _MOMENT.fullmatch(text.lower())) else None
    except (ValueError, TypeError, OverflowError):
        return None


def _moment(found: re.Match[str], day_first: bool) -> datetime:
    year, month, day = found.group("year", "name", "day") if found["name"] else found.group("c", "b", "a")
    if len(day) == 4:
        year, day = day, year or "1"
    elif month.isdigit() and not day_first:
        month, day = day, month
    hour = int(found["hour"] or 0)
    offset = timedelta(hours=int(found["zone"] or 0), minutes=int(found["zone_minute"] or 0))
    return datetime(
        int(year) + (0 if len(year) > 2 else 2000 if int(year) < 69 else 1900),
        int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1,
        int(day),
        hour % 12 + 12 * (found["half"] == "pm") if found["half"] else hour,
        int(found["minute"] or 0),
        tzinfo=timezone(-offset if found["sign"] == "-" else offset) if found["sign"] else None,
    ) + timedelta(seconds=float((found["second"] or "0").replace(",", ".")))
