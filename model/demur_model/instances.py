"""From instances, as a request holds them, to the graph's inputs."""

import struct
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import InstanceError
from demur_model.names import VIEWS_PRESENT
from demur_model.views import View

Tensors: TypeAlias = dict[str, NDArray[Any]]
"""Graph inputs or outputs by name, each with the batch as its first dimension."""

Row: TypeAlias = Sequence[bytes]
"""One instance: the bytes of its row in each graph input, `views_present` last."""


class Packer:
    """Checks instances and turns them into rows. Rows from any requests then stack with one copy."""

    def __init__(self, views: Sequence[View]) -> None:
        self.inputs: list[tuple[str, tuple[int, ...], np.dtype[Any]]] = [
            *((view.name, view.row_shape, view.row_dtype) for view in views),
            (VIEWS_PRESENT, (len(views),), np.dtype(np.bool_)),
        ]
        """The name, row shape and element type of each graph input."""
        self.blank: Row = [*(view.blank(1).tobytes() for view in views), bytes(len(views))]
        self._views = {view.name: (index, view, view.number_packer()) for index, view in enumerate(views)}

    def pack(self, instances: Sequence[Any], *, first: int = 0, plain_numbers: bool = False) -> list[Row]:
        """One row an instance. Errors count the instances from `first`.

        `plain_numbers` promises that no tuple holds a boolean, NaN or infinity, which spares a look at each.
        """
        rows: list[Row] = []
        for number, instance in enumerate(instances, first):
            if type(instance) is not dict and not isinstance(instance, Mapping):
                raise InstanceError(f"instance {number}: must be an object with views by name")
            row, present = list(self.blank), bytearray(len(self._views))
            for name, value in instance.items():
                if name not in self._views:
                    if name == "_id":
                        continue
                    raise InstanceError(
                        f"instance {number}: unknown view {str(name)[:80]!r}; "
                        f"the views are {', '.join(self._views)}"
                    )
                index, view, pack_numbers = self._views[name]
                if plain_numbers and pack_numbers and type(value) is tuple:
                    try:
                        row[index], present[index] = pack_numbers(*value), True
                        continue
                    except (struct.error, OverflowError):
                        pass
                try:
                    cells = None if value is None else view.to_row(value)
                except InstanceError as error:
                    raise InstanceError(f"instance {number}, view {name!r}: {error}") from None
                if cells is not None:
                    row[index], present[index] = cells.astype(view.row_dtype, copy=False).tobytes(), True
            row[-1] = bytes(present)
            rows.append(row)
        return rows

    def stack(self, rows: Sequence[Row]) -> Tensors:
        count, join = len(rows), bytearray().join
        columns = zip(*rows, strict=True) if rows else [()] * len(self.inputs)
        return {
            name: np.ndarray((count, *shape), dtype, join(column))
            for (name, shape, dtype), column in zip(self.inputs, columns, strict=True)
        }


def to_tensors(views: Sequence[View], instances: Sequence[Mapping[str, Any]]) -> Tensors:
    packer = Packer(views)
    return packer.stack(packer.pack(instances))


def example_instance(views: Sequence[View]) -> dict[str, Any]:
    return {view.name: view.example() for view in views}
