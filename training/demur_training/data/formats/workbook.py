"""Excel workbooks, with the value that each cell holds, whatever its format shows."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from string import digits
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import ParseError

import fastexcel
import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_training.data import limits
from demur_training.data.column_names import listed, numbered, quoted, tidy
from demur_training.data.formats.header import (
    SEARCHED_ROWS,
    check_header,
    find_header,
    is_headless,
    title_note,
    without_empty_end,
)
from demur_training.data.table import Chunk, Table, chunk_rows

_UNREADABLE = (
    *(zipfile.BadZipFile, zlib.error, ParseError, LookupError, EOFError, OSError, RuntimeError, ValueError),
    *(fastexcel.FastExcelError, pl.exceptions.PanicException),
)

Span = tuple[int, int, int, int]
"""Left, top, right and bottom."""


class WorkbookTable(Table):
    """One visible sheet: see `_data_sheet`."""

    def __init__(self, path: Path, expected: Sequence[str], has_header: bool | None) -> None:
        try:
            surveys = _survey_sheets(path)
            if not surveys:
                raise DataError(f"{path} is empty.")
            book = fastexcel.read_excel(path.read_bytes())
            sheet = next(iter(surveys))
            if len(surveys) > 1:
                heads = {name: _head(_load(book, name, "string", rows=SEARCHED_ROWS)[0]) for name in surveys}
                sheet = _data_sheet({name: head or [[]] for name, head in heads.items()}, expected)
            text, self._first_column = _load(book, sheet, "string")
            self._survey = surveys[sheet]
            head = _head(text) or [[]]
            header, names_found = find_header(head, expected)
            if is_headless(has_header, names_found):
                names, self._first_row = numbered(text.width), header + 1
            else:
                check_header(str(path), head, header, expected)
                names, self._first_row = head[header], header + 2
            body = text.slice(self._first_row - 1)
            self._cells = self._unmerged(self._body(book, sheet, body))
        except DataError:
            raise
        except _UNREADABLE as error:
            raise DataError(f"{path} is damaged, has a password, or isn't an .xlsx workbook.") from error
        super().__init__(str(path), names)
        self._empty = np.ones(body.height, np.bool_)
        for cells in self._cells:
            filled = cells.str.strip_chars() != "" if cells.dtype == pl.String else cells.is_not_null()
            self._empty &= ~filled.fill_null(False).to_numpy()
        if others := [name for name in surveys if name != sheet]:
            self.notes.append(f"{path}: the sheet {quoted(sheet)} is read, and not {listed(others)}.")
        self.notes += title_note(self.origin, head, header, header + 1)

    def _body(self, book: fastexcel.ExcelReader, sheet: str, text: pl.DataFrame) -> list[pl.Series]:
        """A column of nothing but numbers keeps that type, and any other is text."""
        if not text.height:
            return text.get_columns()
        skipped = self._first_row - 1
        guessed = _load(book, sheet, None, skipped)[0]
        numbers = cache(lambda: _load(book, sheet, "float", skipped)[0])
        columns = []
        for index, (cells, typed) in enumerate(zip(text, guessed, strict=True)):
            column = self._first_column + index
            parsed = cells.cast(pl.Float64, strict=False)
            only_numbers = typed.dtype.is_numeric() and parsed.null_count() == cells.null_count()
            if only_numbers and typed.count() == cells.count() and column not in self._survey.errors:
                is_whole = ((typed % 1 == 0) & (typed.abs() < 2**53)).all()
                cells = typed.cast(pl.Int64) if is_whole else typed
            elif parsed.count():
                # fastexcel writes a number as text with nine decimals, which would turn 1e-12 into 0.
                exact = numbers().to_series(index)
                cells = exact.cast(pl.String).zip_with((parsed != exact).fill_null(False), cells)
            columns.append(self._with_errors(cells, column))
        return columns

    def _with_errors(self, cells: pl.Series, column: int) -> pl.Series:
        """fastexcel leaves an error's cell empty."""
        first = self._first_row
        errors = self._survey.errors.get(column, ())
        if shown := {row - first: text for row, text in errors if 0 <= row - first < len(cells)}:
            cells = cells.scatter(list(shown), list(shown.values()))
        return cells

    def _unmerged(self, columns: list[pl.Series]) -> list[pl.Series]:
        """A merged cell counts wherever it shows, unless it is a heading or a remark across the table."""
        copies: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        for left, top, right, bottom in self._survey.merges:
            left, right = left - self._first_column, min(right - self._first_column, len(columns) - 1)
            if top >= self._first_row and left >= 0 and not (left == 0 < right == len(columns) - 1):
                for column in range(left, right + 1):
                    copies[left, column].append((top - self._first_row, bottom - self._first_row))
        for (left, column), spans in copies.items():
            source, cells, rows = columns[left], columns[column], np.full(len(columns[left]), -1)
            for top, bottom in spans:
                rows[top : bottom + 1] = top
            if source.dtype != cells.dtype:
                source, cells = source.cast(pl.String), cells.cast(pl.String)
            columns[column] = source.gather(rows).zip_with(pl.Series(rows >= 0), cells)
        return columns

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        for name in names:
            if row := self._survey.uncalculated.get(self._first_column + self.position[name]):
                raise DataError(
                    f"{self.origin}, row {row}, column {quoted(name)}: the formula has no saved value. "
                    "Open the workbook in a spreadsheet, let it calculate, and save it."
                )
        return without_empty_end(self._chunks(names))

    def _chunks(self, names: Sequence[str]) -> Iterator[tuple[Chunk, NDArray[np.bool_]]]:
        frame = pl.DataFrame([self._cells[self.position[name]].alias(name) for name in names])
        for start in range(0, frame.height, step := chunk_rows(len(names))):
            part = frame.slice(start, step)
            rows = self._first_row + start + np.arange(part.height)
            yield Chunk(self.origin, part, rows), self._empty[start : start + step]


