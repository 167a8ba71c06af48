"""A signal's readings, from however a request, a file or a DataFrame holds them."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import InstanceError
from demur_model.frames import plain_cell
from demur_model.quoting import quoted
from demur_model.views.numbers import read_number
from demur_model.views.words import GAPS

_EXPECTED = "must be an array of numbers, an array of those for several channels, or null"
_PLAIN = frozenset({float, int, type(None)})
_PYTHONS_GAPS = re.compile(r"\b(nan|None)\b")


def channels_of(value: object) -> list[NDArray[np.float32] | None]:
    """Each channel's readings, or None for one that is missing. A missing signal has no channels."""
    if (items := _items(value)) is None:
        return []
    first = next((item for item in items if not _is_gap(item)), None)
    if not _is_sequence(first):
        return [_readings(items)]
    return [None if (line := _items(item)) is None else _readings(line) for item in items]


def to_json(readings: NDArray[np.float32]) -> list[Any]:
    """In the fewest digits that read back the same, with null for a lost reading."""
    return list(np.where(np.isnan(readings), np.array(None), readings.astype(str).astype(float)).tolist())


def _is_gap(value: object) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in GAPS
    return plain_cell(value) is None or (isinstance(value, float | np.floating) and math.isnan(value))


def _is_sequence(value: object) -> bool:
    if isinstance(value, str):
        return value.lstrip().startswith("[")
    return isinstance(value, list | tuple) or (hasattr(value, "__array__") and np.ndim(value) > 0)


def _items(value: Any) -> Any:
    if _is_gap(value):
        return None
    if not _is_sequence(value):
        is_picture = isinstance(value, Mapping) and "b64" in value
        raise InstanceError(_EXPECTED + ", and not an image" * is_picture)
    if isinstance(value, str):  # a list, as a CSV file holds one
        try:
            return json.loads(_PYTHONS_GAPS.sub("null", value))
        except (ValueError, RecursionError):
            raise InstanceError(f"{quoted(value)} isn't a list of numbers with commas between them") from None
    if isinstance(value, np.ma.MaskedArray):
        return value.tolist()
    return value if isinstance(value, list | tuple) else np.asarray(value)


def _readings(items: Any) -> NDArray[np.float32]:
    if isinstance(items, np.ndarray) and items.ndim > 1:
        raise InstanceError(_EXPECTED)
    if not (
        items.dtype.kind in "fiu" if isinstance(items, np.ndarray) else _PLAIN.issuperset(map(type, items))
    ):
        items = [_number(item, place) for place, item in enumerate(items)]
    try:
        with np.errstate(over="ignore"):
            readings = np.asarray(items, np.float32)
    except OverflowError:
        raise InstanceError("a reading is beyond the range of float32") from None
    if (infinite := np.isinf(readings)).any():
        raise InstanceError(f"reading {infinite.argmax()} is beyond the range of float32")
    return readings


def _number(item: Any, place: int) -> float | None:
    """As a table's cell is read."""
    cell = plain_cell(item)
    if cell is None or (isinstance(cell, int | float) and not isinstance(cell, bool)):
        return cell
    if isinstance(cell, str) and (number := read_number(cell.strip())) is not None:
        return number
    raise InstanceError(f"reading {place} must be a number, or null if it was lost")
