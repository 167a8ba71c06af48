"""Excel workbooks, as the text that each cell would have in a CSV file at full precision."""

import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_training.data.column_names import listed, quoted
from demur_training.data.formats.header import SEARCHED_ROWS, find_header, title_note, without_empty_end
from demur_training.data.formats.sheet_survey import Survey, survey_sheets
from demur_training.data.table import Chunk, Table, chunk_rows

_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, ParseError, KeyError, EOFError, OSError, RuntimeError),
    *(fastexcel.FastExcelError, pl.exceptions.PanicException),
)


class WorkbookTable(Table):
    """The first visible sheet whose header has the most of the expected names."""

    def __init__(self, path: Path, expected: Sequence[str]) -> None:
        try:
            surveys = survey_sheets(path)
            if not surveys:
                raise DataError(f"{path} is empty.")
            book = fastexcel.read_excel(path.read_bytes())
            sheet = next(iter(surveys))
            if len(surveys) > 1:
                heads = {name: _head(_load(book, name, "string", SEARCHED_ROWS)[0]) for name in surveys}
                sheet = max(heads, key=lambda name: find_header(heads[name] or [[]], expected)[1])
            text, first_column = _load(book, sheet, "string")
            numbers, _ = _load(book, sheet, "float")
        except _UNREADABLE as error:
            raise DataError(f"{path} is damaged, has a password, or isn't an .xlsx workbook.") from error
        self._survey, self._first_column = surveys[sheet], first_column
        self._cells = [
            _completed(_exact(*pair), self._survey, first_column + index)
            for index, pair in enumerate(zip(text, numbers, strict=True))
        ]
        head = _head(pl.DataFrame(self._cells)) or [[]]
        self._header, _ = find_header(head, expected)
        super().__init__(str(path), head[self._header])
        self._empty = np.ones(text.height, np.bool_)
        for cells in self._cells:
            self._empty &= (cells.fill_null("").str.strip_chars() == "").to_numpy()
        if others := [name for name in surveys if name != sheet]:
            self.notes.append(f"{path}: the sheet {quoted(sheet)} is read, and not {listed(others)}.")
        self.notes += title_note(self.origin, head, self._header, self._header + 1)

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        for name in names:
            if row := self._survey.uncalculated.get(self._first_column + self.position[name]):
                raise DataError(
                    f"{self.origin}, row {row}, column {quoted(name)}: the formula has no saved value. "
                    "Open the workbook in a spreadsheet and save it."
                )
        return without_empty_end(self._chunks(names))

    def _chunks(self, names: Sequence[str]) -> Iterator[tuple[Chunk, NDArray[np.bool_]]]:
        frame = pl.DataFrame([self._cells[self.position[name]].alias(name) for name in names])
        for start in range(self._header + 1, frame.height, step := chunk_rows(len(names))):
            part = frame.slice(start, step)
            yield (
                Chunk(self.origin, part, start + 1 + np.arange(part.height)),
                self._empty[start : start + step],
            )


def _load(
    book: fastexcel.ExcelReader, name: str, dtype: fastexcel.DType, rows: int | None = None
) -> tuple[pl.DataFrame, int]:
    """The sheet from its row 1, and the index of the first column that it has."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, n_rows=rows, dtypes=dtype)
    return sheet.to_polars(), next((column.absolute_index for column in sheet.selected_columns), 0)


def _head(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.head(SEARCHED_ROWS).iter_rows()]


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel writes a number as text with nine decimals, which would turn 1e-12 into 0."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(rounded, text) if rounded.any() else text


def _completed(cells: pl.Series, survey: Survey, column: int) -> pl.Series:
    """With what the sheet shows and fastexcel leaves empty: errors, and the lower part of a merged cell."""
    if errors := {row - 1: text for row, text in survey.errors.get(column, ()) if row <= len(cells)}:
        cells = cells.scatter(list(errors), list(errors.values()))
    if merges := survey.merges.get(column):
        source = np.arange(len(cells))
        for top, bottom in merges:
            source[top:bottom] = top - 1
        cells = cells.gather(source)
    return cells
