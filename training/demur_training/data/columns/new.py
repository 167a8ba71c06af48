"""Reading table views for training, which settles each column's kind."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.views import Column, TableView
from demur_model.views.words import NONE, codes_of, names_of, natural_order, truth_of
from demur_training.data import limits
from demur_training.data.column_names import listed, quoted
from demur_training.data.columns.kinds import Kind, count_filled, kind_of
from demur_training.data.columns.known import ReadView, gather_view
from demur_training.data.columns.numbers import UNITS_ADVICE, NumberReader, fault_error
from demur_training.data.columns.spellings import distinct, lookalikes
from demur_training.data.columns.times import read_dates
from demur_training.data.dataset import DateColumn
from demur_training.data.labels import Labelled
from demur_training.data.selection import ColumnRoles
from demur_training.data.table import Chunk, Table
from demur_training.reporter import Reporter

_FEWEST_STEPS = 100  # of float32, over a column's range
_INDEX_NAMES = ("index", "level_0", "X")
_SUSPECT = {"time": "looks like a timestamp (see --time)", "id": "looks like an id or free text (see --text)"}


@dataclass(frozen=True)
class _Words:
    column: Column
    cells: NDArray[np.float32]


class NewColumns:
    """Reads every column as numbers, then returns to the file for those that hold words."""

    def __init__(self, layout: ColumnRoles, table: Table, labelled: Labelled, reporter: Reporter) -> None:
        self._layout, self._table, self._labelled, self._reporter = layout, table, labelled, reporter
        self.columns = list(dict.fromkeys(name for names in layout.views.values() for name in names))
        self._reader = NumberReader(semicolons=table.semicolons)
        self._parts: list[NDArray[np.float32]] = []
        self._declared = set(layout.categories.intersection(self.columns))
        self._first_fault: dict[str, tuple[int, int]] = {}
        self._rows = 0
        self._left_out: dict[str, str] = {}
        """Why each column that `finish` left out is no use."""
        self.dates: list[DateColumn] = []
        """Those that `finish` found, and that the user didn't ask for."""

    def add(self, chunk: Chunk) -> None:
        if not self._parts:
            self._first_chunk = chunk
            self._declared |= {
                name for name in self.columns if chunk[name].dtype in (pl.Categorical, pl.Enum)
            }
        values, faults = self._reader.read(chunk, self.columns)
        for index in np.flatnonzero(faults.any(0)):
            row = int((faults[:, index] > 0).argmax())
            self._first_fault.setdefault(self.columns[index], (self._rows + row, faults[row, index]))
        self._parts.append(values)
        self._rows += len(chunk)

    def finish(self) -> list[ReadView]:
        described = {name: Column(name=name) for name in self.columns}
        blank = np.all([np.isnan(part).all(0) for part in self._parts], 0)
        place = {name: index for index, name in enumerate(self.columns)}
        if worded := dict.fromkeys(
            name for name in self.columns if name in self._first_fault or name in self._declared
        ):
            chunk = self._labelled.whole(self._table, list(worded))
            ends = np.cumsum([len(part) for part in self._parts])[:-1]
            for name in worded:
                if words := self._read_words(chunk, name):
                    described[name] = words.column
                    for part, cells in zip(self._parts, np.split(words.cells, ends), strict=True):
                        part[:, place[name]] = cells
        for name in sorted(
            set(_INDEX_NAMES).intersection(self.columns[:2]) - self._layout.named - set(worded)
        ):
            cells = np.concatenate([part[:, place[name]] for part in self._parts])
            if _is_index(cells, name):
                self._left_out[name] = "is a saved index"
        if empty := [name for name in self.columns if blank[place[name]] and name not in worded]:
            self._reporter.warn(f"Empty in every row, so nothing is learned from: {listed(empty)}.")
        for name, reason in self._left_out.items():
            self._reporter.warn(f"The column {quoted(name)} {reason}, and is left out.")
        numbers = [name for name in self.columns if name not in worded and name not in self._left_out]
        self._warn_of_leading_zeros(numbers)
        self._warn_of_lost_digits(numbers, place)
        views, absent = [], {*self._left_out, *(date.column.name for date in self.dates)}
        for view, names in self._layout.views.items():
            if kept := [name for name in names if name not in absent]:
                entry = TableView(name=view, columns=tuple(described[name] for name in kept))
                views.append(gather_view(entry, self._parts, [place[name] for name in kept]))
        self._parts.clear()
        return views

    def _warn_of_leading_zeros(self, numbers: list[str]) -> None:
        if texts := [
            cells for cells in map(self._first_chunk.__getitem__, numbers) if cells.dtype == pl.String
        ]:
            is_padded = pl.concat(texts).str.contains(r"^\s*0[0-9]{2,}\s*$").fill_null(False).to_numpy()
            if padded := [texts[at].name for at in np.flatnonzero(is_padded.reshape(len(texts), -1).any(1))]:
                self._reporter.warn(
                    f"Read as numbers, although some cells have leading zeros: {listed(padded)}. "
                    "If they hold codes, such as postcodes, name them in --categories."
                )

    def _warn_of_lost_digits(self, numbers: list[str], place: dict[str, int]) -> None:
        low, high = (
            end.reduce([end.reduce(part) for part in self._parts]).astype(np.float64)
            for end in (np.fmin, np.fmax)
        )
        is_narrow = high - low < _FEWEST_STEPS * np.spacing(np.abs(high), dtype=np.float32)
        narrow = [name for name in numbers if is_narrow[place[name]]]
        exact, _ = NumberReader(semicolons=self._table.semicolons).read(self._first_chunk, narrow, np.float64)
        is_merged = (len(np.unique(cells.astype(np.float32))) < len(np.unique(cells)) for cells in exact.T)
        if merged := list(compress(narrow, is_merged)):
            self._reporter.warn(
                f"Values that differ only after the seventh digit become equal in float32: {listed(merged)}. "
                "Subtract the part that all rows share, here and in new rows."
            )

    def _read_words(self, chunk: Chunk, name: str) -> _Words | None:
        texts, codes = distinct(chunk[name])
        filled = count_filled(texts, codes)
        kind = "category" if name in self._declared else kind_of(filled)
        if kind == "boolean":
            truths = [truth_of(text) if text in filled else math.nan for text in texts]
            return _Words(Column(name=name, kind="boolean"), np.array(truths, np.float32)[codes])
        if kind in ("number", "measurement"):
            row, fault = self._first_fault[name]
            is_units = row == 0 and filled.get(texts[codes[0]]) == 1
            raise fault_error(chunk, row, name, fault, _advice(kind, is_units))
        if kind in _SUSPECT:
            is_named, suspicion = name in self._layout.named, _SUSPECT[kind]
            if kind == "time":
                view = next(view for view, names in self._layout.views.items() if name in names)
                if isinstance(date := read_dates(view, name, texts, codes), DateColumn):
                    self.dates += [date] * (not is_named)
                    return _Words(date.column, date.codes) if is_named else None
                suspicion += f", but {date}"
            if not is_named:
                self._left_out[name] = suspicion
                return None
            self._reporter.warn(f"The column {quoted(name)} {suspicion}. New rows won't share its values.")
        return self._read_categories(chunk, name, texts, codes)

    def _read_categories(self, chunk: Chunk, name: str, texts: list[str], codes: NDArray[np.int64]) -> _Words:
        names = codes_of(texts, (*NONE, "NA")) if name in self._declared else names_of(texts)
        limits.check(
            f"The column {quoted(name)} of {chunk.origin}",
            len(set(names.values())),
            limits.CATEGORIES,
            "categories",
            "Leave it out with --drop, or use it with --group, --time or --text.",
        )
        column = Column(name=name, kind="category", categories=natural_order(set(names.values())))
        if gaps := [text for text in texts if text and text not in names]:
            self._reporter.note(f"In the column {quoted(name)}, read as missing: {listed(gaps)}.")
        for alike in lookalikes(column.categories)[:3]:
            self._reporter.warn(f"In the column {quoted(name)}, {listed(alike)} are separate categories.")
        cells = [column.category_index[names[text]] if text in names else math.nan for text in texts]
        return _Words(column, np.array(cells, np.float32)[codes])


def _advice(kind: Kind, is_units: bool) -> str:
    other_uses = "If the column holds codes, name it in --categories or --drop."
    if kind == "measurement":
        return f" Put a unit in the column's name, and leave plain numbers in its cells. {other_uses}"
    return f" {UNITS_ADVICE}" * is_units + f" {other_uses}"


def _is_index(cells: NDArray[np.float32], name: str) -> bool:
    """pandas' `index` may have been filtered or shuffled. R's `X` must count up, as a coordinate wouldn't."""
    if name == "X":
        return np.array_equal(cells, np.arange(1, len(cells) + 1))
    return bool((cells == cells.round()).all()) and len(np.unique(cells)) == len(cells)
