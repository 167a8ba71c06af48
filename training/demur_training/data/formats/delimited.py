"""CSV and TSV."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.quoting import FORMULA
from demur_training.data import limits
from demur_training.data.column_names import numbered
from demur_training.data.exports import RANDOM_SAMPLE, own_columns
from demur_training.data.formats.header import (
    SEARCHED_ROWS,
    check_header,
    find_header,
    is_headless,
    title_note,
    without_empty_end,
)
from demur_training.data.formats.text_files import read_lines
from demur_training.data.table import Chunk, Table, chunk_rows

# Of two that fit equally, the earlier is less likely to occur inside cells. A space stands for any run of
# spaces and tabs.
_SEPARATORS = "\t;|, "
_SAMPLE_CHARACTERS = 1_000_000
_CHUNK_CHARACTERS = 16_000_000
# No line holds this character, so it can part the cells once their quotes are gone.
_BETWEEN = "\0"
_QUOTED = re.compile(r'\s*"((?:[^"]|"")*+)"\s*')
# So many separators in one cell, each just where a row would have it, are no accident.
_SWALLOWED_SEPARATORS = 20

csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))


@dataclass(frozen=True)
class _Start:
    """The first rows, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    last_lines: list[int]
    header: int
    expected_found: int

    @property
    def body(self) -> list[list[str]]:
        return [row for row in self.rows[self.header + 1 :] if "".join(row).strip()]

    @property
    def fit(self) -> tuple[int, bool, float]:
        width, body = len(self.rows[self.header]), self.body
        return self.expected_found, width > 1, sum(len(row) == width for row in body) / max(1, len(body))


