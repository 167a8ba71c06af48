"""Counts of missing cells, in the views that are present."""

import threading
from collections import deque
from collections.abc import Sequence

import numpy as np

from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_model.views import TableView
from demur_service.observe.shared_counters import SharedCounters, WorkerSlot

MAX_COLUMNS = 200
"""A view's later columns share the empty label, so that series stay few."""
_ROWS_AT_ONCE = 256


class GapCounts:
    """Batches wait until `count`, since NumPy takes as long for one row as for hundreds."""

    def __init__(self, model: Model, slot: WorkerSlot | None, earlier: "GapCounts | None") -> None:
        self.counters = own = SharedCounters(slot, model=model.name)
        views = enumerate(model.manifest.views)
        self._tables = {index: view for index, view in views if isinstance(view, TableView)}
        self._cells = {
            index: [
                own.counter("demur_cell_missing", "Rows that lack a cell.", view=view.name, column=column)
                for column in column_labels(view)
            ]
            for index, view in self._tables.items()
        }
        own.open(earlier.counters if earlier else None)
        self._waiting: deque[Block] = deque()
        self._waiting_rows, self._counting = 0, threading.Lock()
        self._most = 0 if any(view.costly for view in model.manifest.views) else _ROWS_AT_ONCE

    def add(self, blocks: Sequence[Block], rows: int) -> None:
        self._waiting += blocks
        self._waiting_rows += rows
        if self._waiting_rows > self._most:
            self.count()

    def count(self) -> None:
        """It may be called in any thread."""
        with self._counting:
            self._waiting_rows = 0
            if blocks := [self._waiting.pop() for _ in range(len(self._waiting))]:
                self._count(blocks)

    def _count(self, blocks: list[Block]) -> None:
        for index, view in self._tables.items():
            tensor = np.frombuffer(b"".join([block[index] for block in blocks]), view.row_dtype)
            if not (gaps := view.gaps(tensor.reshape(-1, *view.row_shape))).any():
                continue
            flags = np.frombuffer(b"".join([block[-1] for block in blocks]), np.bool_)
            gaps = gaps[flags.reshape(len(gaps), -1)[:, index]]
            counts = [*gaps[:, :MAX_COLUMNS].sum(0).tolist(), int(gaps[:, MAX_COLUMNS:].any(1).sum())]
            for cell, count in zip(self._cells[index], counts, strict=False):
                self.counters.cells[cell] += count


def column_labels(view: TableView) -> list[str]:
    return [*view.column_names[:MAX_COLUMNS], *[""] * (len(view.columns) > MAX_COLUMNS)]
