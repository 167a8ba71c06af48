"""A view made of columns: numbers, booleans and categories."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

from demur_model.errors import InstanceError
from demur_model.views.base import BaseView

FLOAT32_MAX = float(np.finfo(np.float32).max)
UNSEEN_CATEGORY = -1.0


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
            return self.category_index.get(value.strip(), UNSEEN_CATEGORY)
        if self.kind == "boolean":
            if not isinstance(value, int | float) or value not in (0, 1):
                raise InstanceError(f"column {self.name!r} must be true, false or null")
            return float(value)
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InstanceError(f"column {self.name!r} must be a number or null")
        if abs(value) > FLOAT32_MAX:
            raise InstanceError(f"column {self.name!r} is beyond the range of float32")
        return float(value)

    def example(self) -> str | bool | float | None:
        if self.kind == "category":
            return self.categories[0] if self.categories else None
        return False if self.kind == "boolean" else float(f"{self.mean or 0:.4g}")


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

    def to_row(self, value: object) -> NDArray[np.float32] | None:
        cells = [column.to_cell(cell) for column, cell in zip(self.columns, self._cells(value), strict=True)]
        row = np.array(cells, np.float32)
        return None if np.isnan(row).all() else row

    def example(self) -> list[Any]:
        return [column.example() for column in self.columns]

    def _cells(self, value: object) -> list[Any]:
        if isinstance(value, np.ndarray):
            value = value.tolist()
        if isinstance(value, Mapping):
            if unknown := value.keys() - self.column_names:
                raise InstanceError(f"unknown column {min(map(str, unknown))[:80]!r}")
            if absent := [name for name in self.column_names if name not in value]:
                raise InstanceError(f"column {absent[0]!r} is absent; send null for a missing cell")
            return [value[name] for name in self.column_names]
        if not isinstance(value, list | tuple):
            raise InstanceError("must be an array of cells, an object with every column's name, or null")
        if len(value) != len(self.columns):
            raise InstanceError(f"has {len(value)} cells, but the model has {len(self.columns)} columns")
        return list(value)
