"""A column as texts, and the texts in it that look alike."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_training.data.column_names import quoted


def as_text(cells: pl.Series) -> pl.Series:
    """Any plain column as strings, so that a typed file and a text file read alike."""
    if cells.dtype == pl.String:
        return cells
    if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
        held = "bytes" if cells.dtype == pl.Binary else "several values a cell"
        raise DataError(
            f"The column {quoted(cells.name)} holds {held}, not numbers, booleans or categories. "
            "Use --image NAME=COL for images or --signal NAME=COL for readings, give each value a column, "
            "or leave it out with --drop."
        )
    if cells.dtype == pl.Duration:
        cells = cells.dt.total_microseconds() / 1e6
    return cells.cast(pl.String)


def distinct(cells: pl.Series) -> tuple[list[str], NDArray[np.int64]]:
    """A column's different texts, stripped, and which of them each row holds."""
    text = as_text(cells).fill_null("")
    values = text.unique(maintain_order=True)
    number: dict[str, int] = {}
    tidied = values.str.strip_chars().str.normalize("NFC").to_list()
    merged = np.array([number.setdefault(value, len(number)) for value in tidied], np.int64)
    return list(number), text.replace_strict(values, pl.Series(merged)).to_numpy().astype(np.int64)


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """Names that differ only in case, width, spacing or a full stop at the end."""
    alike = defaultdict(list)
    for name in names:
        alike["".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")].append(name)
    return [group for group in alike.values() if len(group) > 1]
