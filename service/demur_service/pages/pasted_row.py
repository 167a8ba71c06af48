"""A row copied from a spreadsheet or a CSV file, as an instance. Its cells stay as they were written."""

import csv
import io
from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple, TypedDict

from demur_model.errors import InstanceError
from demur_model.manifest import Manifest
from demur_model.views.words import tidy


class Pasted(TypedDict):
    instance: dict[str, Any]
    """Without image views, since a cell can only name a file."""
    header: Sequence[str]
    """The names that the cells went by. It is empty if they went by their order."""
    has_more_rows: bool


class _Lines(NamedTuple):
    header: Sequence[str]
    rows: list[list[str]]


def read_pasted(manifest: Manifest, text: str, earlier_header: Sequence[str]) -> Pasted:
    views = [view for view in manifest.views if view.kind != "image"]
    columns = list(dict.fromkeys(name for view in views for name in view.column_names))
    header, rows = _split(text, columns)
    if not rows:
        raise InstanceError("there is no row here; copy one together with the columns' names above it")
    cells = rows[0]
    if not header and len(earlier_header) == len(cells):
        header = earlier_header
    named = _by_name(columns, header, cells) if header else _by_order(columns, manifest.classes, cells)
    instance = {view.name: view.from_columns([named[name] for name in view.column_names]) for view in views}
    return Pasted(instance=instance, header=header, has_more_rows=len(rows) > 1)


def _split(text: str, columns: Sequence[str]) -> _Lines:
    """Beside tabs or semicolons, a comma is a decimal mark."""
    first = text.lstrip("\r\n").partition("\n")[0]
    delimiter = next((mark for mark in "\t;," if mark in first and len(columns) > 1), "\t")
    try:
        lines = list(islice(filter(None, csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)), 3))
    except csv.Error as error:
        raise InstanceError(f"this can't be split into cells: {error}") from None
    if lines and not set(map(_folded, columns)).isdisjoint(map(_folded, lines[0])):
        return _Lines(lines[0], lines[1:])
    return _Lines((), lines)


def _by_name(columns: Sequence[str], header: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    if len(cells) != len(header):
        raise InstanceError(f"the row has {len(cells)} cells under {len(header)} names")
    # A name's very spelling goes before one that differs in case.
    given = {key(name): cell for key in (_folded, tidy) for name, cell in zip(header, cells, strict=True)}
    for name in columns:
        if name not in given and _folded(name) not in given:
            raise InstanceError(f"the names above the row lack the column {name!r}")
    return {name: given[name if name in given else _folded(name)] for name in columns}


def _by_order(columns: Sequence[str], classes: Sequence[str], cells: Sequence[str]) -> dict[str, str]:
    """A row of the training file has its class as well, most often at one end."""
    if len(cells) == len(columns) + 1:
        is_first, is_last = (cell.strip() in classes for cell in (cells[0], cells[-1]))
        if is_first != is_last:
            cells = cells[1:] if is_first else cells[:-1]
    if len(cells) != len(columns):
        raise InstanceError(
            f"the row has {len(cells)} cells, and the model {len(columns)} columns; "
            "copy it together with the columns' names above it"
        )
    return dict(zip(columns, cells, strict=True))


def _folded(name: str) -> str:
    return tidy(name).casefold()
