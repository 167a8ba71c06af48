"""Parquet, JSON Lines, DataFrames, arrays and MATLAB files."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import io, sparse

from demur_model.errors import DataError
from demur_training.data import limits
from tests.support.pumps import pump_table
from tests.support.tables import read

PUMPS = pump_table(12).with_columns(pl.col("temp", "line", "running").shift(1))
X = np.arange(12.0).reshape(4, 3)
Y = np.array([1, 2, 1, 2])


def written(write, name):
    def save(folder):
        write(folder / name)
        return folder / name

    return save


def sparse_lines(path):
    rows = ({key: cell for key, cell in row.items() if cell is not None} for row in PUMPS.to_dicts())
    path.write_text("\n\n".join(map(json.dumps, rows)))


def pandas_table():
    return pd.DataFrame(PUMPS.to_dict(as_series=False))


FORMS = {
    "parquet": written(PUMPS.write_parquet, "t.PARQUET"),
    "parquet with an index": written(PUMPS.with_row_index("__index_level_0__").write_parquet, "t.parquet"),
    "json lines": written(PUMPS.write_ndjson, "t.jsonl"),
    "json lines without gaps": written(sparse_lines, "t.jsonl"),
    "json lines with NaN": written(
        lambda path: path.write_text("\n".join(map(json.dumps, pandas_table().to_dict("records")))), "t.jsonl"
    ),
    "xlsx": written(PUMPS.write_excel, "t.XLSX"),
    "pandas' csv": written(lambda path: pandas_table().to_csv(path), "t.csv"),
    "pandas' xlsx": written(lambda path: pandas_table().to_excel(path), "t.xlsx"),
    "polars": lambda _: PUMPS,
    "polars, other types": lambda _: PUMPS.cast(
        {"line": pl.Categorical, "temp": pl.Decimal(9, 2), "pressure": pl.Int32, "vib_0": pl.Float32}
    ),
    "pandas": lambda _: pandas_table(),
    "pandas, nullable": lambda _: pandas_table().convert_dtypes().astype({"line": "category"}),
    "pandas, objects": lambda _: pandas_table().astype(object).set_index("state"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_csv_file(tmp_path, form):
    PUMPS.write_csv(tmp_path / "clean.csv")
    clean, data = read(tmp_path / "clean.csv", "state"), FORMS[form](tmp_path)
    found = read(data, "state")
    assert (found.columns, found.labels) == (clean.columns, clean.labels)
    assert all(found[name] == clean[name] for name in clean.columns)
    assert clean.again(data).content == clean.content


def test_a_dataframes_categories_are_categories_whatever_they_look_like():
    frame = pd.DataFrame({0: pd.Categorical([3, 10, None]), "y": list("aba")})
    assert read(frame)["0"] == ["3", "10", None]


@pytest.mark.parametrize(
    "layout", [X, np.asfortranarray(X), X.astype(">f4"), X.astype(np.float16), X.astype(str)]
)
def test_each_array_is_a_view(tmp_path, small_chunks, layout):
    arrays = {"pix": layout, "line": np.array([b"A", b"B", b"A", b"B"]), "y": Y[:, None], "rate": 50}
    np.savez_compressed(tmp_path / "t.npz", **arrays)
    for data in (arrays, tmp_path / "t.npz"):
        found = read(data)
        assert found.views == {"pix": ["pix_0", "pix_1", "pix_2"], "line": ["line"]}
        assert (found["pix_1"], found["line"], found.labels) == ([1, 4, 7, 10], list("ABAB"), list("1212"))
        assert found.again(data).content == found.content


def test_arrays_are_chosen_by_name_or_by_column():
    arrays = {"a": X, "b": X, "y_1": Y, "y_2": Y, "class_names": ["p", "q"]}
    assert list(read(arrays, "y_1", drop=["y_*", "b", "class_names"]).views) == ["a"]
    found = read(arrays, "y_1", views={"v": ["a", "b_2"]})
    assert found.views == {"v": ["a_0", "a_1", "a_2", "b_2"]}


def test_a_masked_cell_is_missing():
    assert read({"x": np.ma.masked_equal([1, -999, 3, 4], -999), "y": Y})["x"] == [1, None, 3, 4]


def test_an_array_wider_than_the_models_is_pointed_out():
    assert (
        "has 3 columns, and the model reads only 2"
        in read({"a": X[:, :2], "y": Y}).again({"a": X, "y": Y}).said
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"a": X[:3], "y": Y}, "'a' has 3 rows, but 'y' has 4"),
        ({"a": X.T, "y": Y}, "Transpose it"),
        ({"a": X, "y": np.eye(4)}, "'y' has 4 values a row"),
        ({"a": np.zeros((4, 8, 8)), "y": Y}, "--image NAME=COL"),
        ({"a": [[1], [1, 2], [], []], "y": Y}, "several values a cell"),
        ({"a": X * 1j, "y": Y}, "complex128"),
        ({"a": sparse.csr_array(X), "y": Y}, "not an array"),
        (pl.DataFrame({"a": [[1], [2]], "y": [1, 2]}), "several values a cell"),
        (pd.DataFrame([[1, 2, 3]], columns=["a", "a", "y"]), "duplicate column names"),
        (X, "not ndarray"),
    ],
)
def test_data_that_is_no_table_is_named(data, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(data)


class LeavesATrace:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_nothing_is_unpickled(tmp_path):
    np.savez(path := tmp_path / "t.npz", a=X, y=Y, extra=np.array([LeavesATrace(tmp_path / "trace")] * 4))
    with pytest.raises(DataError, match="never unpickles"):
        read(path)
    assert list(read(path, drop=["extra"]).views) == ["a"]
    assert not (tmp_path / "trace").exists()


def cells(*values):
    return np.fromiter(values, object)


def test_matlab_cell_arrays_are_views_in_either_direction(tmp_path):
    square = np.arange(16.0).reshape(4, 4)
    for turn in (np.asarray, np.transpose):
        io.savemat(path := tmp_path / "t.mat", {"X": cells(turn(X), sparse.csc_array(turn(square))), "gt": Y})
        found = read(path, "gt")
        assert list(found.views) == ["X1", "X2"]
        assert (found["X1_1"], found["X2_1"], found.labels) == ([1, 4, 7, 10], [1, 5, 9, 13], list("1212"))
        assert found.again(path).content == found.content


def test_matlab_structs_and_text_are_read(tmp_path):
    io.savemat(path := tmp_path / "t.mat", {"data": {"a": X, "y": cells("ok", "worn", "", "ok")}, "fs": 50})
    found = read(path)
    assert (found["a_0"], found.labels) == ([0, 3, 9], ["ok", "worn", "ok"])


def test_a_newer_matlab_file_says_how_to_save_it(saved):
    with pytest.raises(DataError, match="-v7"):
        read(saved(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400), "t.mat"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("t.npz", lambda path: np.savez(path, a=X, y=Y)),
        ("t.mat", lambda path: io.savemat(path, {"a": X, "y": Y})),
        ("t.parquet", PUMPS.write_parquet),
        ("t.xlsx", PUMPS.write_excel),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, write):
    write(path := tmp_path / name)
    for content in (path.read_bytes()[:-40], b"x,y\n1,a\n" * 30):
        path.write_bytes(content)
        with pytest.raises(DataError, match="is damaged"):
            read(path)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ('{"x": "high", "y": 1}', "row 4, column 'x': 'high'"),
        ('{"x": 1,', "row 4: the line"),
        ("[1]", "row 4"),
    ],
)
def test_a_fault_in_json_lines_names_its_line(saved, last, message):
    with pytest.raises(DataError, match=message):
        read(saved('{"x": 1, "y": 1}\n\n{"x": 2.5, "y": 2}\n' + last, "t.jsonl"))


@pytest.mark.parametrize(
    ("limit", "most", "form"),
    [
        ("ROWS", 11, "pandas' csv"),
        ("ROWS", 11, "parquet"),
        ("COLUMNS", 11, "json lines"),
        ("CELLS", 100, "polars"),
        ("VIEWS", 5, "polars"),
        ("CLASSES", 2, "polars"),
        ("CATEGORIES", 2, "polars"),
        ("LINE_CHARACTERS", 50, "pandas' csv"),
        ("WORKBOOK_BYTES", 999, "xlsx"),
    ],
)
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit, most, form):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(DataError, match=f"than the limit of {most}\\."):
        read(FORMS[form](tmp_path), "state", views_by_prefix=True)


def test_the_manual_states_every_limit():
    page = (Path(__file__).parents[3] / "docs/data.md").read_text(encoding="utf-8")
    for name, value in vars(limits).items():
        if name.isupper():
            assert (f"| {value // 10**6:,} MB |" if name.endswith("BYTES") else f"| {value:,} |") in page, (
                name
            )
