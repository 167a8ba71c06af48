"""An image column in a temporary file, so that memory never holds all of its pixels."""

import tempfile
import threading
import weakref
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from demur_model.errors import DataError


class _Stored(NamedTuple):
    start: int
    size: int
    array: tuple[np.dtype[Any], tuple[int, ...]] | None
    """An array's type and shape; None for an encoded file."""


class Spool:
    """Read by position and not mapped, because mapped pages count as the process's memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._cells: list[object] = []
        self._size = 0
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def extend(self, column: pl.Series) -> None:
        is_array = isinstance(column.dtype, pl.Array) and not column.has_nulls()
        try:
            self._cells += map(self._store, column.to_numpy() if is_array else column.to_list())
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"The images can't be kept in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error

    def __len__(self) -> int:
        return len(self._cells)

    def __getitem__(self, row: int, /) -> object:
        if not isinstance(cell := self._cells[row], _Stored):
            return cell
        with self._lock:
            self._file.seek(cell.start)
            content = self._file.read(cell.size)
        return content if cell.array is None else np.frombuffer(content, cell.array[0]).reshape(cell.array[1])

    def _store(self, cell: object) -> object:
        """Paths, and whatever is no image, stay as they are."""
        if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:  # Hugging Face's image column
            cell = cell["bytes"] or cell["path"]
        if isinstance(cell, list):
            with suppress(ValueError):  # ragged
                cell = np.array(cell)
        if isinstance(cell, np.ndarray) and cell.size and not cell.dtype.hasobject:
            content, array = cell.tobytes(), (cell.dtype, cell.shape)
        elif isinstance(cell, bytes):
            content, array = cell, None
        else:
            return cell
        self._file.seek(start := self._size)
        self._size += self._file.write(content)
        return _Stored(start, len(content), array)
