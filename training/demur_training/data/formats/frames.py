"""Tables whose columns have types: Parquet files, and Polars and pandas DataFrames."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from demur_model.errors import DataError
from demur_model.frames import pandas_names
from demur_training.data.column_names import tidy
from demur_training.data.formats.arrays import to_series
from demur_training.data.table import Chunk, Table, chunk_rows

_IN_MEMORY = "The DataFrame"
# Encoded images are large, and their size isn't known before they are read.
_ROWS_OF_BYTES = 256


def _numbered(origin: str, frames: Iterable[pl.DataFrame]) -> Iterator[Chunk]:
    start = 1
    for frame in frames:
        yield Chunk(origin, frame, np.arange(start, start + frame.height))
        start += frame.height


class PolarsTable(Table):
    def __init__(self, frame: pl.DataFrame, origin: str = _IN_MEMORY) -> None:
        super().__init__(origin, frame.columns)
        self._frame = frame

    def known_rows(self) -> int:
        return self._frame.height

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        frame = pl.DataFrame([self._frame.to_series(self.position[name]).alias(name) for name in names])
        return _numbered(self.origin, frame.iter_slices(chunk_rows(len(names))))


class PandasTable(Table):
    """Converted through NumPy, since Polars' own conversion needs pyarrow."""

    def __init__(self, frame: Any, expected: Sequence[str]) -> None:
        # The index is no column, unless it is asked for by name.
        asked = set(expected).difference(map(tidy, frame.columns))
        if levels := [name for name in frame.index.names if name is not None and tidy(name) in asked]:
            frame = frame.reset_index(levels)
        super().__init__(_IN_MEMORY, pandas_names(frame))
        self._frame = frame

    def known_rows(self) -> int:
        return len(self._frame)

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        frame = pl.DataFrame([_from_pandas(name, self._frame.iloc[:, self.position[name]]) for name in names])
        return _numbered(self.origin, frame.iter_slices(chunk_rows(len(names))))


def _from_pandas(name: str, column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        column = column.astype(str)  # NumPy has no time zones, and the local hour counts
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return to_series(name, column.to_numpy())
    cells = column.astype(object).to_numpy(copy=True)
    cells[column.isna().to_numpy()] = None
    series = to_series(name, cells)
    return series.cast(pl.String).cast(pl.Categorical) if column.dtype.name == "category" else series


class ParquetTable(Table):
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._reading():
            self._scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
            self._schema = self._scan.collect_schema()
            self._rows: int = self._scan.select(pl.len()).collect().item()
        super().__init__(str(path), self._schema.names())

    def known_rows(self) -> int:
        return self._rows

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        return _numbered(self.origin, self._frames(names))

    def _frames(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        places = [self.position[name] for name in names]
        types = self._schema.dtypes()
        is_bulky = any(types[place] == pl.Binary or types[place].is_nested() for place in places)
        step = _ROWS_OF_BYTES if is_bulky else 8 * chunk_rows(4 * len(names))
        scan = self._scan.select(pl.nth(places))
        for start in range(0, self._rows, step):
            with self._reading():
                frame = scan.slice(start, step).collect()
            frame.columns = list(names)
            yield from frame.iter_slices(chunk_rows(len(names)))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
            if isinstance(error, pl.exceptions.DuplicateError):
                raise DataError(f"{self._path} has duplicate column names: {error}") from error
            raise DataError(f"{self._path} is damaged or isn't a Parquet file.") from error
