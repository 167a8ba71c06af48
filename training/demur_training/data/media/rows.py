"""Image and text columns as rows that are decoded only when they are asked for."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from demur_model.errors import DataError, InstanceError
from demur_model.views import ImageView, TextView
from demur_model.views.image import is_all_nan, open_picture
from demur_training.data.dataset import Indices

LARGEST_FILE = 512 * 2**20

Media = TypeVar("Media", ImageView, TextView)


class MediaCells(Protocol):
    """A column's raw values."""

    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> Any: ...


class MediaRows(ABC, Generic[Media]):
    """Each row goes through the view's `to_row`, as a request's value does."""

    def __init__(self, view: Media, count: int, row_numbers: Indices | None) -> None:
        self.view: Media = view
        self._cells_at: Indices = np.arange(count)
        self._row_numbers = self._cells_at + 1 if row_numbers is None else row_numbers
        self.present: NDArray[np.bool_] = np.fromiter(map(self._has, range(count)), np.bool_, count)

    def __getitem__(self, rows: Indices, /) -> NDArray[Any]:
        tensor = self.view.blank(len(rows))
        for place in np.flatnonzero(self.present[rows]):
            cell = int(self._cells_at[rows[place]])
            with self._blaming(cell):
                tensor[place] = self.view.to_row(self._value(cell))
        return tensor

    def take(self, rows: Indices) -> Self:
        taken = copy.copy(self)
        taken._cells_at, taken.present = self._cells_at[rows], self.present[rows]
        return taken

    def with_view(self, view: Media) -> Self:
        """The same cells at another size, or through another tokenizer."""
        changed = copy.copy(self)
        changed.view = view
        return changed

    @abstractmethod
    def _has(self, cell: int) -> bool: ...

    @abstractmethod
    def _value(self, cell: int) -> object: ...

    @abstractmethod
    def _place(self, cell: int) -> str: ...

    @contextmanager
    def _blaming(self, cell: int) -> Iterator[None]:
        try:
            yield
        except InstanceError as error:
            raise DataError(f"Row {self._row_numbers[cell]}, {self._place(cell)}: {error}.") from None


class ImageRows(MediaRows[ImageView]):
    def __init__(
        self, view: ImageView, cells: MediaCells, folder: Path, row_numbers: Indices | None = None
    ) -> None:
        self._cells, self._folder = cells, folder
        super().__init__(view, len(cells), row_numbers)

    def headers(self) -> Iterator[Image.Image]:
        """Every picture, not yet decoded."""
        for cell in self._cells_at[self.present].tolist():
            with self._blaming(cell):
                picture = open_picture(self._value(cell))
            assert picture is not None
            yield picture

    def original(self, row: int) -> object:
        """The picture as the table has it: a file's content, or pixels. None if there is none."""
        if not self.present[row]:
            return None
        with self._blaming(cell := int(self._cells_at[row])):
            open_picture(value := self._value(cell))
        return value

    def _cell(self, cell: int) -> object:
        value = self._cells[cell]
        return str(value).strip() if isinstance(value, str | Path) else value

    def _has(self, cell: int) -> bool:
        value = self._cell(cell)
        return bool(value) if isinstance(value, str | bytes | None) else not is_all_nan(value)

    def _value(self, cell: int) -> object:
        value = self._cell(cell)
        if isinstance(value, str):
            return self._read(value)
        if not isinstance(value, bytes | np.ndarray | Image.Image | Mapping):
            raise InstanceError("must be a path, an encoded image or an array of pixels")
        return value

    def _read(self, name: str) -> bytes:
        if "://" in name:
            raise InstanceError("URLs are never opened; download the image and give its path")
        path = self._folder / name
        try:
            if not path.exists():  # a table made on Windows
                path = self._folder / PureWindowsPath(name).as_posix()
            if not path.is_file():
                raise InstanceError(f"there is no such file; paths start from {self._folder.resolve()}")
            if path.stat().st_size > LARGEST_FILE:
                raise InstanceError(f"the file is larger than {LARGEST_FILE >> 20} MiB")
            return path.read_bytes()
        except OSError as error:
            raise InstanceError(f"the file can't be read: {error.strerror}") from error

    def _place(self, cell: int) -> str:
        value = self._cell(cell)
        return f"column {self.view.column!r}" + (f", file {value[:200]!r}" if isinstance(value, str) else "")


class TextRows(MediaRows[TextView]):
    def __init__(
        self, view: TextView, columns: Sequence[MediaCells], row_numbers: Indices | None = None
    ) -> None:
        self._columns = columns
        super().__init__(view, len(columns[0]), row_numbers)

    def texts(self) -> list[list[str]]:
        """The one or two texts of each row that has any."""
        return [texts for cell in self._cells_at.tolist() if (texts := self.view.texts(self._value(cell)))]

    def _has(self, cell: int) -> bool:
        with self._blaming(cell):
            return self.view.texts(self._value(cell)) is not None

    def _value(self, cell: int) -> object:
        texts = [column[cell] for column in self._columns]
        return texts[0] if len(texts) == 1 else texts

    def _place(self, cell: int) -> str:
        return f"column {' or '.join(map(repr, self.view.columns))}"
