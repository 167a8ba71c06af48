import csv
import io
import re
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from demur_model.errors import DataError, SettingsError
from demur_training.data.formats import open_table
from tests.support.tables import read

CLEAN = """température,flow,line,running,y
71.532,0.5,Zürich,true,ok
-3.25,1200,東京,false,usé
,12,,,ok
8.125,1e-07,Zürich,true,usé
"""
LINES = CLEAN.splitlines()


def lines(rows):
    return "".join(f"{row}\n" for row in rows)


def gaps_as(spelling):
    return CLEAN.replace(",12,,,", f"{spelling},12,{spelling},{spelling},")


RESAVINGS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "semicolons and decimal points": CLEAN.replace(",", ";"),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bars": CLEAN.replace(",", "|"),
    "quoted decimal commas": re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled returns": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "spaces": lines(f" {line.replace(',', ' ,  ')}\u00a0" for line in LINES),
    "every cell quoted": lines('"' + line.replace(",", '","') + '"' for line in LINES),
    "spaces around quotes": lines('"' + line.replace(",", '" , "') + '"' for line in LINES),
    "a title": "Pump export, March 2024\n\n" + CLEAN,
    "a padded title": "Pump export,,,,\n,,,,\n" + CLEAN,
    "a preamble that names the label": "# Site,Plant A\nTarget,y\n\n" + CLEAN,
    "a separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": "\n\n" + CLEAN.replace("ok\n", "ok\n\n") + ",,,,\n \n,,,,\n",
    "a row of totals": CLEAN + "Total,1212.5,,,\n",
    "a separator after every line": CLEAN.replace("\n", ",\n"),
    "a separator after the header": lines([LINES[0] + ",", *LINES[1:]]),
    "a separator after the rows": lines([LINES[0], *(line + "," for line in LINES[1:])]),
    "pandas' index": lines(f"{row - 1 if row else ''},{line}" for row, line in enumerate(LINES)),
    "an index saved twice": lines(
        f"{f'{row},{row}' if row else ',Unnamed: 0'},{line}" for row, line in enumerate(LINES)
    ),
    "a reset index": lines(f"{row * 3 or 'index'},{line}" for row, line in enumerate(LINES)),
    "R's row names": lines([LINES[0], *(f'"{row}",{line}' for row, line in enumerate(LINES[1:], 1))]),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "a spreadsheet's booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "a typographer's minus": CLEAN.replace("-3", "−3"),
    **{
        f"gaps as {gap}": gaps_as(gap)
        for gap in ("NA", "n/a", "NaN", "NULL", "None", "#N/A", "?", "-", r"\N")
    },
}


@pytest.fixture
def clean(saved):
    return read(saved(CLEAN, "clean.csv"))


def test_the_clean_file_has_its_values(clean):
    assert clean.labels == ["ok", "usé", "ok", "usé"]
    assert clean["température"] == [71.532, -3.25, None, 8.125]
    assert clean["flow"] == [0.5, 1200, 12, 1e-7]
    assert clean["line"] == ["Zürich", "東京", None, "Zürich"]
    assert clean["running"] == [1, 0, None, 1]
    assert [column.kind for column in clean.columns.values()] == ["number", "number", "category", "boolean"]
    assert clean.columns["flow"].mean == pytest.approx(303.125)
    assert clean.columns["température"].spread == pytest.approx(32.901, abs=1e-3)


@pytest.mark.parametrize("change", RESAVINGS)
def test_a_resaved_file_reads_as_the_clean_one(saved, clean, change):
    path = saved(RESAVINGS[change], "RESAVED.CSV")
    assert read(path).content == clean.content
    assert clean.again(path).content == clean.content


@pytest.mark.parametrize("change", ["empty rows", "every cell quoted", "semicolons and decimal commas"])
def test_the_size_of_chunks_changes_nothing(saved, clean, small_chunks, change):
    assert read(saved(RESAVINGS[change])).content == clean.content


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_needs_its_flag(saved, encoding):
    path = saved("é,y\n1,ü\n2,b\n".encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        read(path)
    assert read(path, encoding=encoding).labels == ["ü", "b"]


def test_another_encoding_is_noticed_far_down_and_without_a_mark(saved):
    for content in (b"x,y\n" + b"1,a\n" * 20_000 + b"2,\xe9\n", "x,y\n1,a\n2,b\n".encode("utf-16-le")):
        with pytest.raises(DataError, match="--encoding"):
            read(saved(content))


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(saved, encoding):
    with pytest.raises(SettingsError, match="not a text encoding"):
        read(saved(CLEAN), encoding=encoding)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,z,y\n1,2,a\n1,b\n3,4,a\n", "ragged rows: row 3 has 2 cells, but the header has 3"),
        ("x,z,y\n1,2,a\n\n1,5,2,b\n", "ragged rows: row 4 has 4 cells"),
        ("x,y,z\n1,a,\n1,5,b,\n", "ragged rows: row 3 has 4 cells"),
        ("x,y\n1,5,a\n2,5,b\n", "ragged rows: row 2 has 3 cells"),
        ("x,y\n" + "1,a,\n" * 300 + "1,5,b\n", "ragged rows: row 302"),
        ('x,y\n1,a\n2,"b\n3,a\n', "row 3: a quote"),
        ("x,z, x ,y\n1,2,3,a\n1,2,3,b\n", "duplicate column names: 'x'"),
        ('Title\n\nx,z,y\n1,"two\nlines",a\n2,c,b\nhigh,c,a\n', "row 7, column 'x': 'high' is not a number"),
        ("x,y\nbar,-\n", "empty in every row"),
        ("x,y\n", "has no rows"),
        ("\n \n", "is empty"),
        ("", "is empty"),
    ],
)
def test_a_fault_is_named(saved, content, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(saved(content))


def test_a_class_given_as_the_label_does_not_make_its_row_the_header(saved):
    with pytest.raises(DataError, match="no column 'usé' for --label"):
        read(saved(CLEAN), "usé")


def test_a_mistyped_label_gets_a_suggestion_under_a_title(saved):
    with pytest.raises(DataError, match="Did you mean 'running'"):
        read(saved("Export, March\n" + RESAVINGS["semicolons and decimal commas"]), "Runing")


def test_what_is_left_out_is_said(saved):
    assert "the header is row 3" in read(saved(RESAVINGS["a title"])).said
    assert "saved index" in read(saved(RESAVINGS["pandas' index"])).said


def test_a_path_that_is_no_table_is_named(saved, tmp_path):
    for path, message in [
        (tmp_path / "absent.csv", "No such file"),
        (tmp_path, "is a folder"),
        (saved(b"\x80\x04.", "table.pkl"), "It reads CSV"),
    ]:
        with pytest.raises(DataError, match=message):
            read(path)


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(*[st.text('a,;"\n\r\té', max_size=4)] * 2), max_size=5), st.sampled_from(",;\t"))
def test_cells_come_back_as_they_were_written(saved, small_chunks, rows, separator):
    rows = [(*row, "end") for row in rows]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([("x", "y", "z"), *rows])
    chunks = open_table(saved(text.getvalue()), ["x", "y"], "utf-8").chunks("xyz")
    assert [row for chunk in chunks for row in chunk.frame.rows()] == rows
