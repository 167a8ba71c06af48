"""Labelled rows, in the form that the model takes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.names import VIEWS_PRESENT
from demur_model.views import Column, View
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
    originals: Indices | None = None
    """[N]: equal for the copies of a row. None until `copies.originals` has been asked."""
    picked: NDArray[np.bool_] | None = None
    """[N]: labelled for being hard or wrong. Such a row may be fitted, and no figure may rest on it."""
    dates: tuple[DateColumn, ...] = ()
    """They join their views once held-out rows show that they help. `take` leaves them behind."""
    origin: tuple[Table, Labelled] | None = None
    """Where the rows were read. `take` leaves it behind."""
    label_column: str = "label"
    group_column: str | None = None
    time_column: str | None = None
    unlabelled: int = 0
    """Rows of the file that were left out for lack of a label."""
    outside_sample: int = 0
    """Labelled rows of an export that were left out for not being in its random sample."""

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
            originals=None if self.originals is None else self.originals[rows],
            picked=None if self.picked is None else self.picked[rows],
            dates=(),
            origin=None,
        )

    def tensors(self, rows: Indices) -> Tensors:
        """The graph's inputs for these rows."""
        views = {view.name: self.inputs[view.name][rows] for view in self.views}
        return {**views, VIEWS_PRESENT: self.present[rows]}

    def batches(self, size: int = 256) -> Iterator[Tensors]:
        for start in range(0, len(self), size):
            yield self.tensors(np.arange(start, min(start + size, len(self))))
