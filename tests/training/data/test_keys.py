"""Labels, groups and times."""

import datetime
import re

import polars as pl
import pytest

from demur_model.errors import DataError
from tests.support.tables import read


def labelled(*labels):
    return {"x": [0.5] * len(labels), "y": list(labels)}


def keyed(*keys):
    return {"x": [0.5] * len(keys), "key": list(keys), "y": ["a", "b", "a", "b"][: len(keys)]}


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["10", "2", "-1", "2.0", "+2", "2,0"], ("-1", "2", "10")),
        (["1.000000000000000000e+00", "0,5", "0.50"], ("0.5", "1")),
        ([1.0, 100.0, float("nan")], ("1", "100")),
        ([2**62, 2**62 + 1], (str(2**62), str(2**62 + 1))),
        (["f10", "f2", "1.0", "1", " f2 "], ("1", "f2", "f10")),
        (["007", "7"], ("007", "7")),
        (["None", "leak", "NA"], ("leak", "None")),
        (["1", "2", "None", "-"], ("1", "2")),
        (["+", "-"], ("+", "-")),
        ([True, False, None], ("false", "true")),
    ],
)
def test_classes_are_named_and_ordered(labels, classes):
    assert read(labelled(*labels)).dataset.classes == classes


def test_rows_without_a_label_are_counted_and_never_parsed(saved):
    found = read(saved("x,y\n1,a\nbroken,\n3,b\n4,N/A\n"))
    assert found["x"] == [1, 3]
    assert "Left out 2 rows with no label (empty or 'N/A'); the first is row 3" in found.said


@pytest.mark.parametrize("other", ["OK", "ok.", "ｏｋ"])
def test_labels_that_look_alike_stay_apart_with_a_warning(other):
    found = read(labelled("ok", "ok", other))
    assert len(found.dataset.classes) == 2
    assert "differ only in case" in found.said
    assert "1 class has a single row" in found.said


def test_labels_that_are_no_classes_are_refused():
    with pytest.raises(DataError, match="one class, '1'"):
        read(labelled("1", "1.0"))
    with pytest.raises(DataError, match="not a measurement"):
        read(labelled(*(index / 7 for index in range(40))))


def test_a_models_classes_are_found_in_other_spellings_and_new_ones_come_last():
    again = read(labelled("01", "5")).again(labelled(5.0, 3.0, 1.0))
    assert (again.dataset.classes, again.labels) == (("01", "5", "3"), ["5", "3", "01"])
    truths = pl.DataFrame({"x": [1, 2], "y": [True, False]})
    assert read(labelled("TRUE", "FALSE")).again(truths).labels == ["true", "false"]


def test_groups_are_told_apart_exactly_and_remembered():
    found = read(keyed("9007199254740993", "9007199254740992", "7", "7.0"), group="key")
    assert found.dataset.groups.tolist() == [0, 1, 2, 2]
    assert found.views == {"x": ["x"]}
    assert found.again(keyed("p", "q", "p")).dataset.groups.tolist() == [0, 1, 0]
    assert found.again(keyed("p", "q", "p"), group="x").dataset.groups.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "times",
    [
        ["100", "9", "20"],
        ["1700000000000000003", "1700000000000000001", "1700000000000000002"],
        ["45352,50001", "45352,25", "45352,5"],
        ["2024-10-01", "2024-9-1", "2024-09-02 08:00"],
        ["2024-01-01T12:00:00.5Z", "2024-01-01T13:00:00+02:00", "2024-01-01T06:30:00-05:00"],
        ["01.03.2024 00:00", "13.01.2024 10:00", "02.02.2024 09:00"],
        ["1/13/2024 1:00 PM", "1/13/2024 12:30 AM", "1/13/2024 12:30 PM"],
        ["01-Jan-25 00:00:00", "02-Feb-24 10:00:00", "01-Dec-24 09:00:00"],
        ["April 1, 2024", "Jan 15, 2024", "3 March 2024"],
        ["03/01/2024", "01/01/2024", "02/01/2024"],
        ["2025-01", "2024-02", "2024-11"],
        ["13:00:00", "9:00:00", "10:00:00"],
        [datetime.date(2024, 3, 1), datetime.date(2023, 1, 1), datetime.date(2024, 1, 1)],
    ],
    ids=lambda times: str(times[0]),
)
def test_times_are_ranked(times):
    assert read(pl.DataFrame(keyed(*times)), time="key").dataset.times.tolist() == [2, 0, 1]


def test_equal_times_tie_and_rows_means_file_order():
    assert read(keyed(5, 5, 1), time="key").dataset.times.tolist() == [1, 1, 0]
    assert read(keyed(5, 5, 1), time="rows").dataset.times.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("role", "keys", "message"),
    [
        ("time", ["01/02/2024", "02/01/2024"], "'01/02/2024' is ambiguous"),
        ("time", ["2024-01-01", "soon"], "row 2, column 'key': 'soon' is not a time"),
        ("time", ["2024-01-01", "2024-02-30"], "'2024-02-30' is not a time"),
        ("time", ["1", "2", "soon"], "'soon' is not a number"),
        ("time", ["2024-01-01", ""], "row 2, column 'key': the time is missing"),
        ("group", ["p", "NA"], "row 2, column 'key': the group is missing"),
    ],
)
def test_a_key_that_would_split_the_rows_wrongly_is_refused(role, keys, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(keyed(*keys), **{role: "key"})