class DelimitedTable(Table):
    def __init__(self, path: Path, expected: Sequence[str], encoding: str, has_header: bool | None) -> None:
        self._path, self._encoding = path, encoding
        with closing(read_lines(path, encoding)) as lines:
            sample = _take(lines, SEARCHED_ROWS, _SAMPLE_CHARACTERS)
            sample += islice(lines, 3)
        if not "".join(sample).strip():
            raise DataError(f"{path} is empty.")
        sought = [*expected, RANDOM_SAMPLE]  # in an export, the expected names may be guarded
        start = max((_split(sample, mark, sought) for mark in _SEPARATORS), key=lambda start: start.fit)
        header, self._skipped = start.rows[start.header], start.last_lines[start.header]
        self._separator, self._width = start.separator, len(header)
        if is_headless(has_header, start.expected_found):
            header, self._skipped = numbered(len(header)), [0, *start.last_lines][start.header]
        else:
            check_header(str(path), start.rows, start.header, expected)
        body = start.body
        if len(widths := Counter(map(len, body))) == 1 and len(header) not in widths:
            (width,) = widths
            if width == len(header) + 1 and _has_row_names(sample[self._skipped :]):
                header, self._width = ["", *header], width
            elif not "".join(chain(header[width:], *(row[len(header) :] for row in body))).strip():
                # A separator ends the header alone, or every row but the header.
                header, self._width = header[:width], width
        super().__init__(str(path), header)
        self._is_guarded = bool(own_columns(self))
        if self._is_guarded:
            super().__init__(str(path), _unguarded(pl.Series(header, dtype=pl.String)))
        self.semicolons = start.separator == ";" and self._width > 1
        self.notes += title_note(self.origin, start.rows, start.header, start.last_lines[start.header])

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        return without_empty_end(self._chunks(names))

    def _chunks(self, names: Sequence[str]) -> Iterator[tuple[Chunk, NDArray[np.bool_]]]:
        places = np.array([self.position[name] for name in names])
        with closing(self._lines()) as lines:
            read = len(list(islice(lines, self._skipped)))
            while block := _take(lines, chunk_rows(self._width), _CHUNK_CHARACTERS):
                records, numbers, read = self._records(block, lines, read)
                empty = ~records.str.contains(r"[^\s\x00]").to_numpy()
                widths = records.str.count_matches(_BETWEEN, literal=True).to_numpy() + 1
                if (ragged := (widths != self._width) & ~empty).any():
                    raise self._ragged(numbers[ragged][0], widths[ragged][0])
                # A blank line is no row, unless a row is one cell.
                kept = widths == self._width
                cells = records.filter(kept).str.split(_BETWEEN).explode()
                if not (height := int(kept.sum())):
                    continue
                if self._width > len(self.columns):
                    self._check_surplus(cells, numbers[kept])
                cells = cells.gather((places[:, None] + self._width * np.arange(height)).ravel())
                cells = _unguarded(cells) if self._is_guarded else cells
                frame = pl.DataFrame(
                    [cells.slice(index * height, height).alias(name) for index, name in enumerate(names)]
                )
                yield Chunk(self.origin, frame, numbers[kept]), empty[kept]

    def _lines(self) -> Generator[str, None, None]:
        with closing(read_lines(self._path, self._encoding)) as lines:
            yield from map(_single_spaced, lines) if self._separator == " " else lines

    def _records(
        self, block: list[str], rest: Iterator[str], read: int
    ) -> tuple[pl.Series, NDArray[np.int64], int]:
        """Rows without their quotes, the line where each starts, and the number of lines read by then.

        Polars' own parser pads a short row with gaps and knows no line numbers, so it can't report either.
        """
        lines = pl.Series(block, dtype=pl.String)
        if not lines.str.contains('"', literal=True).any():
            records = lines.str.strip_chars_end("\r\n").str.replace_all(
                self._separator, _BETWEEN, literal=True
            )
            return records, read + 1 + np.arange(len(block)), read + len(block)
        joined: list[str] = []
        numbers: list[int] = []
        done = 0
        while done < len(block):
            numbers.append(read + done + 1)
            cells, used = self._quoted_row(_from(done, block, rest), numbers[-1])
            joined.append(_BETWEEN.join(cells))
            done += used
        return pl.Series(joined, dtype=pl.String), np.array(numbers), read + done

    def _quoted_row(self, lines: Iterator[str], number: int) -> tuple[list[str], int]:
        first = next(lines)
        line = first.rstrip("\r\n")
        if '"' not in line:
            return line.split(self._separator), 1
        # Spaces before a quote would hide it. Elsewhere they stay, for --keep.
        padded = ' "' in line
        # Leniently while the row is one line, which allows spaces after a quote.
        cells = next(csv.reader([line + "\n"], delimiter=self._separator, skipinitialspace=padded))
        is_open = cells[-1].endswith("\n")
        # Many programs write tabs and never quote, so between tabs a quote may be only a character.
        if self._separator == "\t" and self._is_row(line):
            following = list(islice(lines, is_open))
            if all(map(self._is_row, following)):
                return [_unquoted(cell) for cell in line.split("\t")], 1
            lines = chain(following, lines)
        if not is_open:
            return cells, 1
        lines, taken = tee(chain([first], lines))
        reader = csv.reader(lines, delimiter=self._separator, skipinitialspace=padded, strict=True)
        fault = f'{self.origin}, row {number}: a quote (") opens a cell and'
        try:
            cells, used = next(reader), reader.line_num
        except csv.Error:
            raise DataError(f"{fault} doesn't close it.") from None
        swallowed = sum(cell.count(self._separator) for cell in cells if "\n" in cell or "\r" in cell)
        if swallowed >= _SWALLOWED_SEPARATORS and all(map(self._is_row, islice(taken, 1, used))):
            raise DataError(
                f"{fault} swallows the rows down to row {number + used - 1}. Close it or delete it."
            )
        return cells, used

    def _is_row(self, line: str) -> bool:
        return line.count(self._separator) + 1 == self._width > 1

    def _check_surplus(self, cells: pl.Series, numbers: NDArray[np.int64]) -> None:
        filled = (cells.str.strip_chars() != "").to_numpy().reshape(-1, self._width)
        if (beyond := filled[:, len(self.columns) :].any(1)).any():
            raise self._ragged(numbers[beyond][0], self._width)

    def _ragged(self, number: int, width: int) -> DataError:
        cause = "A cell that holds the separator needs quotes." if width > len(self.columns) else ""
        cause += " Two tabs in a row make an empty cell." * (bool(cause) and self._separator == "\t")
        return DataError(
            f"{self.origin} has ragged rows: row {number} has {width} {'cell' if width == 1 else 'cells'}, "
            f"but the header has {len(self.columns)}. {cause}".rstrip()
        )


def _take(lines: Iterator[str], most: int, characters: int) -> list[str]:
    taken = []
    for line in islice(lines, most):
        taken.append(line)
        if (characters := characters - len(line)) < 0:
            break
    return taken


def _from(start: int, block: list[str], rest: Iterator[str]) -> Iterator[str]:
    """A line that is taken from `rest` joins the block, so looking ahead loses none."""
    yield from map(block.__getitem__, range(start, len(block)))
    for line in rest:
        block.append(line)
        yield line


def _unguarded(cells: pl.Series) -> pl.Series:
    """As they were before Demur kept a spreadsheet from running them."""
    return cells.str.replace(f"^'({FORMULA})", "$1")


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if '"' in cell and (found := _QUOTED.fullmatch(cell)) else cell


def _single_spaced(line: str) -> str:
    return re.sub(r"[ \t]+", " ", line.strip()) + "\n"


def _split(sample: list[str], separator: str, expected: Sequence[str]) -> _Start:
    rows, last_lines = [], []
    lines = map(_single_spaced, sample) if separator == " " else sample
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for row in reader:
            rows.append(row)
            last_lines.append(reader.line_num)
    if not rows:
        rows, last_lines = [[]], [0]
    return _Start(separator, rows, last_lines, *find_header(rows, expected))


def _has_row_names(lines: list[str]) -> bool:
    """R's `write.table` starts each row with its number in quotes, and gives that column no header cell."""
    return all(line[0] == '"' and line.split('"')[1].isdigit() for line in lines if line.strip())
