"""Counts that every worker process can read.

prometheus-client's multiprocess mode can't drop a label, so a reload with other classes would leave series
behind for ever, and it takes a lock for each increment. Here a worker adds to cells that only it writes.
"""

import mmap
from bisect import bisect_left
from collections.abc import MutableSequence, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Cells: TypeAlias = MutableSequence[float]
Totals: TypeAlias = NDArray[np.float64]


class WorkerSlot(NamedTuple):
    """A worker's place among several. Its replacement takes the same slot, and so counts on from there."""

    folder: Path
    number: int


class SharedCounters:
    """A row of float cells. With a slot, the cells are a mapped file, which outlives its worker."""

    def __init__(self, name: str, size: int, slot: WorkerSlot | None) -> None:
        self._name, self._size, self._slot = name, size, slot
        self.cells: Cells = [0.0] * size
        if slot is not None:
            with (slot.folder / f"{name}.{slot.number}.counters").open("a+b") as file:
                file.truncate(size * 8)
                memory = mmap.mmap(file.fileno(), size * 8)
            self.cells = cast(Cells, memoryview(memory).cast("d"))

    def by_worker(self) -> Totals:
        """One row for each worker."""
        if self._slot is None:
            return np.array([self.cells], np.float64)
        rows = (np.fromfile(path, np.float64) for path in self._slot.folder.glob(f"{self._name}.*.counters"))
        # A file is empty for a moment after it is made, and a cleaner of temporary files may remove them all.
        return np.array([row for row in rows if len(row) == self._size] or [np.asarray(self.cells)])


class CellAllocator:
    """Hands out the cells of a counters."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, cells: int = 1) -> int:
        self.size += cells
        return self.size - cells


class Buckets:
    """A histogram's cells: one for each bound, one for +Inf, and the sum."""

    def __init__(self, allocator: CellAllocator, bounds: Sequence[float]) -> None:
        self._bounds = tuple(map(float, bounds))
        self._first = allocator.take(len(bounds) + 1)
        self._sum = allocator.take()

    def observe(self, cells: Cells | dict[int, float], value: float) -> None:
        cells[self._first + bisect_left(self._bounds, value)] += 1.0
        cells[self._sum] += value

    def read(self, totals: Totals) -> tuple[list[tuple[str, float]], float]:
        """The cumulative count at each bound, and the sum."""
        counts = totals[self._first : self._sum].cumsum().tolist()
        return list(zip([*map(str, self._bounds), "+Inf"], counts, strict=True)), totals[self._sum]
