"""Named arrays as a table: .npz files and mappings. An array `pix` of rows has the columns `pix_0`, …"""

import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
import polars as pl
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL.Image import Image

from demur_model.errors import DataError
from demur_training.data import limits
from demur_training.data.column_names import listed, quoted, tidy
from demur_training.data.table import Chunk, Table, chunk_rows

Blocks = Generator[NDArray[Any], None, None]


@dataclass(frozen=True)
class Array:
    shape: tuple[int, ...]
    blocks: Callable[[int], Blocks]
    """Its rows, so many at a time."""

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])


class ArrayTable(Table):
    def __init__(self, origin: str, arrays: Mapping[str, Array]) -> None:
        self._arrays = {tidy(name): array for name, array in arrays.items() if array.shape and array.width}
        columns, room = {name: [name] for name in self._arrays}, limits.COLUMNS - len(self._arrays)
        # A matrix that is too wide to be columns stays whole, as which it can be a signal.
        for name, array in sorted(self._arrays.items(), key=lambda named: named[1].width):
            if len(array.shape) == 2 and (room := room - array.width + 1) >= 0:
                columns[name] = [f"{name}_{index}" for index in range(array.width)]
        super().__init__(origin, (column for names in columns.values() for column in names))
        self.arrays = columns
        self._home = {column: (name, index) for name in columns for index, column in enumerate(columns[name])}
        self._rows: tuple[str, int] | None = None
        if scalars := [name for name in arrays if tidy(name) not in self._arrays]:
            self.notes.append(f"{origin}: left out for having no value a row: {listed(scalars)}.")

    def known_rows(self) -> int | None:
        lengths = Counter(array.shape[0] for array in self._arrays.values())
        return lengths.most_common(1)[0][0] if lengths else None

    def _read(self, names: Sequence[str]) -> Iterator[Chunk]:
        homes = {name: self._locate(name) for name in names}
        arrays = {array: self._arrays[array] for array, _ in homes.values()}
        rows = self._common_length(arrays)
        step = chunk_rows(sum(array.width for array in arrays.values()))
        with ExitStack() as stack:
            sources = {
                name: stack.enter_context(closing(array.blocks(step))) for name, array in arrays.items()
            }
            for start in range(0, rows, step):
                blocks = {name: next(source) for name, source in sources.items()}
                flat = {name: block.reshape(len(block), -1).T for name, block in blocks.items()}
                frame = pl.DataFrame(
                    [
                        to_series(name, blocks[array] if index is None else flat[array][index])
                        for name, (array, index) in homes.items()
                    ]
                )
                yield Chunk(self.origin, frame, np.arange(start, start + frame.height) + 1)

    def _locate(self, name: str) -> tuple[str, int | None]:
        """A column's array, and its place there. A whole array has none."""
        if name not in self._arrays:
            return self._home[name]
        return name, 0 if self._arrays[name].shape[1:] == (1,) else None

    def _common_length(self, arrays: Mapping[str, Array]) -> int:
        """The first array that is read sets it, so that one which is never read may differ."""
        first, rows = self._rows = self._rows or next(
            (name, array.shape[0]) for name, array in arrays.items()
        )
        for name, array in arrays.items():
            if array.shape[0] != rows:
                advice = "Transpose it." if rows in array.shape else "If it isn't data, use --drop."
                raise DataError(
                    f"{self.origin}: the array {quoted(name)} has {array.shape[0]:,} rows, "
                    f"but {quoted(first)} has {rows:,}. {advice}"
                )
        return rows


def to_series(name: str, cells: NDArray[Any]) -> pl.Series:
    match cells.dtype.kind:
        case "f" if cells.dtype.itemsize not in (4, 8):
            return pl.Series(name, cells.astype(np.float64))
        case "b" | "i" | "u" | "f" | "U":
            return pl.Series(name, np.ascontiguousarray(cells, cells.dtype.newbyteorder("=")))
        case "M" | "m":
            return pl.Series(name, cells.astype(f"{cells.dtype.kind}8[us]"))
        case "S":
            try:
                return pl.Series(name, np.strings.decode(cells, "utf-8"))
            except UnicodeError:
                return pl.Series(name, cells.tolist())
        case "O" | "T":
            return _from_objects(name, cells.tolist())
    raise DataError(f"{quoted(name)} holds values of type {cells.dtype}, not numbers, booleans or text.")


def _from_objects(name: str, cells: list[Any]) -> pl.Series:
    types = set(map(type, cells)) - {type(None)}
    if types == {bytes}:
        return pl.Series(name, cells, pl.Binary)
    if any(issubclass(kind, list | tuple | dict | set | bytes | np.ndarray | Image) for kind in types):
        return pl.Series(name, cells, pl.Object)
    return pl.Series(name, [None if cell is None else str(cell) for cell in cells], pl.String)


def in_memory(values: NDArray[Any]) -> Array:
    return Array(values.shape, partial(_slices, values))


def _slices(values: NDArray[Any], step: int) -> Blocks:
    for start in range(0, len(values), step):
        yield values[start : start + step]


def from_mapping(data: Mapping[Any, Any]) -> Table:
    arrays = {}
    for name, given in data.items():
        try:
            values = _as_array(given)
        except (ValueError, TypeError, RuntimeError) as error:
            raise DataError(f"{quoted(name)} can't be read as an array: {error}") from error
        if isinstance(given, np.ma.MaskedArray):
            values = np.where(np.ma.getmaskarray(given), np.array(None), values)
        if not values.shape and not np.isscalar(given):
            raise DataError(f"{quoted(name)} is a {type(given).__name__}, not an array with a row a sample.")
        arrays[str(name)] = in_memory(values)
    return ArrayTable("The data", arrays)


def _as_array(given: Any) -> NDArray[Any]:
    if not isinstance(given, list | tuple):
        return np.asarray(given)
    with suppress(ValueError):
        if (values := np.asarray(given)).dtype.kind not in "US":
            return values
        # NumPy turns every cell into text for the sake of one, and cuts bytes at their last zeros.
        return np.asarray(given, object)
    return np.fromiter(given, object)  # images of several sizes, or ragged rows


def from_npz(path: Path) -> Table:
    arrays = {}
    with _archive(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        unpacked = sum(member.file_size for member in members)
        limits.check(str(path), unpacked, limits.ARRAY_BYTES, "bytes, unpacked,")
        for member in members:
            with archive.open(member) as file:
                shape, _, dtype = _npy_header(file)
                if not dtype.hasobject and math.prod(shape) * dtype.itemsize > member.file_size:
                    raise ValueError("an array is cut short")
            name = member.filename.removesuffix(".npy")
            arrays[name] = Array(shape, partial(_npy_blocks, path, name))
    return ArrayTable(str(path), arrays)


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except DataError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError, TokenError) as error:
        raise DataError(f"{path} is damaged or isn't an .npz file.") from error


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return read(file)


def _npy_blocks(path: Path, name: str, step: int) -> Blocks:
    with _archive(path) as archive, archive.open(f"{name}.npy") as file:
        shape, by_columns, dtype = _npy_header(file)
        if dtype.hasobject:
            raise DataError(
                f"{path}: the array {quoted(name)} holds Python objects, and Demur never unpickles a file. "
                "Save it as numbers or strings, with `astype(float)` or `astype(str)`."
            )
        if by_columns:
            yield from _slices(np.frombuffer(file.read(), dtype).reshape(shape, order="F"), step)
            return
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        for start in range(0, shape[0], step):
            rows = min(step, shape[0] - start)
            yield np.frombuffer(file.read(rows * row_bytes), dtype).reshape(rows, *shape[1:])
