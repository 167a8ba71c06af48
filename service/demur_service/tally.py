"""Counts that every worker process can read.

prometheus-client's multiprocess mode can't drop a label, so a reload with other classes would leave series
behind for ever, and it takes a lock for each increment. Here a worker adds to cells that only it writes.
"""

import mmap
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


class Tally:
    """A row of float cells. With a folder, the cells are a mapped file, which outlives its worker."""

    def __init__(self, name: str, size: int, folder: Path | None) -> None:
        self._pattern, self._size, self._folder = f"{name}.*.tally", size, folder
        if folder is None:
            memory = mmap.mmap(-1, size * 8)
        else:
            with (folder / f"{name}.{os.getpid()}.tally").open("a+b") as file:
                file.truncate(size * 8)
                memory = mmap.mmap(file.fileno(), size * 8)
        self.cells = memoryview(memory).cast("d")
        """For one cell at a time, which is several times quicker than through NumPy."""
        self.array = np.frombuffer(memory, np.float64)

    def by_worker(self) -> NDArray[np.float64]:
        """One row for each worker that there has been."""
        if self._folder is None:
            return self.array[None].copy()
        rows = []
        for path in self._folder.glob(self._pattern):
            with suppress(FileNotFoundError):
                rows.append(np.fromfile(path, np.float64))
        return np.array([row for row in rows if len(row) == self._size]).reshape(-1, self._size)

    def discard(self) -> None:
        """Remove every worker's file. Workers that still add to theirs come to no harm."""
        for path in self._folder.glob(self._pattern) if self._folder else ():
            with suppress(OSError):
                path.unlink()


class Layout:
    """Hands out the cells of a tally."""

    def __init__(self) -> None:
        self.size = 0

    def take(self, cells: int = 1) -> int:
        self.size += cells
        return self.size - cells


class Buckets:
    """A histogram's cells: one for each bound, one for +Inf, and the sum."""

    def __init__(self, layout: Layout, bounds: Sequence[float]) -> None:
        self._bounds = tuple(bounds)
        self._bound_array = np.array(bounds)
        self._first = layout.take(len(bounds) + 1)
        self._sum = layout.take()

    def observe(self, cells: "memoryview[float]", value: float) -> None:
        cells[self._first + bisect_left(self._bounds, value)] += 1
        cells[self._sum] += value

    def observe_all(self, array: NDArray[np.float64], values: NDArray[np.floating]) -> None:
        counts = np.bincount(self._bound_array.searchsorted(values), minlength=len(self._bounds) + 1)
        array[self._first : self._sum] += counts
        array[self._sum] += values.sum(dtype=np.float64)

    def cumulative(self, totals: NDArray[np.float64]) -> Iterator[tuple[str, float]]:
        bounds = [*(str(float(bound)) for bound in self._bounds), "+Inf"]
        return zip(bounds, totals[self._first : self._sum].cumsum().tolist(), strict=True)

    def total(self, totals: NDArray[np.float64]) -> float:
        return float(totals[self._sum])
