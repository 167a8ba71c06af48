import re

import numpy as np
import polars as pl
import pytest

from demur_model.errors import DataError, DemurError
from tests.support.tables import read


def table(*names):
    return pl.DataFrame(
        {**{name: [index, 0.5] for index, name in zip(np.arange(9.0), names, strict=False)}, "y": ["a", "b"]}
    )


SENSORS = table("vib_x_1", "vib_x_2", "mic_1", "temp", "unit")


@pytest.mark.parametrize(
    ("selection", "views"),
    [
        ({}, {"features": ["vib_x_1", "vib_x_2", "mic_1", "temp", "unit"]}),
        ({"drop": ["vib_*", "y"], "group": "unit", "time": "temp"}, {"features": ["mic_1"]}),
        (
            {"views_by_prefix": True, "group": "unit"},
            {"vib_x": ["vib_x_1", "vib_x_2"], "mic": ["mic_1"], "temp": ["temp"]},
        ),
        (
            {"views": {"b": ["temp", "vib_x_[2-9]"], "a": ["mic_?"]}},
            {"b": ["vib_x_2", "temp"], "a": ["mic_1"]},
        ),
        ({"views": {"all": ["*"]}, "drop": ["*_1"], "group": "unit"}, {"all": ["vib_x_2", "temp"]}),
        ({"views": {"a": ["temp", "unit"]}, "group": "unit"}, {"a": ["temp", "unit"]}),
    ],
)
def test_columns_become_views_in_file_order(selection, views):
    assert read(SENSORS, **selection).views == views


def test_unused_and_shared_columns_are_listed():
    said = read(SENSORS, views={"a": ["vib_*"], "b": ["vib_x_1", "mic_1"]}).said
    assert "Not used: 'temp', 'unit'" in said
    assert "The view 'b' shares 'vib_x_1'" in said


def test_a_name_is_never_taken_for_a_pattern_or_a_list(tmp_path):
    odd = table("T [°C]", "T C", "^T.*$", "Flow, l/min", "*")
    odd.write_parquet(path := tmp_path / "odd[1].parquet")
    for data in (odd, path):
        found = read(data, views={"a": ["T [°C]", "Flow", "l/min"], "b": ["^T.*$", "*"]})
        assert found.views == {"a": ["T [°C]", "Flow, l/min"], "b": ["^T.*$", "*"]}
        assert [found[name][0] for name in found.columns] == [0, 3, 2, 4]


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"label": "Y"}, "no column 'Y' for --label. Did you mean 'y'?"),
        ({"views": {"a": ["tmep"]}}, "no column 'tmep' for --view a. Did you mean 'temp'?"),
        ({"group": "units"}, "for --group. Did you mean 'unit'?"),
        ({"views": {"a": ["audio_*"]}}, "The glob 'audio_*' of --view a matches no column"),
        ({"drop": ["z*"]}, "The glob 'z*' of --drop matches no column"),
        ({"drop": ["*"]}, "no columns left"),
        ({"views": {"a": ["temp"]}, "drop": ["temp"]}, "The view 'a' is empty"),
        ({"views": {"a": ["temp", "y"]}}, "can't hold the label"),
        ({"group": "y"}, "is the label"),
        ({"views": {"a": ["temp"]}, "views_by_prefix": True}, "not both"),
        *(({"views": {name: ["temp"]}}, repr(name)) for name in ("joint", "belief", "_a", "demur.a")),
    ],
)
def test_a_wrong_choice_is_named(selection, message):
    with pytest.raises(DemurError, match=re.escape(message)):
        read(SENSORS, **selection)


def test_a_prefix_that_cannot_name_a_view_says_what_to_do():
    with pytest.raises(DemurError, match=r"'joint'.*--view"):
        read(table("joint_1", "joint_2"), views_by_prefix=True)


def test_a_model_finds_its_columns_by_name(saved):
    trained = read(saved("a,b,y\n1,2,p\n3,4,q\n"))
    assert trained.again(saved("y,note,b,note,a\np,x,2,x,1\nq,x,4,x,3\n")).content == trained.content
    assert trained.again(saved("Title\nA,B,Y\n1,2,p\n3,4,q\n")).content == trained.content
    with pytest.raises(DataError, match=r"no column 'b', which the model needs\. Did you mean 'bb'"):
        trained.again(saved("a,bb,y\n1,2,p\n"))
    with pytest.raises(DataError, match="no column 'ab'"):
        read(saved("ab,y\n1,p\n3,q\n")).again(saved("AB,Ab,y\n1,2,p\n"))
    with pytest.raises(DataError, match="duplicate column names: 'a'"):
        trained.again(saved("a,b,a,y\n1,2,3,p\n"))