def _data_sheet(heads: Mapping[str, list[list[str]]], expected: Sequence[str]) -> str:
    """The first whose header has the most expected names, passing over a list of another's columns."""
    found = {name: find_header(head, expected) for name, head in heads.items()}
    most = max(count for _, count in found.values())
    headers = {
        name: set(map(tidy, heads[name][row])) - {""} for name, (row, count) in found.items() if count == most
    }

    def is_codebook(sheet: str) -> bool:
        columns = [set(map(tidy, cells)) for cells in zip(*heads[sheet], strict=True)]
        others = [names for name, names in headers.items() if name != sheet]
        return any(len(names & cells) > max(1, len(names) / 2) for names in others for cells in columns)

    return min(headers, key=is_codebook)


def _load(
    book: fastexcel.ExcelReader,
    name: str,
    dtype: fastexcel.DType | None,
    skipped: int = 0,
    rows: int | None = None,
) -> tuple[pl.DataFrame, int]:
    """The sheet's cells, and the index of the first column that it has."""
    sheet = book.load_sheet(
        name, header_row=None, skip_rows=skipped, n_rows=rows, dtypes=dtype, schema_sample_rows=None
    )
    return sheet.to_polars(), next((column.absolute_index for column in sheet.selected_columns), 0)


def _head(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.head(SEARCHED_ROWS).iter_rows()]


@dataclass
class Survey:
    """Columns count from 0, and rows from 1."""

    rows: int = 0
    columns: int = 0
    errors: dict[int, list[tuple[int, str]]] = field(default_factory=dict)
    merges: list[Span] = field(default_factory=list)
    uncalculated: dict[int, int] = field(default_factory=dict)
    """Each column's first formula without a value."""


