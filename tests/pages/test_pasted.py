import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur_model.errors import InstanceError
from demur_model.runtime import Model
from demur_model.views import SignalView
from demur_service.pages.pasted import read_pasted, read_signal
from demur_service.pages.readings import readings_of
from tests.support.pumps import pump_table
from tests.support.voting_model import voting_model

MANIFEST = Model(voting_model(), "votes").manifest


@pytest.mark.parametrize(
    "text",
    [
        "1,5\tNA\t\r\n",
        "1,5;NA;",
        '"1,5",NA,',
        "c\t1,5\tNA\t",
        '\ufeffnote\t Left_2\tleft_1\tleft_0\r\n"two\nlines\t"\t\tNA\t1,5\r\n',
    ],
)
def test_cells_stay_as_they_were_written(text):
    assert read_pasted(MANIFEST, text, [])["instance"] == {"left": ["1,5", "NA", ""]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("left_0\tleft_1\tleft_2\n", "has no rows"),
        ("7\t1\t2\t3", "4 cells, and the model 3 columns"),
        ("a\t1\t2\tb", "4 cells, and the model 3 columns"),
        ("left_0\tleft_1\n1\t2", "no column 'left_2'"),
        ("left_0,left_1,left_2\n1,5,2,3", "has 4 cells, but the header has 3"),
    ],
)
def test_a_row_that_could_land_in_the_wrong_columns_is_refused(text, cause):
    with pytest.raises(InstanceError, match=cause):
        read_pasted(MANIFEST, text, [])


@pytest.mark.parametrize(("separator", "marks"), [(";", ".,"), ("\t", ".,"), ("\t", ",."), (",", ",.")])
def test_a_row_pasted_alone_gets_the_answer_that_it_gets_in_its_file(pump_model, tmp_path, separator, marks):
    """Every number has three digits after its last mark, so one row can't tell a thousand from a fraction."""
    model, table = demur.load(pump_model), pump_table(12, seed=3).drop("state")

    def written(cell, is_first):
        if not isinstance(cell, float):
            return "" if cell is None else str(cell)
        digits = 1 if is_first else 0 if cell > 1000 else 3
        return '"{}"'.format(f"{cell:,.{digits}f}".translate(str.maketrans(",.", marks)))

    header = separator.join(table.columns)
    lines = [
        separator.join(written(cell, not row) for cell in cells) for row, cells in enumerate(table.rows())
    ]
    (path := tmp_path / "pumps.csv").write_text("\n".join([header, *lines]))
    arguments = ["predict", pump_model, path, "-o", tmp_path / "out.parquet"]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    pasted = [read_pasted(model.manifest, f"{header}\n{line}")["instance"] for line in lines]
    vacuities = [each.vacuity for each in model.predict(pasted).predictions]
    assert vacuities == pytest.approx(
        pl.read_parquet(tmp_path / "out.parquet")["vacuity"].to_list(), abs=1e-5
    )


def test_a_number_that_only_its_column_settles_gets_a_note(pump_model):
    manifest = demur.load(pump_model).manifest
    pasted = read_pasted(manifest, "70\t200.123", from_focus=["temp", "pressure"])
    assert (pasted["cells"], "taken as 200123" in pasted["notes"][0]) == (["70", "200123"], True)
    settled = read_pasted(manifest, "70.5\t200.123", from_focus=["temp", "pressure"])
    assert settled == {"cells": ["70.5", "200.123"], "notes": []}
    typed = readings_of(manifest.views, {"process": [70, "200.123", None, None]})
    assert typed["process"][1] == {"value": 200.123, "likelier": 200123}


@pytest.mark.parametrize("channels", [1, 3])
def test_a_signal_is_read_from_rows_columns_or_json(channels):
    view = SignalView(name="wave", columns=["wave"], channels=channels, length=16)
    readings = np.arange(16.0 * channels).reshape(channels, 16) / 4 + 1
    texts = [str(readings.tolist())]
    for separator, mark in (("\t", ","), (";", ","), (",", "."), (", ", "."), (" ", ".")):
        across, down = (
            "".join(separator.join(map(str, line)).replace(".", mark) + "\r\n" for line in lines.tolist())
            for lines in (readings, readings.T)
        )
        texts += [across, down, separator.join("xyz"[:channels]) + "\n" + down]
    for text in texts:
        assert np.reshape(read_signal(view, text), (channels, 16)) == pytest.approx(readings), text
    with pytest.raises(InstanceError, match="has 3 readings, but the model takes"):
        read_signal(view, "1\n2\n3")
