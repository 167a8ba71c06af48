"""Times, prediction ids, and the form in which a caller's `_id` is looked up."""

import hashlib
import re
import time
from datetime import UTC, datetime, timedelta

from msgspec.json import Decoder, encode

SECOND = 10**6
DAY = 86_400 * SECOND
PREDICTION_ID = "p[0-9a-f]{23}"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_KEY = 200
_decode_as_text = Decoder(float_hook=lambda text: text.removesuffix(".0")).decode


def now() -> int:
    return time.time_ns() // 1000


def to_datetime(moment: int) -> datetime:
    return _EPOCH + timedelta(microseconds=moment)


def to_moment(when: datetime) -> int:
    """A time without a zone is in UTC."""
    return (when.replace(tzinfo=when.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def read_time(text: str) -> datetime:
    try:
        # In a URL, the plus sign of an offset that wasn't escaped arrives as a space.
        return datetime.fromisoformat(re.sub(r"(:[\d.]+) (\d\d:?\d\d)$", r"\1+\2", text.strip()))
    except ValueError:
        raise ValueError("must be a time such as 2025-03-31 or 2025-03-31T14:05:00Z") from None


def ids_from(moment: int, count: int, tag: str) -> list[str]:
    """Ids that sort by time, a microsecond apart. The letter keeps a spreadsheet off them."""
    return [f"p{tick:014x}{tag}" for tick in range(moment, moment + count)]


def first_id_at(moment: int) -> str:
    """It sorts after the ids of earlier times, and before all others."""
    return f"p{min(max(moment, 0), 16**14 - 1):014x}"


def moment_of(prediction_id: str) -> int:
    return int(prediction_id[1:15], 16)


def is_prediction_id(text: str) -> bool:
    return bool(re.fullmatch(PREDICTION_ID, text))


def given_key(given: object) -> str:
    """`17`, `17.0` and `"17"` have one key, since a URL or a CSV file can't tell them apart."""
    if type(given) is int:
        given = str(given)
    elif not isinstance(given, str):
        value = _decode_as_text(encode(given))
        given = value if isinstance(value, str) else encode(value, order="sorted").decode()
    if len(given) <= _LONGEST_KEY and given.isprintable():
        return given
    return "sha256:" + hashlib.sha256(given.encode(errors="surrogatepass")).hexdigest()
