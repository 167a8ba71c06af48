"""What a cell means: numbers, booleans and categories, in training and for a trained model."""

import re

import polars as pl
import pytest

from demur_model.errors import DataError
from demur_model.views import Column
from tests.support.tables import read

UNSEEN = -1


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "5"], [1.234, 5]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1,234", "12,3456"], [1.234, 12.3456]),
        (["1,234", "2,345.5", "7.5"], [1234, 2345.5, 7.5]),
        (["1,234", "1,234,567"], [1234, 1234567]),
        (["1.234", "2.345,5", "7,5"], [1234, 2345.5, 7.5]),
        (["1,23,456", "1,234"], [123456, 1234]),
        (["1 234,5", "1\u202f234", "1'234.5"], [1234.5, 1234, 1234.5]),
        (["1,5E-03", "+2", ".5", "007"], [0.0015, 2, 0.5, 7]),
    ],
)
def test_numbers_have_their_value(column, cells, values):
    assert read(column(*cells))["x"] == values


@pytest.mark.parametrize(
    "cells", [["987", "1,234"], ["12.5", "1,234"], ["12,5", "1.234"], ["0,5", "1,234", "2,345.5"]]
)
def test_an_ambiguous_number_is_refused(column, cells):
    with pytest.raises(DataError, match=f"row 3, column 'x': '{cells[1]}' is ambiguous"):
        read(column(*cells))


def test_semicolons_or_other_columns_settle_a_mark(column, saved):
    assert read(column("1,234", "2", separator=";"))["x"] == [1.234, 2]
    assert read(saved('x,z,y\n"1,234","0,5",a\n2,1,b\n'))["x"] == [1.234, 2]
    with pytest.raises(DataError, match="ambiguous"):
        read(saved("x;z;y\n1,234;0.5;a\n2;1;b\n"))


def test_addresses_do_not_turn_dots_into_thousands(saved):
    assert read(
        saved("x,host,y\n1.234,10.100.200.250,a\n2.345,local,b\n3.456,local,a\n"), categories=["host"]
    )["x"] == [1.234, 2.345, 3.456]


def test_a_mark_whose_use_changes_further_down_is_refused(column, small_chunks):
    with pytest.raises(DataError, match=r"row 5, column 'x': '2,345\.5' is ambiguous"):
        read(column("1,234", "2", "3", "2,345.5", separator=";"))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "3", "4", "high"], "row 6, column 'x': 'high' is not a number"),
        (["0", "0", "0", "off"], "row 5, column 'x': 'off'"),
        (["1.5", "2.5", "3.5", *["I/O Timeout"] * 9], "row 5, column 'x': 'I/O Timeout'"),
        (["°C", "1", "2", "3"], "If this row holds units"),
        (["1", "2", "<0.5"], "'<0.5' is not a number"),
        (["1", "2", "true"], "'true' is not a number"),
        (["1", "2", "2024-03-01"], "'2024-03-01' is not a number"),
        ([f"{weight}.5 kg" for weight in range(8)], "Put a unit in the column's name"),
        ([f"{share}%" for share in range(30)], "row 2, column 'x': '0%'"),
        ([f"${price}.99" for price in range(8)], "'$0.99' is not a number"),
        (["1", "-inf"], "'-inf' is infinite"),
        (["1", "1e39"], "beyond the range of float32"),
    ],
)
def test_a_word_among_numbers_stops_the_run(column, small_chunks, cells, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(column(*cells))


def test_infinity_in_a_typed_column_stops_the_run():
    with pytest.raises(DataError, match="row 2, column 'x': 'inf' is infinite"):
        read(pl.DataFrame({"x": [1.0, float("inf")], "y": ["a", "b"]}))


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "12", "A", "B", "C"], ["007", "12", "A", "B", "C"]),
        (["1.0", "A", "B", "C", "1"], ["1", "A", "B", "C", "1"]),
        (["yes", "no", "NA"], ["yes", "no", None]),
        (["none", "low", "None"], ["none", "low", None]),
        (["+", "-", "?"], ["+", "-", None]),
        (["Na", "K", "NA"], ["Na", "K", None]),
        (["10 mg", "20 mg", "10 mg"], ["10 mg", "20 mg", "10 mg"]),
        (["TRUE", "true", "unknown"], ["true", "true", "unknown"]),
        (["True", "0", "1.0", "false"], [1, 0, 1, 0]),
    ],
)
def test_words_are_categories_or_booleans(column, small_chunks, cells, values):
    assert read(column(*cells))["x"] == values


