import datetime
import re
import zipfile

import openpyxl
import pytest
import xlsxwriter

from demur_model.errors import DataError
from tests.support.tables import read

ROWS = [["x", "y"], [1.5, "a"], [2, "b"]]


@pytest.fixture
def workbook(tmp_path):
    def save(rows=ROWS, change=lambda sheet: None):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        change(book.active)
        book.save(tmp_path / "table.xlsx")
        return tmp_path / "table.xlsx"

    return save


def test_a_table_is_found_under_a_title_and_beside_a_margin(workbook):
    rows = [
        [],
        [None, "Pump export"],
        [],
        [None, " x ", 2024, "y"],
        [None, 1, 2, "a"],
        [],
        [None, 3, 4, "b"],
        [" "],
    ]
    found = read(workbook(rows, lambda sheet: sheet.merge_cells("B2:D2")))
    assert (found["x"], found["2024"], found.labels) == ([1, 3], [2, 4], ["a", "b"])


@pytest.mark.parametrize(("other", "value"), [(3, 3), ("NA", None), (" 1,5 ", 1.5)])
def test_small_numbers_keep_their_digits(workbook, other, value):
    found = read(workbook([["x", "y"], [1.234567e-12, "a"], [0.1 + 0.2, "b"], [other, "a"]]))
    assert found["x"] == [1.234567e-12, 0.3, value]


def test_text_stays_text_and_booleans_stay_booleans(workbook):
    found = read(workbook([["code", "on", "y"], ["007", True, 1], ["A", False, 2.0], ["B", None, "1"]]))
    assert (found["code"], found["on"], found.labels) == (["007", "A", "B"], [1, 0, None], ["1", "2", "1"])
    assert found.columns["on"].kind == "boolean"


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("high", "'high' is not a number"),
        (True, "'true' is not a number"),
        ("#DIV/0!", "'#DIV/0!' is not a number"),
        (datetime.date(2024, 5, 1), "'2024-05-01 00:00:00' is not a number"),
        ("=B3*2", "the formula has no saved value"),
    ],
)
def test_a_cell_that_is_no_number_is_named_as_the_sheet_shows_it(workbook, cell, message):
    rows = [[], *([None, *row] for row in [*ROWS, [cell, "a"]])]
    with pytest.raises(DataError, match=re.escape(f"row 5, column 'x': {message}")):
        read(workbook(rows))


def test_a_formula_gives_its_saved_value(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "table.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("B1", ["y", "a", "b"])
        sheet.write("A1", "x")
        sheet.write_formula("A2", "=2*3", value=6)
        sheet.write_formula("A3", "=NA()", value="#N/A")
    assert read(tmp_path / "table.xlsx")["x"] == [6, None]


@pytest.mark.parametrize(
    "respelled",
    [
        lambda xml: re.sub(r'<c (r="\w+") ([^>]*)>', r"<c \2 \1>", xml).replace('"', "'"),
        lambda xml: re.sub(r"<(/?)(\w)", r"<\1x:\2", xml).replace("xmlns=", "xmlns:x="),
        lambda xml: re.sub(r' r="\w+"', "", xml),
        lambda xml: xml.replace("><v>", ">\n  <v>"),
    ],
    ids=["attributes", "prefix", "no addresses", "indented"],
)
def test_an_error_is_found_however_the_xml_is_spelled(workbook, tmp_path, respelled):
    with zipfile.ZipFile(workbook([*ROWS, ["#DIV/0!", "a"]])) as old:
        parts = {name: old.read(name).decode() for name in old.namelist()}
    with zipfile.ZipFile(tmp_path / "other.xlsx", "w") as new:
        for name, xml in parts.items():
            new.writestr(name, respelled(xml) if "worksheets/" in name else xml)
    with pytest.raises(DataError, match="row 4, column 'x': '#DIV/0!' is not a number"):
        read(tmp_path / "other.xlsx")


def test_a_merged_cell_holds_for_all_of_its_rows(workbook):
    assert read(workbook([*ROWS, [3, None]], lambda sheet: sheet.merge_cells("B3:B4"))).labels == [
        "a",
        "b",
        "b",
    ]


def test_the_visible_sheet_with_the_columns_is_read(workbook):
    def add_sheets(sheet):
        sheet.parent.create_sheet("Empty", 0)
        sheet.parent.create_sheet("Notes", 0).append(["Exported on Monday"])
        (old := sheet.parent.create_sheet("Old", 0)).append(["x", "y"])
        old.sheet_state = "hidden"
        sheet.parent.active = sheet

    found = read(workbook(change=add_sheets))
    assert found["x"] == [1.5, 2]
    assert "the sheet 'Sheet' is read, and not 'Notes'" in found.said


def test_dates_give_the_order(workbook):
    rows = [["x", "t", "y"], [1, datetime.datetime(2024, 2, 1, 8), "a"], [2, datetime.date(2024, 1, 2), "b"]]
    assert read(workbook(rows), time="t").dataset.times.tolist() == [1, 0]


def test_a_stray_cell_in_the_far_corner_is_refused_before_loading(workbook):
    with pytest.raises(DataError, match="reaches row 1,048,576 and column 16,384"):
        read(workbook(change=lambda sheet: sheet.cell(1_048_576, 16_384, "oops")))


@pytest.mark.parametrize(
    ("rows", "message"),
    [([], "is empty"), (ROWS[:1], "has no rows"), ([["x", "x", "y"], [1, 2, "a"]], "duplicate column names")],
)
def test_a_sheet_that_is_no_table_is_named(workbook, rows, message):
    with pytest.raises(DataError, match=message):
        read(workbook(rows))


@pytest.mark.parametrize("row", [700, 1500])
def test_an_error_is_found_far_down_a_sheet(workbook, row):
    rows = [ROWS[0], *([number, "ab"[number % 2]] for number in range(1499))]
    with pytest.raises(DataError, match=f"row {row}, column 'x': '#DIV/0!'"):
        read(workbook(rows, lambda sheet: sheet.cell(row, 1, "#DIV/0!")))
