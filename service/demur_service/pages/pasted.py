"""What is pasted into the playground, read by the reader of `demur predict`. Importing it loads Polars."""

import json
import math
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import polars as pl

from demur_model.errors import DataError, InstanceError
from demur_model.manifest import Manifest
from demur_model.quoting import quoted
from demur_model.views import Column, SignalView, tables_of
from demur_model.views.numbers import either, fraction, grouped, read_number
from demur_service.pages.readings import likelier_number
from demur_training.data.columns.numbers import Fault, NumberReader, fault_error
from demur_training.data.formats import open_table
from demur_training.data.table import Chunk, Table

_ORIGIN = "the paste"
_BY_ORDER = (
    "The pasted cells were taken in the order shown here. "
    "If your sheet has another, copy the names above the row too."
)


class Pasted(TypedDict, total=False):
    instance: dict[str, Any]
    """Without image views, since a cell can only name a file."""
    cells: list[Any]
    """In place of `instance`, a few for the field in focus and those after it."""
    header: Sequence[str]
    notes: list[str]


def read_pasted(
    manifest: Manifest, text: str, earlier_header: Sequence[str] = (), from_focus: Sequence[str] = ()
) -> Pasted:
    """A row, or else a signal. `from_focus` names the column in focus, and those after it in its view."""
    signals = [view for view in manifest.views if isinstance(view, SignalView)]
    try:
        return _read_row(manifest, text, earlier_header, from_focus)
    except (DataError, InstanceError) as error:
        refusal = InstanceError(str(error))
    fitting = {}
    for view in signals:
        try:
            fitting[view.name] = read_signal(view, text)
        except InstanceError as error:
            if len(manifest.views) == 1 and not view.has_column_per_reading:
                refusal = error
    if len(fitting) > 1:
        raise InstanceError("several signals have this size, so paste it into the box of the one that it is")
    if not fitting:
        raise refusal
    return Pasted(instance=fitting, notes=[])


def read_signal(view: SignalView, text: str) -> Any:
    """From a JSON array, or from a row or a column for each channel, with or without its name."""
    value: Any = text
    if not text.lstrip().startswith("["):
        grids = list(_grids(text))
        lines = next((grid for grid in grids if (len(grid), len(grid[0])) == view.row_shape), None)
        if lines is None:
            # The cause names the likeliest size.
            nothing: list[list[str]] = [[]]
            grid = max(
                grids,
                key=lambda grid: (len(grid) == view.channels < len(grid[0]), _numbers_in(grid), len(grid[0])),
                default=nothing,
            )
            raise InstanceError(f"the signal {view.size_refusal(len(grid), len(grid[0]))}")
        cells = [cell for line in lines for cell in line]
        chunk = Chunk(_ORIGIN, pl.DataFrame({view.name: cells}), np.arange(len(cells)) % view.length + 1)
        numbers, faults = NumberReader(semicolons=";" in text).read(chunk, [view.name])
        for place in np.flatnonzero(faults)[:1]:
            raise InstanceError(str(fault_error(chunk, int(place), view.name, faults[place, 0])))
        value = numbers.reshape(view.row_shape)
    try:
        row = view.to_row(value)
    except InstanceError as error:
        raise InstanceError(f"the signal {error}") from None
    return None if row is None else view.from_row(row)


def _grids(text: str) -> Iterator[list[list[str]]]:
    """Each way to part the text into channels of one length."""
    lines = re.split(r"\r\n?|\n", re.sub(r"[\r\n]{1,2}\Z", "", text))
    for separator in ("\t", ";", ", ", r"(?<=\S) +(?=\S)", ","):
        rows = [[cell.strip().strip('"') for cell in re.split(separator, line)] for line in lines]
        if all(re.match(r"[^\W\d]", cell) and read_number(cell) is None for cell in rows[0]):
            del rows[0]
        if len(set(map(len, rows))) == 1:
            yield rows
            yield [list(column) for column in zip(*rows, strict=True)]


def _numbers_in(rows: Sequence[Sequence[str]]) -> int:
    return sum(read_number(cell) is not None for row in rows for cell in row)


