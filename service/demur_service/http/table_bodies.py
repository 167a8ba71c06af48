"""Short cuts from short bodies to the inputs of a model whose views are all tables, many bodies at a time.

They read only `{"instances": [...]}`. Whatever is in doubt, and every error, is left to the general reader.
"""

import math
import struct
from collections.abc import Sequence
from contextlib import suppress
from contextvars import copy_context
from itertools import accumulate, chain, pairwise
from typing import Any, Protocol, TypeAlias

import numpy as np
from msgspec import defstruct
from msgspec.json import Decoder
from msgspec.structs import astuple

from demur_model.errors import InstanceError
from demur_model.row_runner import Block
from demur_model.views import Column, TableView, View, tables_of

try:
    import simdjson
except ImportError:  # it has no wheels for the newest Python
    simdjson = None  # type: ignore[assignment]

# Other kinds of id go back as they were written, since a round trip could change their numbers.
PLAIN_IDS = frozenset({type(None), str, int, bool})

_FEWEST_ARRAY_CELLS = 128
_MOST_NAMED_CELLS = 512  # each name that is out of order is searched for among all
# What simdjson raises for bad JSON, a value of another type or an absent key.
_NOT_ARRAYS = (ValueError, TypeError, AttributeError, LookupError, RuntimeError)

Read: TypeAlias = tuple[list[int], list[Any], Block]
"""Each body's number of rows, which is 0 if it is left; then the rows' ids, and the rows."""


class TableReader(Protocol):
    def read(self, bodies: Sequence[bytes], most: int) -> Read | None:
        """A body with more than `most` rows is left, and None leaves them all."""


def readers_for(views: Sequence[View]) -> list[TableReader]:
    """Those that suit, the quickest first."""
    tables, readers = tables_of(views), list[TableReader]()
    if len(tables) == len(views):
        kinds = [column.kind for view in tables for column in view.columns]
        if simdjson and set(kinds) == {"number"} and len(kinds) >= _FEWEST_ARRAY_CELLS:
            readers.append(ArrayReader(tables))
        with suppress(ValueError):  # msgspec has no fields whose names JSON must escape
            readers.append(CellReader(tables))
    return readers


class CellReader:
    """Decodes to types that are made for the model, so that the parser checks each name, length and cell."""

    def __init__(self, views: Sequence[TableView]) -> None:
        self._tables = [_ViewLayout(view) for view in views]
        fields = {"_id": str | int | None, **{each.view.name: each.type for each in self._tables}}
        request = _struct({"instances": list[_struct(fields, None)]})  # type: ignore[misc]
        self._decode = Decoder(request).decode

    def read(self, bodies: Sequence[bytes], most: int) -> Read | None:
        counts, instances = [], []
        for body in bodies:
            try:
                own = self._decode(body).field_0
            except ValueError:
                own = ()
            counts.append(count := len(own) if len(own) <= most else 0)
            if count:
                instances += own
        if not instances:
            return None
        ids, *views = zip(*map(astuple, instances), strict=True)
        present, block = bytearray(b"\1" * (len(ids) * len(views))), []
        try:
            for index, table in enumerate(self._tables):
                cells, missing = table.pack(views[index])
                block.append(cells)
                for row in missing:
                    present[row * len(views) + index] = False
        except (OverflowError, InstanceError):
            return None
        return counts, list(ids), [*block, bytes(present)]


