"""A cell means the same in a file, a DataFrame, a flat row and an instance."""

import csv
import datetime
import decimal
import json
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur_model.errors import DataError, InstanceError
from demur_model.frames import rows_of
from demur_model.instances import Packer, to_tensors
from demur_model.runtime import Model
from demur_model.views import Column, TableView
from demur_model.views.dates import PARTS
from demur_training.data.columns.known import KnownColumns
from demur_training.data.formats import open_table
from demur_training.reporter import Reporter
from tests.support.programs import ROOT

REFUSED = "refused"
OTHER = Column(name="other", mean=0, spread=1)
COLUMNS = {
    "number": Column(name="x", mean=5, spread=2),
    "zero or one": Column(name="x", mean=0.5, spread=0.5),
    "empty in training": Column(name="x"),
    "boolean": Column(name="x", kind="boolean"),
    "codes": Column(name="x", kind="category", categories=["0.1", "2", "02134", "07", "007"]),
    "words": Column(name="x", kind="category", categories=["+", "none", "Zürich", "true", "1"]),
    "yes or no": Column(name="x", kind="category", categories=["no", "yes"]),
    "date": Column(name="x", kind="date", date_parts=list(PARTS)),
    "day first": Column(name="x", kind="date", date_parts=list(PARTS), day_first=True),
}
TEXTS = (
    "| |NA|n/a|None|none|nil|-|+|NaN|+nan|inf|-Infinity|1e39|1_0|٣|2134|02134|2|2.0|2,0|7|07| 0.10 |1|0|TRUE|"
    "no|wahr|Zu\u0308rich|1,234|1.234|1,234.5|1.234,5|1 234,5|1'234|1,23,456|−3|1,5E-03|.5|5.|0x1|2024-03-31|"
    "2024-03-31T14:05+02:00|03/04/2024|13/04/2024|04/13/2024|2024-02-30|soon"
)
TYPED = [
    *[None, True, False, 0, 1, 2, 7, 2134, 2.0, 0.1, -1e-5, 1e39, np.nan, np.inf, np.float32(0.1)],
    *[decimal.Decimal("2.00"), datetime.date(2024, 3, 31), datetime.timedelta(seconds=2)],
    datetime.datetime(2024, 3, 31, 14, 5),
    datetime.datetime(2024, 3, 31, 14, 5, tzinfo=datetime.UTC),
]


def outcome(read):
    try:
        return str(read()[0, 0])
    except (DataError, InstanceError):
        return REFUSED


def as_a_table(view, data):
    table = open_table(data, ["x"], "utf-8")
    [chunk] = table.chunks(["x", "other"])
    return KnownColumns([view], table, Reporter(quiet=True)).encode(chunk)[0].rows


