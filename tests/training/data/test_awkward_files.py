"""Files that have tripped readers: each is read right, or the cause is named."""

import bz2
import gzip
import json
import lzma

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from PIL import Image
from scipy.io import savemat

from demur_model.errors import DataError
from demur_training.data.formats import open_table
from tests.support.tables import read

CLEAN = "a,b,y\n2.5,0.1,yes\n1.25,-0.5,no\n3,0.75,yes\n-1,2,no\n"
BODY = CLEAN.partition("\n")[2]


def notes_of(path):
    return open_table(path, ["y"], "utf-8").whole(["note"])["note"].to_list()


@pytest.mark.parametrize("chunks", ["small_chunks", "tmp_path"])
@pytest.mark.parametrize("last", ['the pipe measures 3"', "no other quote", '"open again', '"it" rattles'])
@pytest.mark.parametrize("row", ["y\tnote", "note\ty"])
def test_a_stray_quote_between_tabs_is_a_character(saved, request, chunks, last, row):
    request.getfixturevalue(chunks)
    notes = ["fine", '"it rattles, she wrote', "fine", "fine", last]
    lines = [row, *(row.replace("y", "a").replace("note", note) for note in notes)]
    assert notes_of(saved("\n".join(lines), "t.tsv")) == notes


@pytest.mark.parametrize("order", [1, -1])
def test_a_tsv_file_that_is_really_quoted_keeps_its_cells(tmp_path, small_chunks, order):
    notes = ["two\nlines", "a\ttab", 'a "word"', '"', "a\n\ngap", "both\nof\tthem\n", "plain"]
    frame = pl.DataFrame({"y": "a", "n": 1, "note": notes})
    frame.select(frame.columns[::order]).write_csv(tmp_path / "t.tsv", separator="\t")
    assert notes_of(tmp_path / "t.tsv") == notes


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("place", [0, 1, 30])
def test_a_remark_of_two_lines_is_one_cell_wherever_it_stands_in_a_wide_row(saved, separator, place):
    rows = [[f"x{index}" for index in range(29)] + ["y"], ["1"] * 30, ["2"] * 30, ["3"] * 30]
    for row, remark in zip(rows, ["remark", "fine", '"checked\nat night"', "fine"], strict=True):
        row.insert(place, remark)
    found = read(saved("".join(separator.join(row) + "\n" for row in rows)), categories=["remark"])
    assert (found["remark"], found.labels) == (["fine", "checked\nat night", "fine"], ["1", "2", "3"])


def test_stray_quotes_between_commas_swallow_no_rows(saved):
    with pytest.raises(DataError, match=r"row 2: a quote .* swallows the rows down to row 33"):
        read(saved('y,note\na,"it rattles\n' + "b,fine\n" * 30 + 'a,measures 3"\n'))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv.gz", gzip.compress(CLEAN.encode())),
        ("t.CSV.bz2", bz2.compress(CLEAN.encode())),
        ("t.jsonl.xz", lzma.compress(pl.read_csv(CLEAN.encode()).write_ndjson().encode())),
        ("t.data", CLEAN),
        ("t.txt", CLEAN.replace(",", " ")),
        ("t.dat", "  " + CLEAN.replace(",", "   ").replace("\n", " \r\n  ")),
        ("t.txt", CLEAN.replace(",", " ").replace("yes", '"yes"')),
        ("t.txt", CLEAN.replace(",", "\t").replace("3\t", "3\t\t")),
    ],
    ids=["gzip", "bzip2", "xz", "data", "spaces", "aligned", "spaces and quotes", "doubled tab"],
)
def test_packed_and_spaced_files_read_as_the_clean_one(saved, name, content):
    assert read(saved(content, name)).content == read(saved(CLEAN)).content


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.arff", "@relation t\n@data\n", "in place of the lines up to @data"),
        ("t.csv", "".join(f'"{line}"\n' for line in CLEAN.split()), "each whole row in one cell"),
        ("t.tsv", "a\ty\n" + "1\tp\n" * 300 + "2\t\tq\n", "Two tabs in a row"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-12], "cut short"),
        ("t.csv.gz", CLEAN, "damaged"),
        ("t.parquet.gz", CLEAN, "Unpack it"),
    ],
    ids=["arff", "quoted lines", "late doubled tab", "cut gzip", "no gzip", "packed Parquet"],
)
def test_a_file_that_cannot_be_read_gets_its_next_step(saved, name, content, message):
    with pytest.raises(DataError, match=message):
        read(saved(content, name))


@pytest.mark.parametrize("label", ["yes", "no", "y", "column_3"])
def test_a_missing_header_is_noticed(saved, label):
    with pytest.raises(DataError, match=r"header .* seems to be missing.*--no-header"):
        read(saved(BODY), label)


@pytest.mark.parametrize("header", ["0,1,2", "400.5,401,y", "2021,2023,2024"])
def test_numbers_may_be_names(saved, header):
    assert len(read(saved(f"{header}\n1,2,0\n3,4,2\n5,6,2\n"), header.split(",")[2]).labels) == 3


def test_a_file_without_a_header_has_numbered_columns_in_every_command(saved, tmp_path):
    found = read(saved(BODY), "column_3", has_header=False)
    assert (found["column_1"], found.labels) == ([2.5, 1.25, 3, -1], ["yes", "no", "yes", "no"])
    pl.read_csv(CLEAN.encode()).write_excel(tmp_path / "t.xlsx", include_header=False)
    for path in (saved(BODY), saved("column_1,column_2,column_3\n" + BODY, "named.csv"), tmp_path / "t.xlsx"):
        assert found.again(path).content == found.content