def _read_row(
    manifest: Manifest, text: str, earlier_header: Sequence[str], from_focus: Sequence[str]
) -> Pasted:
    views = [view for view in manifest.views if view.kind != "image"]
    columns = list(dict.fromkeys(name for view in views for name in view.column_names))
    if text.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            cells = json.loads(text)
            text = "\t".join("" if cell is None else str(cell) for cell in cells)
    with tempfile.TemporaryDirectory() as folder:
        # A single column may hold any separator, so there a line is a cell.
        lines = ['"{}"'.format(line.replace('"', '""')) for line in text.splitlines()]
        is_plain = len(columns) == 1 and "\t" not in text and '"' not in text and not _holds(text, columns[0])
        (path := Path(folder) / "pasted.csv").write_text(
            "\n".join(lines) if is_plain else text, "utf-8", newline=""
        )
        try:
            table = open_table(path, columns, "utf-8", None)
            table.origin = _ORIGIN
            table.accept_other_case(columns)
            header = list(table.columns) if any(map(table.has, columns)) else []
            if header:
                names = dict(zip(columns, columns, strict=True))
                table.require(columns)
                chunk = table.whole(columns)
            else:
                chunk = table.whole(table.columns)
                names = _name_cells(table, chunk, columns, manifest.classes, earlier_header, from_focus)
        except DataError as error:
            raise InstanceError(str(error).replace(str(path), _ORIGIN)) from None
    chunk = Chunk(_ORIGIN, pl.DataFrame({name: chunk[own] for name, own in names.items()}), chunk.rows)

    numbers = {c.name: c for view in tables_of(views) for c in view.columns if c.kind == "number"}
    for view in views:
        if isinstance(view, SignalView) and view.has_column_per_reading:
            numbers |= {name: Column(name=name) for name in view.columns}
    cells, notes = _first_row(chunk, [numbers[name] for name in names if name in numbers], table.semicolons)
    if len(names) < len(columns):
        return Pasted(cells=list(cells.values()), notes=notes)
    instance = {view.name: view.from_columns([cells[name] for name in view.column_names]) for view in views}
    for view in views:
        if isinstance(view, SignalView):
            view.to_row(instance[view.name])
    is_named = header or len(earlier_header) == len(table.columns)
    notes.insert(0, "The pasted cells were matched by name." if is_named else _BY_ORDER)
    notes += [note.replace(str(path), "The paste") for note in table.notes]
    notes += ["This is the first of the rows."] * (len(chunk) > 1)
    return Pasted(instance=instance, header=header, notes=notes)


def _holds(text: str, name: str) -> bool:
    return name.casefold() in re.split(r"\s*[,;]\s*", text.partition("\n")[0].strip().casefold())


def _name_cells(
    table: Table,
    chunk: Chunk,
    columns: Sequence[str],
    classes: Sequence[str],
    earlier_header: Sequence[str],
    from_focus: Sequence[str],
) -> dict[str, str]:
    """For each of the model's columns, the one of a paste without names that holds it."""
    own = list(table.columns)
    if len(earlier_header) == len(own):
        # A name's very spelling goes before one that differs in case.
        given = {
            key(name): each
            for key in (str.casefold, str)
            for name, each in zip(earlier_header, own, strict=True)
        }
        if all(name.casefold() in given for name in columns):
            return {name: given.get(name) or given[name.casefold()] for name in columns}
    if 1 < len(own) <= len(from_focus):
        return dict(zip(from_focus, own, strict=False))
    if (
        len(own) == len(columns) + 1
    ):  # a row of the training file has its class as well, most often at one end
        is_first, is_last = (chunk[name][0].strip() in classes for name in (own[0], own[-1]))
        if is_first != is_last:
            own = own[1:] if is_first else own[:-1]
    if len(own) != len(columns):
        raise InstanceError(
            f"the row has {len(own)} cells, and the model {len(columns)} columns; "
            "copy it together with the columns' names above it"
        )
    return dict(zip(columns, own, strict=True))


def _first_row(chunk: Chunk, numbers: Sequence[Column], semicolons: bool) -> tuple[dict[str, Any], list[str]]:
    """Cells stay as they were written, unless a request would read them otherwise.

    A file settles whether `1.610` is a fraction by its other cells. A paste may have too few, and then the
    column's usual range does, with a note.
    """
    cells = chunk.frame.row(0, named=True)
    notes: list[str] = []
    if not numbers:
        return cells, notes
    names = [column.name for column in numbers]
    values, faults = NumberReader(semicolons=semicolons).read(chunk, names, np.float64)
    texts = pl.concat(chunk[name] for name in names).str.strip_chars()
    is_shown = {
        mark: (
            texts.str.contains(f"{fraction(mark)}|{grouped('.')}|{grouped(',')}")
            & ~texts.str.contains(either(".,"))
        ).any()
        for mark in ".,"
    }
    for column, value, fault in zip(numbers, values[0].tolist(), faults[0], strict=True):
        text, number = cells[column.name].strip(), value
        if re.match(either(".,"), text) and (fault or not is_shown[text[-4]]):
            if (likelier := likelier_number(column, text)) is not None:
                number = likelier
            elif fault:
                raise fault_error(chunk, 0, column.name, fault)
            if number != value:
                notes.append(
                    f"The paste doesn't show what {quoted(text)} means, so it was taken as {number:g}, "
                    f"which is more usual for {quoted(column.name)}."
                )
        elif fault == Fault.AMBIGUOUS:
            raise fault_error(chunk, 0, column.name, fault)
        if not math.isnan(number) and number != read_number(text):
            cells[column.name] = f"{number:.15g}"
    return cells, notes