def readings(column, value, folder=None):
    """With a folder, from files too."""
    view = TableView(name="v", columns=[column, OTHER])
    packer, row = Packer([view]), {"x": value, "other": 1}
    frames = [pl.DataFrame({"x": [value], "other": [1]}), pd.DataFrame([row])]
    tables = [*frames]
    if folder:
        frames[0].write_parquet(folder / "row.parquet")
        tables.append(folder / "row.parquet")
    if folder and isinstance(value, str):
        with (folder / "row.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, quoting=csv.QUOTE_ALL).writerows([row, row.values()])
        tables.append(folder / "row.csv")
    flat = [[row], *map(rows_of, frames)]
    return {
        *(outcome(lambda data=data: as_a_table(view, data)) for data in tables),
        *(outcome(lambda rows=rows: packer.stack(packer.pack_rows(rows))["v"]) for rows in flat),
        *(
            outcome(lambda cells=cells: to_tensors([view], [{"v": cells}])["v"])
            for cells in (row, [value, 1])
        ),
    }


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_way_in_reads_a_cell_alike(kind, tmp_path):
    for value in [*TEXTS.split("|"), *TYPED]:
        assert len(found := readings(COLUMNS[kind], value, tmp_path if kind == "codes" else None)) == 1, (
            value,
            found,
        )


def test_any_jumble_of_digits_and_marks_is_read_alike():
    chance, view = random.Random(0), TableView(name="v", columns=[COLUMNS["number"], OTHER])
    pieces = ["1", "12", "234", "000", "0", ",", ",", ".", ".", " ", "'", "-", "+", "e", "−"]
    outcomes = []
    for _ in range(400):
        text = "".join(chance.choices(pieces, k=chance.randint(1, 6)))
        outcomes.append(outcome(lambda text=text: to_tensors([view], [{"v": [text, 1]}])["v"]))
        frame = pl.DataFrame({"x": [text], "other": [1]})
        assert outcome(lambda frame=frame: as_a_table(view, frame)) == outcomes[-1], text
    assert 100 < outcomes.count(REFUSED) < 300


@pytest.mark.parametrize(
    ("kind", "value", "cell"),
    [
        ("codes", "2134", 2),
        ("codes", 2134, 2),
        ("codes", 2.0, 1),
        ("codes", "7", -1),
        ("codes", "NA", np.nan),
        ("codes", "", np.nan),
        ("number", "12,5", 12.5),
        ("number", "1,234", REFUSED),
        ("number", True, REFUSED),
        ("boolean", "Yes", 1),
        ("date", "2024-03-31T14:05+02:00", 2 * 168 + 6 * 24 + 14),
        ("date", "1/13/2025 12:30 AM", 0),
        ("date", "03/04/2024", REFUSED),
        ("day first", "03/04/2024", 3 * 168 + 2 * 24),
        ("day first", "04/13/2024", REFUSED),
    ],
)
def test_what_a_cell_means(kind, value, cell, tmp_path):
    assert readings(COLUMNS[kind], value, tmp_path) == {cell if cell == REFUSED else str(float(cell))}


@pytest.fixture
def packer():
    number, code = Column(name="temp", mean=0, spread=9), COLUMNS["codes"]
    return Packer([TableView(name="a", columns=[number]), TableView(name="b", columns=[code, number])])


def test_a_flat_row_fills_every_view_and_other_columns_are_ignored(packer):
    rows = [{"x": "2", "temp": 5, "_id": 1, "note": [1]}, {" x ": None, "\ufefftemp": None}]
    assert packer.pack_rows(rows) == packer.pack([{"a": [5], "b": ["2", 5]}, {}])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"x": 1, "tmp": 2}, r"row 7: column 'temp' is absent \(is it 'tmp'\?\)"),
        ({"x": 1, "temp": "hot"}, "row 7, view 'a': column 'temp' must be a number"),
        ({"x": [1], "temp": 1}, "column 'x' must be a string"),
        ([1, 2], "row 7: must be an object"),
    ],
)
def test_a_bad_row_is_named(packer, row, cause):
    with pytest.raises(InstanceError, match=cause):
        packer.pack_rows([row], first=7)


def test_the_gaps_and_the_named_index_of_pandas_are_read():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int64"),
            "c": pd.Categorical(["a", None]),
            "t": [pd.NaT] * 2,
            "_id": [7, 8],
        }
    )
    assert rows_of(frame.set_index("_id")) == [
        {"_id": 7, "n": 1, "c": "a", "t": None},
        {"_id": 8, "n": None, "c": None, "t": None},
    ]
    with pytest.raises(InstanceError, match="two columns named 'n'"):
        rows_of(frame[["n", "n"]])


def test_a_row_of_a_tensor_turns_back_into_a_value_that_gives_it():
    table = TableView(name="v", columns=[c.model_copy(update={"name": name}) for name, c in COLUMNS.items()])
    cells = np.float32([0.1, 1, np.nan, 1, 2, -1, 0, 2015, 700])
    np.testing.assert_array_equal(table.to_row(table.from_row(cells)), cells)
    media = ROOT / "tests/fixtures/format-1/media.onnx"
    instance = json.loads(media.with_suffix(".json").read_text())["instances"][0]
    for view in Model.load(media).manifest.views:
        row = view.to_row(instance[view.name])
        np.testing.assert_allclose(view.to_row(json.loads(json.dumps(view.from_row(row)))), row, atol=0.5)
        assert view.from_columns(list(view.to_columns(instance[view.name]).values())) == instance[view.name]