@pytest.mark.parametrize("title", [[], [["Columns of this workbook"], []]])
def test_a_sheet_that_describes_the_columns_is_passed_over(tmp_path, title):
    book = openpyxl.Workbook()
    for row in [*title, ["y", "Whether it failed"], ["a", "Temperature"], ["b", "Flow"]]:
        book.active.append(row)
    data = book.create_sheet("Data")
    for line in CLEAN.split():
        data.append(line.split(","))
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx")["a"] == [2.5, 1.25, 3, -1]


def test_formulas_that_a_library_left_at_zero_are_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["a", "twice", "y"], [1, "=2*A2", "p"], [2, "=2*A3", "q"]]):
            sheet.write_row(number, 0, row)
    with pytest.raises(DataError, match=r"row 2, column 'twice'.*Open the workbook in a spreadsheet"):
        read(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx", drop=["twice"])["a"] == [1, 2]


def test_a_cell_merged_both_ways_counts_in_each_place_and_a_remark_in_none(tmp_path):
    book = openpyxl.Workbook()
    for row in [["a", "b", "y"], [1, 2.5, "p"], [7, None, "q"], [None, None, "p"], ["Measured in May"]]:
        book.active.append(row)
    book.active.merge_cells("A3:B4")
    book.active.merge_cells("A5:C6")
    book.save(tmp_path / "t.xlsx")
    found = read(tmp_path / "t.xlsx")
    assert (found["a"], found["b"], found.labels) == ([1, 7, 7], [2.5, 7, 7], ["p", "q", "p"])


def test_labels_that_are_one_number_are_named_and_can_be_kept_apart(saved):
    path = saved("a,y\n1,1.1\n2,1.10\n3,1\n4,1.0\n")
    assert read(path).dataset.classes == ("1", "1.1")
    assert "The labels '1.1', '1.10' are the same number" in read(path).said
    assert read(path).said.count("same number") == 1
    apart = read(path, categories=["y"])
    assert apart.labels == apart.again(path).labels == ["1.1", "1.10", "1", "1"]
    assert "same number" not in apart.said


def test_na_can_be_a_class(saved):
    path = saved("a,y\n1,EU\n2,NA\n3,AS\n4,\n")
    assert "If 'NA' is a class, keep it with --categories y." in read(path).said
    kept = read(path, categories=["y"])
    assert kept.labels == kept.again(path).labels == ["EU", "NA", "AS"]


def test_boolean_labels_have_one_spelling(saved):
    frame = pl.DataFrame({"a": [1, 2], "y": [True, False]})
    for data in (frame, saved("a,y\n1,True\n2,False\n"), saved("a,y\n1,TRUE\n2,FALSE\n", "excel.csv")):
        assert read(data).labels == ["true", "false"]


@pytest.mark.parametrize(
    ("cells", "warning"),
    [
        (["94110", "02134", "10001"], "leading zeros: 'x'"),
        (["1000000016.97", "1000000013.98", "1000000016.06"], "equal in float32: 'x'"),
        (["0", "0.5", "07"], None),
        (["1000000016.97"] * 3, None),
    ],
)
def test_digits_that_a_number_loses_get_a_warning(column, cells, warning):
    said = read(column(*cells, *cells)).said
    assert warning in said if warning else "Warning" not in said
    assert "Warning" not in read(column(*cells, *cells), categories=["x"]).said


def test_gaps_that_give_the_label_away_get_a_warning():
    random = np.random.default_rng(0)
    returned = random.random(200) < 0.3
    remembered = returned & (random.random(200) < 0.9)
    desk = [random.choice(["F", "G"]) if is_filled else None for is_filled in remembered]
    table = pl.DataFrame({"a": random.normal(size=200), "desk": desk, "y": returned})
    assert "'desk' gives the label away by being empty" in read(table).said
    assert "Warning" not in read(table.with_columns(pl.col("desk").shuffle(0))).said


def test_ids_beyond_64_bits_stay_apart(saved):
    ids = [2**70, 2**70 + 1, 2**70, 2**64 + 1]
    rows = [json.dumps({"id": id_, "a": row, "y": "pq"[row % 2]}) for row, id_ in enumerate(ids)]
    assert read(saved("\n".join(rows), "t.jsonl"), group="id").dataset.groups.tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize(
    "empty", [{}, {"inner": {}}, np.empty((0, 0), [("field", object)]), np.empty((0, 0))]
)
def test_an_empty_matlab_variable_is_passed_over(tmp_path, empty):
    savemat(tmp_path / "t.mat", {"x": [[1.0], [2], [3]], "y": [[0], [1], [0]], "options": empty})
    assert read(tmp_path / "t.mat").labels == ["0", "1", "0"]


def test_a_damaged_parquet_file_is_refused_even_if_the_reader_panics(tmp_path, saved):
    pl.DataFrame({"x": np.arange(50.0), "y": ["a", "b"] * 25}).write_parquet(tmp_path / "t.parquet")
    content, causes = (tmp_path / "t.parquet").read_bytes(), set()
    for place in range(4, len(content) - 8):
        damaged = saved(content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :], "t.parquet")
        try:
            (table := open_table(damaged, [], "utf-8")).whole(table.columns)
        except DataError as error:
            causes.add(type(error.__cause__))
        if pl.exceptions.PanicException in causes:
            break
    assert causes


def test_an_image_of_another_format_is_left_out_of_a_folder_and_named(tmp_path):
    for name in ("ok/1.png", "ok/2.bmp", "worn/1.jpg", "worn/2.GIF"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / name)
    found = read(tmp_path, images={"photo": "photo"})
    assert found.labels == ["ok", "worn"]
    assert "left out 2 of 4 images, for not being PNG, JPEG or WebP: 'ok/2.bmp', 'worn/2.GIF'" in found.said
