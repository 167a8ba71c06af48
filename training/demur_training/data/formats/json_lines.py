"""JSON Lines: one object a row, whose keys are the columns."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl

from demur_model.errors import DataError
from demur_training.data import limits
from demur_training.data.formats.text_files import read_lines
from demur_training.data.table import Chunk, Table, chunk_rows

_INT64 = range(-(2**63), 2**63)


class JsonLinesTable(Table):
    """A first pass finds every key and its type, since a row may leave out its gaps."""

    def __init__(self, path: Path, encoding: str) -> None:
        self._path, self._encoding = path, encoding
        self._longest_line = 1
        seen: dict[tuple[str, type], None] = {}
        for _, row in self._objects():
            seen |= dict.fromkeys(zip(row, map(_type_of, row.values()), strict=True))
            limits.check(str(path), len(seen) // 8, limits.COLUMNS, "columns")
        types: dict[str, set[type]] = {}
        for key, kind in seen:
            types.setdefault(key, set()).update({kind} - {type(None)})
        self._types = list(types.items())
        super().__init__(str(path), types)

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        # A cell may be a list of thousands, each of about ten characters.
        rows = chunk_rows(4 * max(len(self.columns), self._longest_line // 10))
        with closing(self._objects()) as objects:
            while block := list(islice(objects, rows)):
                columns = []
                for name in names:
                    key, types = self._types[self.position[name]]
                    columns.append(_series(name, [row.get(key) for _, row in block], types))
                yield Chunk(self.origin, pl.DataFrame(columns), np.array([number for number, _ in block]))

    def _objects(self) -> Generator[tuple[int, dict[str, Any]], None, None]:
        with closing(read_lines(self._path, self._encoding)) as lines:
            for number, line in enumerate(lines, 1):
                if line.isspace():
                    continue
                self._longest_line = max(self._longest_line, len(line))
                try:
                    # Python's own parser also takes the bare NaN that Python writes.
                    row = (json.loads if "NaN" in line or "Infinity" in line else msgspec.json.decode)(line)
                except (ValueError, RecursionError):
                    row = None
                if type(row) is not dict:
                    raise DataError(f"{self._path}, row {number}: the line is not one JSON object.")
                yield number, row


def _type_of(value: object) -> type:
    return str if type(value) is int and value not in _INT64 else type(value)


def _series(name: str, cells: list[Any], types: set[type]) -> pl.Series:
    if types & {list, dict}:
        return pl.Series(name, cells, pl.Object)
    for allowed, dtype in (({bool}, pl.Boolean), ({int}, pl.Int64), ({int, float}, pl.Float64)):
        if types <= allowed:
            return pl.Series(name, cells, dtype)
    texts = [cell if cell is None or type(cell) is str else json.dumps(cell) for cell in cells]
    return pl.Series(name, texts, pl.String)
