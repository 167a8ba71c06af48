"""A view made of columns: numbers, booleans and categories."""

import math
import struct
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from demur_model.errors import InstanceError
from demur_model.views.base import BaseView

FLOAT32_MAX = float(np.finfo(np.float32).max)
# Anything smaller rounds to a finite float32, as the usual spelling of the largest, 3.4028235e38, must.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
UNSEEN_CATEGORY = -1.0

_NUMBER_TYPES = frozenset({float, int, type(None)})


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "boolean", "category"] = "number"
    categories: tuple[str, ...] = ()
    mean: float | None = None
    """A number's mean over the training rows."""
    spread: float | None = None
    """A number's standard deviation over the training rows."""

    @cached_property
    def category_index(self) -> dict[str, int]:
        return {category: index for index, category in enumerate(self.categories)}

    def to_cell(self, value: object) -> float:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return math.nan
        if self.kind == "category":
            if not isinstance(value, str):
                raise InstanceError(f"column {self.name!r} must be a string or null")
            return self.category_index.get(unicodedata.normalize("NFC", value.strip()), UNSEEN_CATEGORY)
        if self.kind == "boolean":
            if not isinstance(value, int | float) or value not in (0, 1):
                raise InstanceError(f"column {self.name!r} must be true, false or null")
            return float(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InstanceError(f"column {self.name!r} must be a number or null")
        if abs(value) >= FLOAT32_OVERFLOW:
            raise InstanceError(f"column {self.name!r} is beyond the range of float32")
        return float(value)

    def example(self) -> str | bool | float | None:
        if self.kind == "category":
            return self.categories[0] if self.categories else None
        return False if self.kind == "boolean" else float(f"{self.mean or 0:.4g}")

    def json_schema(self) -> dict[str, Any]:
        if self.kind == "category":
            return {"type": ["string", "null"], "examples": list(self.categories[:10])}
        return {"type": [self.kind, "null"]}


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

    @property
    def json_values(self) -> int:
        return len(self.columns) + 1

    def to_row(self, value: object) -> NDArray[np.float32] | None:
        if isinstance(value, float | np.floating) and math.isnan(value):  # a DataFrame's way to say None
            return None
        cells = self._cells(value)
        row = self._number_row(cells)
        if row is None:
            pairs = zip(self.columns, cells, strict=True)
            row = np.array([column.to_cell(cell) for column, cell in pairs], np.float32)
        return None if np.isnan(row).all() else row

    def number_packer(self) -> Callable[..., bytes] | None:
        # With "=", struct refuses a number beyond float32 instead of making it infinite.
        return struct.Struct(f"={len(self.columns)}f").pack if self._all_numbers else None

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        gaps = np.isnan(tensor)
        if (infinite := np.isinf(tensor).any(0)).any():
            raise InstanceError(f"column {self.column_names[infinite.argmax()]!r} is infinite")
        for index, column in enumerate(() if self._all_numbers else self.columns):
            if column.kind == "number":
                continue
            codes = range(2) if column.kind == "boolean" else range(-1, len(column.categories))
            if not (np.isin(tensor[:, index], codes) | gaps[:, index]).all():
                raise InstanceError(
                    f"column {column.name!r} must be NaN or a whole number from {codes[0]} to {codes[-1]}"
                )
        return np.asarray(~gaps.all(1))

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

    def _number_row(self, cells: list[Any]) -> NDArray[np.float32] | None:
        """The row in one step, or None if the cells need a look one by one."""
        if self._all_numbers and _NUMBER_TYPES.issuperset(map(type, cells)):
            with suppress(OverflowError):
                row = np.array(cells, np.float64)
                if not (np.abs(row) >= FLOAT32_OVERFLOW).any():
                    return row.astype(np.float32)
        return None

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
