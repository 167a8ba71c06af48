"""A pandas or Polars DataFrame as flat rows. It imports neither, nor NumPy, so the client can use it."""

import sys
from collections import Counter
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from demur_model.errors import InstanceError


def is_frame(data: object, library: str) -> bool:
    return isinstance(data, getattr(sys.modules.get(library), "DataFrame", ()))


def rows_of(data: Any) -> list[dict[str, Any]] | None:
    """None for anything but a DataFrame. A level of a pandas index that has a name counts as a column."""
    if is_frame(data, "polars"):
        names = data.columns
        columns = [cells.to_numpy() if _holds_arrays(cells) else cells.to_list() for cells in data]
    elif is_frame(data, "pandas"):
        if levels := [name for name in data.index.names if name is not None and name not in data]:
            data = data.reset_index(levels)
        names = pandas_names(data)
        columns = [cells.astype(object).where(cells.notna(), None).tolist() for _, cells in data.items()]
    else:
        return None
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InstanceError(f"the DataFrame has two columns named {repeated[0]!r}")
    return [dict(zip(names, map(plain_cell, row), strict=True)) for row in zip(*columns, strict=True)]


def pandas_names(frame: Any) -> list[str]:
    return ["_".join(filter(None, map(str, name))) if type(name) is tuple else str(name) for name in frame]


def plain_cell(value: Any) -> Any:
    """A single value as JSON can hold it. Anything else, such as an image, stays as it is."""
    if value is None or type(value) in (float, int, str, bool):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, date | time | Decimal) or type(value).__name__ == "datetime64":
        return str(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _holds_arrays(cells: Any) -> bool:
    """Pixels keep their type only in NumPy."""
    return hasattr(cells.dtype, "shape") and not cells.has_nulls()
