"""A look at a workbook's XML before it is loaded: for its size, and for what fastexcel doesn't report."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from demur_training.data import limits

_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_ERROR_CELL = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*? t="e"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)?<v>([^<]*)</v>'
)
_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,9})"(?: s="\d+")?(?: t="n")?><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)
_RESULT = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,9})"[^>]*>(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)<v>([^<]*)</v>')
_MERGE = re.compile(rb'<mergeCell ref="([A-Z]{1,3})(\d{1,9}):([A-Z]{1,3})(\d{1,9})"')


@dataclass
class Survey:
    """Columns count from 0, and rows from 1."""

    rows: int = 0
    columns: int = 0
    errors: dict[int, list[tuple[int, str]]] = field(default_factory=dict)
    merges: list[tuple[int, int, int, int]] = field(default_factory=list)
    """Left, top, right and bottom."""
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
    zeros: dict[bytes, int] = {}
    for text in _pieces(file):
        if cells := _CELL.findall(text):
            survey.columns = max(survey.columns, *(_column(name) + 1 for name in {cell[0] for cell in cells}))
            survey.rows = max(survey.rows, *map(int, {cell[1] for cell in cells}))
        elif b"v>" in text or b"is>" in text:  # a cell's address is optional
            survey.rows = max(survey.rows, 1)
        for column, row, error in _ERROR_CELL.findall(text) if b't="e"' in text else ():
            survey.errors.setdefault(_column(column), []).append((int(row), error.decode(errors="replace")))
        for column, row in _UNCALCULATED.findall(text) if b"</f>" in text else ():
            survey.uncalculated.setdefault(_column(column), int(row))
        for column, row, result in _RESULT.findall(text) if awaits_calculation and b"<f" in text else ():
            if result == b"0":
                zeros.setdefault(column, int(row))
            else:
                calculated.add(column)
        for left, top, right, bottom in _MERGE.findall(text):
            survey.merges.append((_column(left), int(top), _column(right), int(bottom)))
    # Such a library may write 0 for every result.
    survey.uncalculated |= {_column(column): row for column, row in zeros.items() if column not in calculated}
    return survey


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """The XML, cut between rows."""
    rest = b""
    while block := file.read(max(2**22, len(rest))):
        text, end, rest = (rest + block).rpartition(b"row>")
        yield text + end
    yield rest


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters))) - 1