def test_codes_are_categories_when_the_user_says_so(column):
    found = read(column("10", "2.0", "2", "4A", "None"), categories=["x"])
    assert found.columns["x"].categories == ("2", "10", "4A", "None")
    assert read(column("1", "2"), categories=["x"]).columns["x"].kind == "category"


def test_doubtful_categories_are_pointed_out(column):
    said = read(column("Low", "low", "None")).said
    assert "read as missing: 'None'" in said
    assert "'Low', 'low' are separate categories" in said


@pytest.mark.parametrize(
    ("trained_on", "given", "values"),
    [
        (["007", "A", "B"], ["007"], ["007"]),
        (["007", "A", "B"], ["7", "7.0"], ["007", "007"]),
        (["007", "07", "A", "B", "C"], ["7", "07"], [UNSEEN, "07"]),
        (["1", "A", "B"], ["1.0", " A "], ["1", "A"]),
        (["A", "B"], ["C", "a", "3", "none"], [UNSEEN] * 4),
        (["A", "B"], ["", "NA", "None"], [None] * 3),
        (["+", "-"], ["-"], ["-"]),
        (["yes", "no"], ["TRUE", "0"], ["yes", "no"]),
        (["true", "false"], ["1", "0.0", "Yes", "FALSCH", "NaN"], [1, 0, 1, 0, None]),
        (["0", "1", "1"], ["TRUE", "false", "1"], [1, 0, 1]),
        (["1.5", "2"], ["", ""], [None, None]),
    ],
)
def test_a_trained_column_keeps_its_kind(column, trained_on, given, values):
    assert read(column(*trained_on)).again(column(*given))["x"] == values


def test_a_trained_category_is_found_in_a_column_of_numbers(column):
    trained = read(column("1", "2", "A", "B", "C"))
    assert trained.again(pl.DataFrame({"x": [2.0, None, 3.0], "y": ["a"] * 3}))["x"] == ["2", None, UNSEEN]


@pytest.mark.parametrize(
    ("trained_on", "given", "message"),
    [
        (["1.5", "2"], "high", "row 2, column 'x': 'high' is not a number"),
        (["1.5", "2"], "true", "'true' is not a number"),
        (["1.5", "2"], "1,234", "'1,234' is ambiguous"),
        (["true", "false"], "2", "row 2, column 'x': '2' is not true or false"),
    ],
)
def test_one_row_that_does_not_fit_the_model_is_refused(column, trained_on, given, message):
    trained = read(column(*trained_on))
    with pytest.raises(DataError, match=message):
        trained.again(column(given))


def test_a_column_that_was_empty_in_training_takes_words_later(saved):
    trained = read(saved("x,remark,y\n1,,a\n2,,b\n"))
    assert "nothing is learned from: 'remark'" in trained.said
    assert trained.again(saved("x,remark,y\n1,checked,a\n"))["remark"] == [None]


def test_a_view_without_cells_is_missing_in_that_row(saved):
    found = read(saved("a_1,a_2,b_1,y\n1,,2,a\n,NaN,3,b\n,,,a\n"), views_by_prefix=True)
    assert found.dataset.present.tolist() == [[True, True], [False, True], [False, False]]


def test_a_category_is_found_with_a_space_that_does_not_break():
    column = Column(name="city", kind="category", categories=("Oslo", "St. Louis"))
    assert column.to_cell("St.\N{NO-BREAK SPACE}Louis") == 1
