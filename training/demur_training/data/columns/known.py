"""Reading table views whose columns a model describes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.views import Column, TableView, View
from demur_model.views.table import UNSEEN_CATEGORY
from demur_training.data.column_names import listed, quoted
from demur_training.data.columns.numbers import Fault, NumberReader, fault_error
from demur_training.data.columns.spellings import BOOLEANS, GAPS, Vocabulary, distinct, names_of, truth_of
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
        self._views = [view for view in views if isinstance(view, TableView)]
        self._reporter = reporter
        described = {column.name: column for view in self._views for column in view.columns}
        self.columns = list(described)
        self._numbers = [column for column in described.values() if column.kind == "number"]
        self._others = [column for column in described.values() if column.kind != "number"]
        place = {column.name: index for index, column in enumerate((*self._numbers, *self._others))}
        self._places = [[place[name] for name in view.column_names] for view in self._views]
        self._vocabularies = {column.name: Vocabulary(column.categories) for column in self._others}
        self._reader = NumberReader(semicolons=table.semicolons)
        self._warned: set[str] = set()
        self._parts: list[NDArray[np.float32]] = []

    def encode(self, chunk: Chunk) -> list[ReadView]:
        """The views of these rows alone. Nothing is kept."""
        return self._split([self._cells(chunk)])

    def add(self, chunk: Chunk) -> None:
        self._parts.append(self._cells(chunk))

    def finish(self) -> list[ReadView]:
        """The views of every row that was added."""
        return self._split(self._parts)

    def _split(self, parts: list[NDArray[np.float32]]) -> list[ReadView]:
        return [
            gather_view(view, parts, places) for view, places in zip(self._views, self._places, strict=True)
        ]

    def _cells(self, chunk: Chunk) -> NDArray[np.float32]:
        values, faults = self._reader.read(chunk, [column.name for column in self._numbers])
        for index in np.flatnonzero(faults.any(0)):
            column = self._numbers[index]
            if column.mean is None:  # empty in training, so its kind is unknown and a word tells nothing
                faults[faults[:, index] == Fault.WORD, index] = Fault.NONE
            elif _was_zero_or_one(column):
                texts, codes = distinct(chunk[column.name])
                truths = np.array([BOOLEANS.get(text.lower(), math.nan) for text in texts])[codes]
                read = ~np.isnan(truths)
                values[read, index], faults[read, index] = truths[read], Fault.NONE
        if faults.any():
            row, index = np.argwhere(faults)[0]
            raise fault_error(chunk, int(row), self._numbers[index].name, faults[row, index])
        return np.column_stack([values, *(self._words(chunk, column) for column in self._others)])

    def _words(self, chunk: Chunk, column: Column) -> NDArray[np.float32]:
        texts, codes = distinct(chunk[column.name])
        if column.kind == "boolean":
            cells = [math.nan if text.lower() in GAPS else truth_of(text) for text in texts]
            if None in cells:
                first = cells.index(None)
                cause = f"{quoted(texts[first])} is not true or false."
                raise chunk.fault(int((codes == first).argmax()), column.name, cause)
            return np.array(cells, np.float32)[codes]
        found: list[Any] = [self._vocabularies[column.name].find(text) for text in texts]
        unseen = []
        for index, text in enumerate(texts):
            if found[index] is None:
                is_gap = text.lower() in GAPS and text not in names_of([text, *column.categories])
                found[index] = math.nan if is_gap else UNSEEN_CATEGORY
                unseen += [] if is_gap else [text]
        if unseen and column.name not in self._warned:
            self._warned.add(column.name)
            self._reporter.note(
                f"The column {quoted(column.name)} has categories unseen in training: {listed(unseen, 3)}."
            )
        return np.array(found, np.float32)[codes]


def gather_view(view: TableView, parts: Sequence[NDArray[np.float32]], places: Sequence[int]) -> ReadView:
    """A view's tensor, from its places among the columns of each run of rows."""
    tensor = np.empty((sum(map(len, parts)), len(places)), np.float32)
    start = 0
    for part in parts:
        tensor[start : start + len(part)] = part[:, places]
        start += len(part)
    return ReadView(view, tensor, np.asarray(~np.isnan(tensor).all(1)))


def _was_zero_or_one(column: Column) -> bool:
    """Whether its training values were those of a boolean, as far as their mean and spread tell."""
    if column.mean is None or column.spread is None:
        return False
    return math.isclose(column.spread**2, column.mean * (1 - column.mean), abs_tol=1e-6)