class _ViewLayout:
    def __init__(self, view: TableView) -> None:
        self.view, self._gaps = view, (None,) * len(view.columns)
        self._worded = [(at, _Codes(each)) for at, each in enumerate(view.columns) if each.kind != "number"]
        types = {
            c.name: float | None if c.kind == "number" else str | int | bool | None for c in view.columns
        }
        self.type: Any = tuple[*types.values()] | None  # type: ignore[misc]
        if len(types) <= _MOST_NAMED_CELLS:
            self.type |= _struct(types)

    def pack(self, values: Sequence[Any]) -> tuple[bytes, list[int]]:
        """The rows' bytes, and which rows lack the view."""
        rows = [each if type(each) is tuple else astuple(each) if each else self._gaps for each in values]
        cells, width = list(chain.from_iterable(rows)), len(self._gaps)
        for place, codes in self._worded:
            cells[place::width] = map(codes.__getitem__, cells[place::width])
        try:  # with "=", struct refuses a number beyond float32 instead of making it infinite
            return struct.pack(f"={len(cells)}f", *cells), []
        except struct.error:
            missing = [
                row for row in range(len(rows)) if cells[row * width : (row + 1) * width].count(None) == width
            ]
        for row in missing:
            cells[row * width : (row + 1) * width] = self.view.blank(1)[0].tolist()
        return struct.pack(f"={len(cells)}f", *[math.nan if c is None else c for c in cells]), missing


class _Codes(dict[object, float | None]):
    """The usual spellings of a column's cells need no call of `to_cell`."""

    def __init__(self, column: Column) -> None:
        usual: Any = {True: 1, False: 0} if column.kind == "boolean" else column.category_index
        super().__init__(usual)
        self[None], self._column = None, column

    def __missing__(self, value: object) -> float | None:
        return None if math.isnan(cell := self._column.to_cell(value)) else cell


def _struct(types: dict[str, Any], *default: None) -> Any:
    fields: Any = [(f"field_{index}", kind, *default) for index, kind in enumerate(types.values())]
    names = {field[0]: name for field, name in zip(fields, types, strict=True)}
    return defstruct("Object", fields, rename=names, forbid_unknown_fields=True, gc=False)


class ArrayReader:
    """For views that are all whole arrays of numbers, which simdjson copies without making Python floats."""

    def __init__(self, views: Sequence[TableView]) -> None:
        self._names, widths = [view.name for view in views], [len(view.columns) for view in views]
        self._sizes, self._width = [8 * width for width in widths], sum(widths)
        self._places = [(slice(None), slice(*ends)) for ends in pairwise(accumulate(widths, initial=0))]
        self._parser: Any = simdjson.Parser()
        with np.errstate(over="raise"):  # entering this each time would cost more than the cast
            self._raising_on_overflow = copy_context().run

    def read(self, bodies: Sequence[bytes], most: int) -> Read | None:
        counts, ids, arrays = [], [], []
        for body in bodies:
            try:
                own_ids, own_arrays = self._read(body, most)
            except _NOT_ARRAYS:
                own_ids, own_arrays = [], []
            counts.append(len(own_ids))
            ids += own_ids
            arrays += own_arrays
        if not ids:
            return None
        doubles = np.ndarray((len(ids), self._width), np.float64, b"".join(arrays))
        try:
            cells = self._raising_on_overflow(doubles.astype, np.float32)
        except FloatingPointError:
            return None
        return counts, ids, [*[cells[place].tobytes() for place in self._places], b"\1" * len(arrays)]

    def _read(self, body: bytes, most: int) -> tuple[list[Any], list[Any]]:
        # `as_buffer` would flatten an array within an array, so each bracket must be accounted for.
        brackets = len(body) - len(body.replace(b"[", b"")) - 1  # several times quicker than `count`
        if not 0 < brackets <= most * len(self._names) or not body.startswith(b"{"):
            raise ValueError
        request, ids, arrays = self._parser.parse(body), [], []
        for instance in request["instances"]:
            ids.append(given := instance["_id"] if len(instance) != len(self._names) else None)
            own = [instance[name].as_buffer(of_type="d") for name in self._names]
            if len(instance) > len(own) + 1 or type(given) not in PLAIN_IDS:
                raise ValueError
            if [array.size for array in own] != self._sizes:
                raise ValueError
            arrays += own
        if len(request) != 1 or brackets != len(arrays):
            raise ValueError
        return ids, arrays
