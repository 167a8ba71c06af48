"""Reading table views whose columns a model describes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import InstanceError
from demur_model.views import Column, TableView, View, tables_of
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.data.column_names import listed, quoted
from demur_training.data.columns.numbers import MEND_CELL, UNITS_ADVICE, Fault, NumberReader, fault_error
from demur_training.data.columns.spellings import distinct
from demur_training.data.dataset import Rows
from demur_training.data.table import Chunk, Table
from demur_training.reporter import Reporter


@dataclass(frozen=True)
class ReadView:
    view: View
    rows: Rows
    present: NDArray[np.bool_]


class KnownColumns:
    """A column's kind comes from the model, so one row reads as it would among many."""

    def __init__(self, views: Sequence[View], table: Table, reporter: Reporter) -> None:
        self._views = tables_of(views)
        self._reporter = reporter
        described = {column.name: column for view in self._views for column in view.columns}
        self.columns = list(described)
        self._numbers = [column for column in described.values() if column.kind == "number"]
        self._were_empty = np.array([column.mean is None for column in self._numbers], np.bool_)
        self._others = [column for column in described.values() if column.kind != "number"]
        place = {column.name: index for index, column in enumerate((*self._numbers, *self._others))}
        self._places = [[place[name] for name in view.column_names] for view in self._views]
        self._reader = NumberReader(semicolons=table.semicolons)
        self._warned: set[str] = set()
        self._parts: list[NDArray[np.float32]] = []
        self._has_begun = False

    def encode(self, chunk: Chunk) -> list[ReadView]:
        """The views of these rows alone. Nothing is kept."""
        is_first, self._has_begun = not self._has_begun, True
        cells = self._cells(chunk, int(chunk.rows[0]) if is_first else None)
        if is_first and len(cells) > 1 and self._lacks_values(cells[0]) and not self._lacks_values(cells[1]):
            self._reporter.warn(
                f"{chunk.origin}, row {chunk.rows[0]}, has no number and no known category. "
                f"It gets a prediction like any other row. {UNITS_ADVICE}"
            )
        return self._split([cells])

    def add(self, chunk: Chunk) -> None:
        self._parts.append(self._cells(chunk))

    def finish(self) -> list[ReadView]:
        """The views of every row that was added."""
        return self._split(self._parts)

    def _split(self, parts: list[NDArray[np.float32]]) -> list[ReadView]:
        return [
            gather_view(view, parts, places) for view, places in zip(self._views, self._places, strict=True)
        ]

    def _lacks_values(self, row: NDArray[np.float32]) -> bool:
        numbers, others = np.split(row, [len(self._numbers)])
        return bool(np.isnan(numbers).all() and not (others >= 0).any())

    def _cells(self, chunk: Chunk, top_row: int | None = None) -> NDArray[np.float32]:
        """`top_row` is the number of the row under the header, if the chunk has it."""
        values, faults = self._reader.read(chunk, [column.name for column in self._numbers])
        faults[(faults == Fault.AMBIGUOUS) & self._were_empty] = Fault.WORD
        # Plain numbers are read in bulk. Any other cell is read as a request's is, once for each text.
        for index in np.flatnonzero((worded := faults == Fault.WORD).any(0)):
            rows = worded[:, index]
            values[rows, index] = self._words(chunk.filter(rows), self._numbers[index], top_row)
            faults[rows, index] = Fault.NONE
        if faults.any():
            row, index = np.argwhere(faults)[0]
            raise fault_error(chunk, int(row), self._numbers[index].name, faults[row, index])
        return np.column_stack([values, *(self._words(chunk, column, top_row) for column in self._others)])

    def _words(self, chunk: Chunk, column: Column, top_row: int | None) -> NDArray[np.float32]:
        texts, codes = distinct(chunk[column.name])
        cells = np.empty(len(texts), np.float32)
        for index, text in enumerate(texts):
            try:
                cells[index] = column.to_cell(text)
            except InstanceError:
                row = int((codes == index).argmax())
                cause = f"{quoted(text)} is not {column.expected}. {MEND_CELL}"
                cause += f" {UNITS_ADVICE}" * bool(chunk.rows[row] == top_row)
                raise chunk.fault(row, column.name, cause) from None
        unseen = [texts[index] for index in np.flatnonzero(cells == UNSEEN_CATEGORY)]
        if unseen and column.kind == "category" and column.name not in self._warned:
            self._warned.add(column.name)
            self._reporter.note(
                f"The column {quoted(column.name)} has categories unseen in training: {listed(unseen, 3)}."
            )
        return cells[codes]


def gather_view(view: TableView, parts: Sequence[NDArray[np.float32]], places: Sequence[int]) -> ReadView:
    """A view's tensor, from its places among the columns of each run of rows."""
    tensor = np.empty((sum(map(len, parts)), len(places)), np.float32)
    start = 0
    for part in parts:
        tensor[start : start + len(part)] = part[:, places]
        start += len(part)
    return ReadView(view, tensor, np.asarray(~np.isnan(tensor).all(1)))
