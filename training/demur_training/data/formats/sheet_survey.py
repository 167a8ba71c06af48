"""A look at a workbook's XML before it is loaded: for its size, and for what fastexcel doesn't report."""

import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from string import digits
from typing import IO
from xml.etree import ElementTree

from demur_training.data import limits

Span = tuple[int, int, int, int]
"""Left, top, right and bottom."""


@dataclass
class Survey:
    """Columns count from 0, and rows from 1."""

    rows: int = 0
    columns: int = 0
    errors: dict[int, list[tuple[int, str]]] = field(default_factory=dict)
    merges: list[Span] = field(default_factory=list)
    uncalculated: dict[int, int] = field(default_factory=dict)
    """Each column's first formula without a value."""


def survey_sheets(path: Path) -> dict[str, Survey]:
    """The visible sheets that hold anything, in order."""
    surveys = {}
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        advice = "Save the table as CSV or Parquet."
        limits.check(f"{path}, unpacked,", unpacked, limits.WORKBOOK_BYTES, "bytes", advice)
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "") for link in links}
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        # A library that can't calculate sets this, and a spreadsheet clears it.
        awaits_calculation = any(
            each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr")
        )
        for sheet in book.iterfind(".//{*}sheet"):
            part = next((parts[value] for key, value in sheet.items() if key.endswith("}id")), "")
            if sheet.get("state", "visible") != "visible" or "chartsheets/" in part:
                continue
            with archive.open(part[1:] if part.startswith("/") else f"xl/{part}") as file:
                survey = _survey(file, awaits_calculation)
            # The reader allots the whole rectangle, however few of its cells are filled.
            limits.check(
                f"{path}, sheet {sheet.get('name')!r},",
                survey.rows * survey.columns,
                limits.WORKBOOK_CELLS,
                "cells",
                f"It reaches row {survey.rows:,} and column {survey.columns:,}. {advice}",
            )
            if survey.rows:
                surveys[sheet.get("name", "")] = survey
    return surveys


def _survey(file: IO[bytes], awaits_calculation: bool) -> Survey:
    survey, calculated = Survey(), set()
    zeros: dict[int, int] = {}
    for row, column, cell in _filled_cells(file, survey.merges):
        survey.rows, survey.columns = max(survey.rows, row), max(survey.columns, column + 1)
        kind, has_formula = cell.get("t", "n"), cell[0].tag[-1] == "f"
        if kind != "e" and not has_formula:
            continue
        result = cell.findtext("{*}v")
        if kind == "e" and result:
            survey.errors.setdefault(column, []).append((row, result))
        if has_formula and kind == "n" and not result:
            survey.uncalculated.setdefault(column, row)
        elif has_formula and awaits_calculation and result == "0":
            zeros.setdefault(column, row)
        elif has_formula:
            calculated.add(column)
    # Such a library may write 0 for every result.
    survey.uncalculated |= {column: row for column, row in zeros.items() if column not in calculated}
    return survey


def _filled_cells(file: IO[bytes], merges: list[Span]) -> Iterator[tuple[int, int, ElementTree.Element]]:
    """Each with its row and column, and adds to `merges`. Without an address, it follows the one before."""
    row = 0
    for _, element in ElementTree.iterparse(file):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), -1
            for cell in element:
                column, own_row = _place(address) if (address := cell.get("r")) else (column + 1, row)
                if len(cell):
                    yield own_row, column, cell
            element.clear()
        elif element.tag.endswith("}mergeCell") and ":" in (corners := element.get("ref", "")):
            first, last = corners.split(":")
            merges.append((*_place(first), *_place(last)))


def _place(address: str) -> tuple[int, int]:
    letters = address.rstrip(digits)
    return _column(letters), int(address[len(letters) :])


@lru_cache(2**14)
def _column(letters: str) -> int:
    if not 1 <= len(letters) <= 3:
        raise ValueError("no such column")
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters.upper()))) - 1