def _survey_sheets(path: Path) -> dict[str, Survey]:
    """The visible sheets that hold anything, in order: their size, and what fastexcel doesn't report."""
    surveys = {}
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        advice = "Save the table as CSV or Parquet."
        limits.check(f"{path}, unpacked,", unpacked, limits.WORKBOOK_BYTES, "bytes", advice)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "") for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        # A library that can't calculate sets this, and a spreadsheet clears it.
        awaits_calculation = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
        )
        for sheet in book.iterfind(".//{*}sheet"):
            part = next((parts[value] for key, value in sheet.items() if key.endswith("}id")), "")
            if sheet.get("state", "visible") != "visible" or "chartsheets/" in part:
                continue
            with archive.open(part[1:] if part.startswith("/") else f"xl/{part}") as file:
                survey = _survey(file, awaits_calculation)
            # The reader allots the whole rectangle, however few of its cells are filled.
            limits.check(
                f"{path}, sheet {sheet.get('name')!r},",
                survey.rows * survey.columns,
                limits.WORKBOOK_CELLS,
                "cells",
                f"It reaches row {survey.rows:,} and column {survey.columns:,}. {advice}",
            )
            if survey.rows:
                surveys[sheet.get("name", "")] = survey
    return surveys


def _survey(file: IO[bytes], awaits_calculation: bool) -> Survey:
    survey, calculated = Survey(), set()
    zeros: dict[int, int] = {}
    for row, column, cell in _telling_cells(file, survey.merges):
        survey.rows, survey.columns = max(survey.rows, row), max(survey.columns, column + 1)
        kind, has_formula = cell.get("t", "n"), cell[0].tag[-1] == "f"
        if kind != "e" and not has_formula:
            continue
        result = cell.findtext("{*}v")
        if kind == "e" and result:
            survey.errors.setdefault(column, []).append((row, result))
        if has_formula and kind == "n" and not result:
            survey.uncalculated.setdefault(column, row)
        elif has_formula and awaits_calculation and result == "0":
            zeros.setdefault(column, row)
        elif has_formula:
            calculated.add(column)
    # Such a library may write 0 for every result.
    survey.uncalculated |= {column: row for column, row in zeros.items() if column not in calculated}
    return survey


def _telling_cells(file: IO[bytes], merges: list[Span]) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Filled cells, each with its row and column. Without an address, it follows the one before."""
    row, letters = 0, set[str]()
    for element in _rows(file, merges):
        row, column = int(element.get("r", row + 1)), -1
        number, cells = str(row), [cell for cell in element if len(cell)]
        # A row of plain values in known columns tells only that the sheet goes on.
        is_plain = letters.issuperset([cell.get("r", "").removesuffix(number) for cell in cells]) and not [
            cell for cell in cells if cell[0].tag[-1] == "f" or cell.get("t") == "e"
        ]
        for cell in cells[:1] if is_plain else element:
            column, own_row = _place(address) if (address := cell.get("r")) else (column + 1, row)
            if len(cell):
                letters.update([address.rstrip(digits)] if address else [])
                yield own_row, column, cell


def _rows(file: IO[bytes], merges: list[Span]) -> Iterator[ElementTree.Element]:
    """It adds to `merges`. `iterparse` would stop in Python for each cell and each value."""
    builder = ElementTree.TreeBuilder()
    document, parser = builder.start("document", {}), ElementTree.XMLParser(target=builder)
    while block := file.read(2**14):
        parser.feed(block)
        for rows in document.iterfind("*/{*}sheetData"):
            yield from rows[:-1]  # the last may be unfinished
            del rows[:-1]
    parser.close()
    yield from document.iterfind("*/{*}sheetData/{*}row")
    for merge in document.iterfind(".//{*}mergeCell"):
        first, _, last = merge.get("ref", "").partition(":")
        merges += [(*_place(first), *_place(last))] if last else []


def _place(address: str) -> tuple[int, int]:
    letters = address.rstrip(digits)
    return _column(letters), int(address[len(letters) :])


@lru_cache(2**14)
def _column(letters: str) -> int:
    if not 1 <= len(letters) <= 3:
        raise ValueError("no such column")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1
