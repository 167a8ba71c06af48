"""What every format is read as: named columns that arrive some rows at a time."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.views.words import in_other_case
from demur_training.data import limits
from demur_training.data.column_names import listed, quoted, suggestion, tidy, tidy_header

CHUNK_ROWS = 8192
CHUNK_CELLS = 2_000_000


def chunk_rows(width: int) -> int:
    return max(1, min(CHUNK_ROWS, CHUNK_CELLS // max(1, width)))


@dataclass(frozen=True)
class Chunk:
    origin: str
    frame: pl.DataFrame
    """The cells as the file holds them: text is not stripped, and nothing is parsed."""
    rows: NDArray[np.int64]
    """Each row's number as an editor or a spreadsheet shows it. Other formats count from 1."""

    @classmethod
    def joined(cls, chunks: Sequence[Self]) -> Self:
        frame = pl.concat(chunk.frame for chunk in chunks)
        origin = " or ".join(dict.fromkeys(chunk.origin for chunk in chunks))
        return cls(origin, frame, np.concatenate([chunk.rows for chunk in chunks]))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> pl.Series:
        return self.frame.get_column(name)

    def chunks(self, names: Sequence[str]) -> list[Self]:
        """So that it can stand in for its table."""
        return [replace(self, frame=pl.DataFrame([self[name] for name in dict.fromkeys(names)]))]

    def filter(self, wanted: NDArray[np.bool_]) -> Self:
        if wanted.all():
            return self
        return replace(self, frame=self.frame.filter(wanted), rows=self.rows[wanted])

    def fault(self, index: int, column: str, cause: str) -> DataError:
        return DataError(f"{self.origin}, row {self.rows[index]}, column {quoted(column)}: {cause}")


class Table(ABC):
    """A file or an object in memory. It can be read any number of times."""

    folder = Path()
    """What the paths in its cells are relative to."""
    semicolons = False
    """Whether semicolons separate the cells, as they do where the comma is the decimal mark."""

    def __init__(self, origin: str, header: Iterable[object]) -> None:
        self.origin = origin
        self.columns = tidy_header(header)
        limits.check(origin, len(self.columns), limits.COLUMNS, "columns")
        self.arrays: Mapping[str, Sequence[str]] = {}
        """Each array's columns, if the data is a set of arrays."""
        self.notes: list[str] = []
        """What the user should know of how it was read."""
        self.position = {name: index for index, name in enumerate(self.columns)}
        self._repeated = {name for name, count in Counter(self.columns).items() if count > 1}

    @abstractmethod
    def _read(self, names: Sequence[str]) -> Iterator[Chunk]: ...

    def known_rows(self) -> int | None:
        """The number of rows, if the format tells it without being read."""
        return None

    def chunks(self, names: Iterable[str]) -> Iterator[Chunk]:
        """These columns, in file order. An array's name gives the whole array as one column."""
        names = list(dict.fromkeys(names))
        self.require(names)
        return self._read(names)

    def whole(self, names: Iterable[str]) -> Chunk:
        limits.check(self.origin, self.known_rows() or 0, limits.ROWS, "rows")
        chunks, rows = [], 0
        for chunk in self.chunks(names):
            chunks.append(chunk)
            rows += len(chunk)
            limits.check(self.origin, rows, limits.ROWS, "rows")
        if not rows:
            raise DataError(f"{self.origin} has no rows.")
        return Chunk.joined(chunks)

    def has(self, name: str) -> bool:
        return name in self.position or name in self.arrays

    def accept_other_case(self, names: Sequence[str]) -> None:
        if not self.arrays:
            for name, column in in_other_case(names, self.columns).items():
                self.position[name] = self.position[column]
                self._repeated |= {name} if column in self._repeated else set()

    def require(self, names: Sequence[str], purpose: str = "") -> None:
        if absent := [name for name in names if not self.has(name)]:
            if len(self.columns) == 1 and absent[0] in re.split(r'"?\s*[,;|\t]\s*"?', self.columns[0]):
                raise DataError(
                    f"{self.origin} has each whole row in one cell, as when a spreadsheet opens a file "
                    "with the wrong separator and saves it. Use the original, or split the cells with "
                    "Text to Columns."
                )
            taken = set(names)
            others = [name for name in self._offered() if name not in taken]
            what = f"no column {quoted(absent[0])}" if len(absent) == 1 else f"no columns {listed(absent)}"
            raise DataError(f"{self.origin} has {what}{purpose}. {suggestion(absent[0], others)}".rstrip())
        if repeated := sorted(self._repeated.intersection(names)):
            raise DataError(
                f"{self.origin} has duplicate column names: {listed(repeated)}. Give each a name of its own."
            )

    def single(self, name: str, purpose: str) -> str:
        """The one column that a name stands for."""
        name = tidy(name)
        self.require([name], f" for {purpose}")
        columns = self.arrays.get(name, [name])
        if len(columns) != 1:
            raise DataError(
                f"{self.origin}: {quoted(name)} has {len(columns):,} values a row, but {purpose} needs one."
            )
        return columns[0]

    def match(self, patterns: Sequence[str], purpose: str) -> list[str]:
        """The columns that names and globs stand for, in file order."""
        return sorted(set(chain(*self.matches(patterns, purpose))), key=self.position.__getitem__)

    def matches(self, patterns: Sequence[str], purpose: str) -> Iterator[list[str]]:
        """Each one's columns. A name is never read as a glob."""
        for pattern in self._rejoined([tidy(pattern) for pattern in patterns]):
            if self.has(pattern) or not set(pattern) & set("*?["):
                if not self.has(pattern):
                    self.require([pattern], f" for {purpose}")
                names = [pattern]
            else:
                names = [name for name in (*self.arrays, *self.columns) if fnmatchcase(name, pattern)]
            if not names:
                raise DataError(
                    f"The glob {quoted(pattern)} of {purpose} matches no column of {self.origin}. "
                    + suggestion(pattern, self._offered())
                )
            found = {column for name in names for column in self.arrays.get(name, [name])}
            yield sorted(found, key=self.position.__getitem__)

    def _offered(self) -> list[str]:
        return list(self.arrays or self.columns)

    def _rejoined(self, pieces: list[str]) -> Iterator[str]:
        """Undo the splitting of a list at a comma that is part of a name, as in `Flow, l/min`."""
        with_commas = {tuple(map(str.strip, name.split(","))): name for name in self.columns if "," in name}
        lengths = sorted({len(parts) for parts in with_commas}, reverse=True)
        start = 0
        while start < len(pieces):
            runs = (tuple(pieces[start : start + length]) for length in lengths)
            run = next((run for run in runs if run in with_commas), None)
            yield pieces[start] if run is None else with_commas[run]
            start += 1 if run is None else len(run)
