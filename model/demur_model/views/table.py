"""A view made of columns: numbers, booleans, categories and dates."""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from operator import itemgetter
from typing import Any, Literal, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field

from demur_model.errors import InstanceError
from demur_model.quoting import legible, listed
from demur_model.views.base import FAR, BaseView, Oddity, redrawn
from demur_model.views.column import FLOAT32_MAX, UNSEEN_CATEGORY, Column

TYPICAL_CELLS = 15
# A gap in a column that often has one says nothing about a row.
_USUAL_GAP_SHARE = 0.05
_NUMBER_TYPES = frozenset({float, int})


class TableView(BaseView):
    kind: Literal["table"] = "table"
    columns: tuple[Column, ...] = Field(min_length=1)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @property
    def row_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.columns)

    @cached_property
    def _sentinels(self) -> NDArray[np.float32]:
        return np.array([column.sentinel for column in self.columns], np.float32)

    @cached_property
    def _usual(self) -> NDArray[np.float32]:
        """[2, columns]. Any known category is usual."""
        ranges = [column.usual_range or (0 if column.codes else -np.inf, np.inf) for column in self.columns]
        bounds = np.array([column.bounds for column in self.columns])
        within = np.array(ranges).clip(bounds[:, :1], bounds[:, 1:])
        return np.asarray(within.clip(-FLOAT32_MAX, FLOAT32_MAX).T, np.float32)

    @cached_property
    def typical_rows(self) -> NDArray[np.float32]:
        """[TYPICAL_CELLS, columns]. Each column is in its own order, so a row is no sample."""
        return np.array([column.typical_cells(TYPICAL_CELLS) for column in self.columns], np.float32).T

    @property
    def json_values(self) -> int:
        return len(self.columns) + 1

    @property
    def column_kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def changes_to(self, new: Self) -> Iterator[str]:
        before, after = self.column_kinds, new.column_kinds
        if gone := [name for name in before if name not in after]:
            yield f"no longer takes the columns {listed(gone)}"
        if added := [name for name in after if name not in before]:
            yield f"also needs the columns {listed(added)}"
        if not gone and not added and self.column_names != new.column_names:
            yield "has its columns in another order, so an array of cells would be misread"

    def to_row(self, value: object) -> NDArray[np.float32] | None:
        if isinstance(value, float | np.floating) and math.isnan(value):  # a DataFrame's way to say None
            return None
        pairs = zip(self.columns, self._cells(value), strict=True)
        row = np.array([column.to_cell(cell) for column, cell in pairs], np.float32)
        return None if np.isnan(row).all() else row

    def from_row(self, row: NDArray[Any]) -> dict[str, Any]:
        return {column.name: column.from_cell(cell) for column, cell in zip(self.columns, row, strict=True)}

    def from_columns(self, cells: Sequence[Any]) -> Any:
        return cells

    def to_columns(self, value: Any) -> dict[str, Any]:
        return dict(zip(self.column_names, self._cells(value), strict=True))

    def row_packer(self) -> Callable[[Any], bytes | None]:
        """Finite numbers, nulls and the model's own spellings of categories need no call of `to_cell`."""
        columns, width, slowly = self.columns, len(self.columns), super().row_packer()
        by_name = itemgetter(*self.column_names, self.column_names[0])  # a tuple, even of one column
        worded = [
            (place, c.category_index, c.to_cell) for place, c in enumerate(columns) if c.kind != "number"
        ]
        pack, are_numbers = struct.Struct(f"={width}f").pack, _NUMBER_TYPES.issuperset

        def pack_row(value: Any) -> bytes | None:
            try:
                if type(value) is dict and len(value) == width:
                    *cells, _ = by_name(value)
                elif len(cells := self._cells(value) if type(value) is not list else value[:]) != width:
                    return slowly(value)
                for place, known, to_cell in worded:
                    if (cell := cells[place]) is not None:
                        cells[place] = known[cell] if type(cell) is str and cell in known else to_cell(cell)
                if are_numbers(map(type, cells)) and math.isfinite(sum(cells)):
                    return pack(*cells)
                filled = [cell for cell in cells if cell is not None]
                if filled and are_numbers(map(type, filled)) and math.isfinite(sum(filled)):
                    return pack(*[math.nan if cell is None else cell for cell in cells])
            except (KeyError, OverflowError, struct.error, InstanceError):
                pass
            return slowly(value)

        return pack_row

    def number_packer(self) -> Callable[..., bytes] | None:
        # With "=", struct refuses a number beyond float32 instead of making it infinite.
        return struct.Struct(f"={len(self.columns)}f").pack if self._all_numbers else None

    def gaps(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        """Which cells are missing, be it as NaN or as their column's sentinel."""
        return np.asarray(np.isnan(tensor) | (tensor == self._sentinels))

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        gaps = np.isnan(tensor)
        if (infinite := np.isinf(tensor).any(0)).any():
            raise InstanceError(f"column {self.column_names[infinite.argmax()]!r} is infinite")
        for index, column in enumerate(() if self._all_numbers else self.columns):
            codes = range(int(UNSEEN_CATEGORY) * (column.kind == "category"), len(column.codes))
            if codes and not (np.isin(tensor[:, index], codes) | gaps[:, index]).all():
                raise InstanceError(
                    f"column {column.name!r} must be NaN or a whole number from {codes[0]} to {codes[-1]}"
                )
        return np.asarray(~gaps.all(1))

    def with_noise(self, tensor: NDArray[Any], strength: float, random: Generator) -> NDArray[Any]:
        """Numbers move by training deviations; other cells are drawn anew. Missing cells stay missing."""
        spread = np.array([column.spread or 0 for column in self.columns])
        moved = tensor + strength * spread * random.standard_normal(tensor.shape)
        choices = np.array([len(column.codes) for column in self.columns])
        drawn = np.floor(choices * random.random(tensor.shape))
        noisy = np.where(choices > 0, np.where(redrawn(tensor, strength, random), drawn, tensor), moved)
        return np.where(self.gaps(tensor), tensor, noisy.clip(-FLOAT32_MAX, FLOAT32_MAX)).astype(np.float32)

    def oddities(self, row: bytes) -> list[Oddity]:
        cells, found = np.frombuffer(row, np.float32), []
        gaps = self.gaps(cells)
        for index in np.flatnonzero(gaps | (cells < self._usual[0]) | (cells > self._usual[1])).tolist():
            column, cell = self.columns[index], float(cells[index])
            name, shown = column.name, legible(column.name)
            if gaps[index]:
                if (column.gap_share or 0) < _USUAL_GAP_SHARE:
                    found.append(Oddity(self.name, name, f"{shown} is missing", column.usual_range))
            elif not np.float32(column.bounds[0]) <= cell <= np.float32(column.bounds[1]):
                found.append(self._impossible(column, cell))
            elif (usual := column.usual_range) is None:
                found.append(Oddity(self.name, name, f"{shown} has a value that training never saw", None, 1))
            else:
                low, high = usual
                distance = max(low - cell, cell - high) / (high - low or column.spread or 1e-30)
                side = f"{'far ' * (distance >= FAR)}{'above' if cell > high else 'below'}"
                text = f"{shown} is {_figure(cell)}, {side} its usual {_span(low, high)}"
                found.append(Oddity(self.name, name, text, usual, distance))
        return found

    def _impossible(self, column: Column, cell: float) -> Oddity:
        above, usual = cell > column.bounds[1], column.usual_range
        side, end = ("above", "highest") if above else ("below", "lowest")
        if (column.valid and column.valid[above] is not None) or usual is None:
            why = f"{side} its {end} valid value, {_figure(column.bounds[above])}"
        elif cell < 0 == column.bounds[0] and -cell < FAR * (usual[1] - usual[0]):
            why = "and was never negative in training"
        else:
            why = f"far {side} its usual {_span(*usual)}"
        return Oddity(
            self.name, column.name, f"{legible(column.name)} is {_figure(cell)}, {why}", usual, math.inf
        )

    def example(self) -> list[Any]:
        return [column.example() for column in self.columns]

    def json_schema(self) -> dict[str, Any]:
        cells = [column.json_schema() for column in self.columns]
        items = {"items": cells[0]} if self._all_numbers else {"prefixItems": cells}
        in_order = {"type": "array", "minItems": len(cells), "maxItems": len(cells), **items}
        by_name = {
            "type": "object",
            "properties": dict(zip(self.column_names, cells, strict=True)),
            "required": list(self.column_names),
            "additionalProperties": False,
        }
        return {"anyOf": [in_order, by_name]}

    def _cells(self, value: object) -> list[Any]:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, list | tuple):
            if len(value) != len(self.columns):
                raise InstanceError(f"has {len(value)} cells, but the model has {len(self.columns)} columns")
            return list(value)
        if not isinstance(value, Mapping):
            raise InstanceError("must be an array of cells, an object with every column's name, or null")
        if len(value) == len(self.columns):
            with suppress(KeyError):
                return [value[name] for name in self.column_names]
        absent = [name for name in self.column_names if name not in value]
        if unknown := value.keys() - self.column_names:
            name = min(map(str, unknown))[:80]
            hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, absent[:100], 1))
            raise InstanceError(f"unknown column {name!r}{hint}")
        raise InstanceError(f"column {absent[0]!r} is absent; send null for a missing cell")


def tables_of(views: Iterable[BaseView]) -> list[TableView]:
    """For work on cells, which no other kind of view has."""
    return [view for view in views if isinstance(view, TableView)]


def _span(low: float, high: float) -> str:
    return _figure(low) + f" to {_figure(high)}" * (low != high)


def _figure(number: float) -> str:
    """Six digits, with no exponent on a number of everyday size."""
    return f"{number:.0f}" if 1e5 <= abs(number) < 1e12 else f"{number:.6g}"
