"""From instances or flat rows, as a request holds them, to the graph's inputs."""

import struct
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import InstanceError
from demur_model.names import VIEWS_PRESENT
from demur_model.views import View
from demur_model.views.words import in_other_case, tidy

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
        self._views = {
            view.name: (index, view.row_packer(), view.number_packer()) for index, view in enumerate(views)
        }
        self.has_only_numbers = all(pack_numbers for *_, pack_numbers in self._views.values())
        self._columns = [(view.name, view.column_names, view.from_columns) for view in views]
        self._refused = {name: cause for view in views for name, cause in view.refused_columns.items()}
        self._stand_ins = [view.stand_in_cells for view in views]

    def pack(
        self, instances: Sequence[Any], *, first: int = 0, plain_numbers: bool = False, noun: str = "instance"
    ) -> list[Row]:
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
                        f"{noun} {number}: unknown view {str(name)[:80]!r}; "
                        f"the views are {', '.join(self._views)}"
                    )
                index, pack_row, pack_numbers = self._views[name]
                if plain_numbers and pack_numbers and type(value) is tuple:
                    try:
                        row[index], present[index] = pack_numbers(*value), True
                        continue
                    except (struct.error, OverflowError):
                        pass
                try:
                    cells = None if value is None else pack_row(value)
                except InstanceError as error:
                    raise InstanceError(f"{noun} {number}, view {name!r}: {error}") from None
                if cells is not None:
                    row[index], present[index] = cells, True
            row[-1] = bytes(present)
            rows.append(row)
        return rows

    def pack_rows(self, flat_rows: Sequence[Any], *, first: int = 0) -> list[Row]:
        """As `pack`, for objects with the training file's columns."""
        instances = [self.instance_of(row, number) for number, row in enumerate(flat_rows, first)]
        return self.pack(instances, first=first, noun="row")

    def instance_of(self, flat_row: Any, number: int = 0) -> dict[str, Any]:
        """As in a file, other columns are ignored, and so are the case of a name and spaces around it."""
        if type(flat_row) is not dict and not isinstance(flat_row, Mapping):
            raise InstanceError(f"row {number}: must be an object with cells by column name")
        for name, cause in self._refused.items():
            if name in flat_row:
                raise InstanceError(f"row {number}: column {name!r} {cause}")
        try:
            return {view: join([flat_row[name] for name in names]) for view, names, join in self._columns}
        except KeyError:
            tidied = {tidy(name): cell for name, cell in flat_row.items()}
        needed = dict.fromkeys(name for _, names, _ in self._columns for name in names)
        tidied |= {name: tidied[given] for name, given in in_other_case(needed, tidied).items()}
        try:
            tidied = {name: cell for find in self._stand_ins for name, cell in find(tidied).items()} | tidied
        except InstanceError as error:
            raise InstanceError(f"row {number}: {error}") from None
        if absent := [name for name in needed if name not in tidied]:
            others = [name[:80] for name in tidied if name not in needed][:100]
            hint = "".join(f" (is it {near!r}?)" for near in get_close_matches(absent[0], others, 1))
            raise InstanceError(
                f"row {number}: column {absent[0]!r} is absent{hint}; send null for a missing cell"
            )
        return self.instance_of(tidied, number)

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
