"""Metrics that every worker process can read.

prometheus-client's multiprocess mode can't drop a label, so a reload with other classes would leave series
behind for ever, and it takes a lock for each increment. Here a worker adds to cells that only it writes.
"""

import hashlib
import mmap
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np


class WorkerSlot(NamedTuple):
    """A worker's place among several. Its replacement takes the same slot, and so counts on from there."""

    folder: Path
    number: int


class Series(NamedTuple):
    kind: str
    name: str
    meaning: str
    labels: dict[str, str]
    suffix: str = ""


Reading: TypeAlias = tuple[Series, float]


def gauge(name: str, meaning: str, value: float, /, **labels: str) -> Reading:
    """For a figure that every worker knows."""
    return Series("gauge", name, meaning, labels), value


class SharedCounters:
    """Declare each series, which gives its place in `cells`, and then `open`. All get the `labels`."""

    cells: MutableSequence[float]

    def __init__(self, slot: WorkerSlot | None, **labels: str) -> None:
        self._slot, self._labels = slot, labels
        self._series: list[Series] = []
        self._cumulative: list[slice] = []
        self.combine: dict[int, Callable[[Any], Any]] = {}
        """For a cell that isn't the sum over the workers, such as `max`."""

    def counter(self, name: str, meaning: str, /, **labels: str) -> int:
        return self.declare(Series("counter", name, meaning, labels, "_total"))

    def gauge(self, name: str, meaning: str, /, **labels: str) -> int:
        return self.declare(Series("gauge", name, meaning, labels))

    def histogram(
        self, name: str, meaning: str, bounds: Sequence[float], /, **labels: str
    ) -> Callable[..., None]:
        """Returns the function that observes some values."""
        limits, first = tuple(map(float, bounds)), len(self._series)
        for limit in (*map(str, limits), "+Inf"):
            self.declare(Series("histogram", name, meaning, labels | {"le": limit}, "_bucket"))
        self.declare(Series("histogram", name, meaning, labels, "_count"))
        total = self.declare(Series("histogram", name, meaning, labels, "_sum"))
        self._cumulative.append(slice(first, total))

        def observe(*values: float) -> None:
            cells = self.cells
            for value in values:
                cells[first + bisect_left(limits, value)] += 1.0
            cells[total] += sum(values)

        return observe

    def declare(self, series: Series) -> int:
        self._series.append(series._replace(labels=self._labels | series.labels))
        return len(self._series) - 1

    def open(self, earlier: "SharedCounters | None" = None) -> None:
        """Counting goes on from `earlier` if that has the same series. With a slot, the cells are a file."""
        self._name = hashlib.sha256(repr(self._series).encode()).hexdigest()[:16]
        if self._slot is None:
            is_same = earlier is not None and earlier._series == self._series
            self.cells = earlier.cells if earlier and is_same else [0.0] * len(self._series)
            return
        with (self._slot.folder / f"{self._name}.{self._slot.number}.cells").open("a+b") as file:
            file.truncate(size := len(self._series) * 8)
            self.cells = cast(MutableSequence[float], memoryview(mmap.mmap(file.fileno(), size)).cast("d"))

    def add_growth(self, cells: dict[str, int], counts: Counter[str], added: Counter[str]) -> None:
        """Add what `counts` has gained since `added`, and bring that up to date."""
        for key, cell in cells.items():
            count = counts[key]
            self.cells[cell] += count - added[key]
            added[key] = count

    def totals(self) -> list[float]:
        files = self._slot.folder.glob(f"{self._name}.*.cells") if self._slot else ()
        # A file is empty for a moment after it is made, and a cleaner of temporary files may remove them all.
        rows = [row for row in map(np.fromfile, files) if len(row) == len(self._series)]
        by_worker = np.array(rows or [np.asarray(self.cells)])
        totals = by_worker.sum(0)
        for cell, combine in self.combine.items():
            totals[cell] = combine(by_worker[:, cell])
        for cells in self._cumulative:
            totals[cells] = totals[cells].cumsum()
        return cast(list[float], totals.tolist())

    def read(self) -> Iterator[Reading]:
        return zip(self._series, self.totals(), strict=True)
