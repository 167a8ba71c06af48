"""Reading numbers, with either decimal mark, and never by a guess.

`1,234` and `1.234` can each be a fraction or a thousand. Other cells settle it, those of the same column
first: `0,5` shows a decimal comma, and `1,234.5` a comma between thousands.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.views.numbers import OTHER_MARK, SPACED, SPACES, either, fraction, grouped
from demur_model.views.words import GAPS
from demur_training.data.column_names import quoted
from demur_training.data.columns.spellings import as_text
from demur_training.data.table import Chunk

MEND_CELL = "Correct the cell, or empty it to mark it as missing."
UNITS_ADVICE = "If this row holds units, delete it."
_DECIMAL, _THOUSANDS = "decimal", "thousands"
_Use = tuple[str, str]
"""A mark, and what it is used for."""


class Fault(IntEnum):
    NONE = 0
    WORD = 1
    AMBIGUOUS = 2
    TOO_LARGE = 3


def fault_error(chunk: Chunk, index: int, column: str, fault: int, advice: str = "") -> DataError:
    value = as_text(chunk[column].slice(index, 1)).item().strip()
    if fault == Fault.AMBIGUOUS:
        cause = (
            "is ambiguous: the file doesn't show whether it has a decimal mark or a thousands separator. "
            "Save the numbers with one decimal mark and no thousands separators."
        )
    elif fault == Fault.TOO_LARGE:
        cause = "is infinite or beyond the range of float32. Correct the cell, or empty it."
    else:
        cause = f"is not a number. {MEND_CELL}{advice}"
    return chunk.fault(index, column, f"{quoted(value)} {cause}")


class NumberReader:
    """Reads one file's chunks in order, and remembers how it uses its marks."""

    def __init__(self, *, semicolons: bool) -> None:
        self._semicolons = semicolons
        self._in_file: set[_Use] = set()
        self._in_column: defaultdict[str, set[_Use]] = defaultdict(set)
        self._assumed: defaultdict[str, set[_Use]] = defaultdict(set)

    def read(
        self, chunk: Chunk, names: Sequence[str], precision: type[np.floating[Any]] = np.float32
    ) -> tuple[NDArray[Any], NDArray[np.int8]]:
        """Values and faults, both [rows, names]. A gap or a fault is NaN."""
        values = np.empty((len(names), len(chunk)))
        faults = np.zeros(values.shape, np.int8)
        texts: dict[int, pl.Series] = {}
        for index, name in enumerate(names):
            cells = chunk[name]
            if (dtype := cells.dtype).is_float() or dtype.is_integer():
                values[index] = cells.to_numpy()
            else:
                texts[index] = cells if dtype == pl.String else as_text(cells)
        if texts:
            # As one long column: a call for each of thousands of columns would cost more than the parsing.
            parsed = self._parse(pl.concat(texts.values(), rechunk=True), [names[index] for index in texts])
            values[list(texts)], faults[list(texts)] = (part.reshape(len(texts), -1) for part in parsed)
        with np.errstate(over="ignore"):
            narrow = values.astype(precision)
        faults[np.isinf(narrow)] = Fault.TOO_LARGE
        narrow[faults > 0] = np.nan
        return narrow.T, faults.T

    def _parse(self, cells: pl.Series, names: list[str]) -> tuple[NDArray[np.float64], NDArray[np.int8]]:
        plain = cells.cast(pl.Float64, strict=False)
        values, faults = plain.to_numpy(writable=True), np.zeros(len(cells), np.int8)
        unread = np.flatnonzero((plain.is_null() & cells.is_not_null() & (cells != "")).to_numpy())
        if not unread.size and not self._in_file:
            return values, faults
        text = _tidied(cells.gather(unread))
        plain = text.cast(pl.Float64, strict=False)
        values[unread] = plain.to_numpy()
        faults[unread] = (plain.is_null() & ~text.str.to_lowercase().is_in(GAPS)).to_numpy()
        marked = text.filter(faults[unread] > 0)
        if self._in_file or marked.str.contains(f"{fraction(',')}|{grouped(',')}|{grouped('.')}").any():
            cells = cells.scatter(unread, text) if unread.size else cells
            self._read_marks(cells.fill_null(""), names, values, faults)
        return values, faults

    def _read_marks(
        self, cells: pl.Series, names: list[str], values: NDArray[np.float64], faults: NDArray[np.int8]
    ) -> None:
        height = len(cells) // len(names)

        def by_column(found: NDArray[np.intp]) -> list[tuple[str, NDArray[np.intp]]]:
            columns, starts = np.unique(found // height, return_index=True)
            parts = np.split(found, starts[1:]) if found.size else []
            return [(names[column], part) for column, part in zip(columns, parts, strict=True)]

        def convert(found: NDArray[np.intp], decimal: str) -> None:
            text = cells.gather(found).str.replace_all(OTHER_MARK[decimal], "", literal=True)
            values[found] = text.str.replace(",", ".", literal=True).cast(pl.Float64).to_numpy()
            faults[found] = Fault.NONE

        doubtful = {}
        for mark, other in OTHER_MARK.items():
            holding = np.flatnonzero(cells.str.contains(mark, literal=True).to_numpy())
            text = cells.gather(holding)
            is_either, is_fraction, is_grouped = (
                text.str.contains(pattern(mark)).to_numpy() for pattern in (either, fraction, grouped)
            )
            doubtful[mark] = holding[is_either]
            for use, opposite, decimal, found in (
                (_DECIMAL, _THOUSANDS, mark, holding[is_fraction & ~is_either]),
                (_THOUSANDS, _DECIMAL, other, holding[is_grouped & ~is_either]),
            ):
                convert(found, decimal)
                for name, part in by_column(found):
                    self._in_file.add((mark, use))
                    self._in_column[name].add((mark, use))
                    if (mark, opposite) in self._assumed[name]:
                        faults[part] = Fault.AMBIGUOUS
        for mark, found in doubtful.items():
            settled: defaultdict[str, list[NDArray[Any]]] = defaultdict(list)
            for name, part in by_column(found):
                if (meant := self._use_of(mark, name)) is None:
                    faults[part] = Fault.AMBIGUOUS
                else:
                    self._assumed[name].add((mark, meant))
                    settled[mark if meant == _DECIMAL else OTHER_MARK[mark]].append(part)
            for decimal, parts in settled.items():
                convert(np.concatenate(parts), decimal)

    def _use_of(self, mark: str, column: str) -> str | None:
        evidence = [self._in_column[column] | self._assumed[column]]
        # A column of addresses or versions must cast no doubt on the dots of a file without decimal commas.
        if mark == "," or self._semicolons or (",", _DECIMAL) in self._in_file:
            evidence.append(self._in_file)
        for shown in evidence:
            uses = [use for use in (_DECIMAL, _THOUSANDS) if (mark, use) in shown]
            if len(uses) == 1:
                return uses[0]
            if uses or (OTHER_MARK[mark], _DECIMAL) in shown:
                return None
            if (OTHER_MARK[mark], _THOUSANDS) in shown:
                return _DECIMAL
        return _DECIMAL if mark == "." or self._semicolons else None


def _tidied(text: pl.Series) -> pl.Series:
    text = text.str.strip_chars().str.replace_all("−", "-", literal=True)
    spaced = text.str.contains(SPACED)
    return text.str.replace_all(SPACES, "").zip_with(spaced, text) if spaced.any() else text
