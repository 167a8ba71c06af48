"""Labelled rows, in the form that the model takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.instances import Tensors
from demur_model.names import VIEWS_PRESENT
from demur_model.views import Column, View
from demur_training.data.column_names import quoted
from demur_training.data.labels import Labelled
from demur_training.data.table import Table

Indices = NDArray[np.intp]


class Rows(Protocol):
    """One view's tensor. An array is one; so is anything that makes its rows when asked."""

    def __getitem__(self, rows: Indices, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class _TakenRows:
    source: Rows
    chosen: Indices

    def __getitem__(self, rows: Indices, /) -> NDArray[Any]:
        return self.source[self.chosen[rows]]


@dataclass(frozen=True)
class DateColumn:
    """A date that no view holds yet, with all of its parts."""

    view: str
    column: Column
    codes: NDArray[np.float32]
    days: NDArray[np.float64]
    """Since the year 1, by the clock as it is written. Both arrays have NaN for a gap."""


@dataclass(frozen=True)
class RowOrder:
    """What the order of a whole file shows."""

    run_length: float
    """How many neighbours tell as much as one independent row."""
    by_label: bool
    """Whether the file is sorted by its label."""
    by_column: bool


@dataclass(frozen=True)
class Dataset:
    views: tuple[View, ...]
    inputs: Mapping[str, Rows]
    present: NDArray[np.bool_]
    """[N, V]: whether each row has each view."""
    classes: tuple[str, ...]
    labels: NDArray[np.int64]
    """[N]: indices into `classes`. Rows read for a model may have classes after the model's own."""
    groups: NDArray[np.int64] | None = None
    """[N]: rows with one value stay on one side of every split."""
    times: NDArray[np.int64] | None = None
    """[N]: ranks in time, equal for equal times."""
    first_copy: Indices | None = None
    """[N]: equal for the copies of a row, exact or near. `with_dependence` finds this and the next."""
    order: RowOrder | None = None
    outside_sample: NDArray[np.bool_] | None = None
    """[N]: not in an export's random sample, so perhaps labelled for being hard or wrong. Such a row may be
    fitted, and no figure may rest on it."""
    dates: tuple[DateColumn, ...] = ()
    """They join their views once held-out rows show that they help. `take` leaves them behind."""
    origin: tuple[Table, Labelled] | None = None
    """Where the rows were read. `take` leaves it behind."""
    label_column: str = "label"
    group_column: str | None = None
    time_column: str | None = None
    unlabelled: int = 0
    """Rows of the file that were left out for lack of a label."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Indices) -> Self:
        """These rows as a data set of their own. The tensors are shared, not copied."""
        return replace(
            self,
            inputs={name: _TakenRows(source, rows) for name, source in self.inputs.items()},
            present=self.present[rows],
            labels=self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
            first_copy=None if self.first_copy is None else self.first_copy[rows],
            outside_sample=None if self.outside_sample is None else self.outside_sample[rows],
            dates=(),
            origin=None,
        )

    def fault(self, row: int, column: str, cause: str) -> DataError:
        """Names the cell as its file has it."""
        assert self.origin is not None
        table, labelled = self.origin
        return DataError(f"{table.origin}, row {labelled.rows[row]}, column {quoted(column)}: {cause}")

    def tensors(self, rows: Indices) -> Tensors:
        """The graph's inputs for these rows."""
        views = {view.name: self.inputs[view.name][rows] for view in self.views}
        return {**views, VIEWS_PRESENT: self.present[rows]}

    def batches(self, size: int = 256) -> Iterator[Tensors]:
        for start in range(0, len(self), size):
            yield self.tensors(np.arange(start, min(start + size, len(self))))
