"""CSV and TSV."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_training.data import limits
from demur_training.data.formats.header import SEARCHED_ROWS, find_header, title_note, without_empty_end
from demur_training.data.formats.text_files import read_lines
from demur_training.data.table import Chunk, Table, chunk_rows

# Of two that fit equally, the earlier is less likely to occur inside cells.
_SEPARATORS = "\t;|,"
_SAMPLE_CHARACTERS = 1_000_000
_CHUNK_CHARACTERS = 16_000_000
# No line holds this character, so it can part the cells once their quotes are gone.
_BETWEEN = "\0"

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
    def __init__(self, path: Path, expected: Sequence[str], encoding: str) -> None:
        self._path, self._encoding = path, encoding
        with closing(read_lines(path, encoding)) as lines:
            sample = _take(lines, SEARCHED_ROWS, _SAMPLE_CHARACTERS)
            sample += islice(lines, 3)
        if not "".join(sample).strip():
            raise DataError(f"{path} is empty.")
        start = max((_split(sample, mark, expected) for mark in _SEPARATORS), key=lambda start: start.fit)
        header, self._skipped = start.rows[start.header], start.last_lines[start.header]
        self._separator, self._width = start.separator, len(header)
        body = start.body
        if len(widths := Counter(map(len, body))) == 1 and len(header) not in widths:
            (width,) = widths
            if width == len(header) + 1 and _has_row_names(sample[self._skipped :]):
                header, self._width = ["", *header], width
            elif not "".join(chain(header[width:], *(row[len(header) :] for row in body))).strip():
                # A separator ends the header alone, or every row but the header.
                header, self._width = header[:width], width
        super().__init__(str(path), header)
        self.semicolons = start.separator == ";" and self._width > 1
        self.notes += title_note(self.origin, start.rows, start.header, self._skipped)

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        return without_empty_end(self._chunks(names))

    def _chunks(self, names: Sequence[str]) -> Iterator[tuple[Chunk, NDArray[np.bool_]]]:
        places = np.array([self.position[name] for name in names])
        with closing(read_lines(self._path, self._encoding)) as lines:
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
                frame = pl.DataFrame(
                    [cells.slice(index * height, height).alias(name) for index, name in enumerate(names)]
                )
                yield Chunk(self.origin, frame, numbers[kept]), empty[kept]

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
        pending = chain(block, rest)
        joined: list[str] = []
        numbers: list[int] = []
        done = 0
        while done < len(block):
            numbers.append(read + done + 1)
            cells, used = self._quoted_row(pending, numbers[-1])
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
        if not cells[-1].endswith("\n"):
            return cells, 1
        whole = chain([first], lines)
        reader = csv.reader(whole, delimiter=self._separator, skipinitialspace=padded, strict=True)
        try:
            return next(reader), reader.line_num
        except csv.Error:
            raise DataError(
                f"{self.origin}, row {number}: a quote (\") opens a cell and doesn't close it."
            ) from None

    def _check_surplus(self, cells: pl.Series, numbers: NDArray[np.int64]) -> None:
        filled = (cells.str.strip_chars() != "").to_numpy().reshape(-1, self._width)
        if (beyond := filled[:, len(self.columns) :].any(1)).any():
            raise self._ragged(numbers[beyond][0], self._width)

    def _ragged(self, number: int, width: int) -> DataError:
        cause = "A cell that holds the separator needs quotes." if width > len(self.columns) else ""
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


def _split(sample: list[str], separator: str, expected: Sequence[str]) -> _Start:
    rows, last_lines = [], []
    reader = csv.reader(sample, delimiter=separator, skipinitialspace=True)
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
