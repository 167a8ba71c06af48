"""Reading signals, from a column for each reading or from columns of lists."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.errors import DataError, InstanceError
from demur_model.views import SignalView, View
from demur_model.views.signal import MOST_CHANNELS, MOST_READINGS, SHORTEST, size_in_words
from demur_model.views.signal_values import channels_of
from demur_training.data import limits
from demur_training.data.column_names import quoted
from demur_training.data.columns.known import ReadView
from demur_training.data.columns.numbers import NumberReader, fault_error
from demur_training.data.labels import Labelled
from demur_training.data.signals.columns import as_held_by, next_columns
from demur_training.data.table import Chunk, Table

_ROWS_THAT_SET_THE_SIZE = 25


def read_new(signals: Mapping[str, list[list[str]]], table: Table, labelled: Labelled) -> list[ReadView]:
    """The signals that were chosen for training. Their size is that of most of the first rows."""
    views = []
    for name, channels in signals.items():
        columns = tuple(column for channel in channels for column in channel)
        size = (len(channels), len(channels[0]))
        if size[1] == 1:
            size = _commonest_size(name, columns, labelled.chunks(table, columns))
        _check_size(f"{table.origin}: the signal {quoted(name)} has {size_in_words(*size)} a row", *size)
        unheld = (names for names in map(next_columns, channels) if not any(map(table.has, names)))
        after = tuple(name for names in unheld for name in names)
        views.append(
            SignalView(name=name, columns=columns, channels=size[0], length=size[1], next_columns=after)
        )
    return _read_all(SignalColumns(views, table, "the first rows have"), table, labelled)


def read_known(views: Sequence[View], table: Table, labelled: Labelled) -> list[ReadView]:
    return _read_all(SignalColumns(as_held_by(table, views), table), table, labelled)


class SignalColumns:
    """Reads the signals among some views, a chunk at a time."""

    def __init__(self, views: Sequence[View], table: Table, expected_by: str = "the model takes") -> None:
        self.views = [view for view in views if isinstance(view, SignalView)]
        self._numbers, self._expected_by = NumberReader(semicolons=table.semicolons), expected_by

    def encode(self, chunk: Chunk) -> list[ReadView]:
        return [_with_presence(view, self.tensor(view, chunk)) for view in self.views]

    def tensor(self, view: SignalView, chunk: Chunk) -> NDArray[np.float32]:
        if view.has_column_per_reading:
            values, faults = self._numbers.read(chunk, view.columns)
            if faults.any():
                row, index = np.argwhere(faults)[0]
                raise fault_error(chunk, int(row), view.columns[index], faults[row, index])
            return np.asarray(values.reshape(len(chunk), *view.row_shape))
        tensor = np.full((len(chunk), *view.row_shape), np.nan, np.float32)
        for index, cells in enumerate(_rows(chunk, view.columns)):
            try:
                row = view.to_row(view.from_columns(cells))
            except InstanceError as error:
                cause = str(error).replace("the model takes", self._expected_by)
                raise chunk.fault(index, view.columns[0], f"{cause}.") from None
            if row is not None:
                tensor[index] = row
        return tensor


def _read_all(columns: SignalColumns, table: Table, labelled: Labelled) -> list[ReadView]:
    rows = len(labelled.rows)
    readings = rows * sum(view.channels * view.length for view in columns.views)
    limits.check(table.origin, readings, limits.CELLS, "readings")
    tensors, start = [np.empty((rows, *view.row_shape), np.float32) for view in columns.views], 0
    names = [name for view in columns.views for name in view.columns]
    for chunk in labelled.chunks(table, names) if names else ():
        for view, tensor in zip(columns.views, tensors, strict=True):
            tensor[start : start + len(chunk)] = columns.tensor(view, chunk)
        start += len(chunk)
    return list(map(_with_presence, columns.views, tensors))


def _with_presence(view: SignalView, tensor: NDArray[np.float32]) -> ReadView:
    return ReadView(view, tensor, view.check_tensor(tensor))


def _rows(chunk: Chunk, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    lists = (chunk[name] for name in columns)
    return zip(
        *(c.to_numpy() if c.dtype == pl.Array and not c.has_nulls() else c for c in lists), strict=True
    )


def _commonest_size(view: str, columns: Sequence[str], chunks: Iterable[Chunk]) -> tuple[int, int]:
    sizes: Counter[tuple[int, int]] = Counter()
    for chunk in chunks:
        for index, cells in enumerate(_rows(chunk, columns)):
            try:
                lines = channels_of(cells[0] if len(cells) == 1 else cells)
            except InstanceError as error:
                advice = f" A signal takes columns of lists, or at least {SHORTEST} of numbers." * (not sizes)
                raise chunk.fault(index, columns[0], f"{error}.{advice}") from None
            if known := [line for line in lines if line is not None and not np.isnan(line).all()]:
                sizes[len(lines), len(known[0])] += 1
            if sizes.total() == _ROWS_THAT_SET_THE_SIZE:
                return sizes.most_common(1)[0][0]
    if not sizes:
        raise DataError(f"The signal {quoted(view)} is empty in every row.")
    return sizes.most_common(1)[0][0]


def _check_size(subject: str, channels: int, length: int) -> None:
    transpose = " An array must be [rows, channels, readings]: transpose it." * (channels > length)
    if length < SHORTEST:
        raise DataError(f"{subject}, and needs at least {SHORTEST}.{transpose or ' Use --view for so few.'}")
    if channels > MOST_CHANNELS:
        raise DataError(f"{subject}, and the limit is {MOST_CHANNELS} channels.{transpose}")
    if channels * length > MOST_READINGS:
        raise DataError(f"{subject}, and the limit is {MOST_READINGS:,} in all. Cut it into windows.")
