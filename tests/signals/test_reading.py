"""A signal reads the same from every form that a file can hold it in, or the error names the cause."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from demur_model.errors import DataError, InstanceError
from demur_model.instances import Packer
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from tests.support import tables
from tests.support.motors import motors

ROWS = motors(24, length=20)
LABEL = {"state": ROWS["state"].tolist()}
ONE, THREE = ROWS["vib"][:, None].copy(), ROWS["phases"].copy()
ONE[1, 0, 5:8] = THREE[2, 1, 0] = np.nan


def read(data, *patterns, **options):
    selection = Selection("state", signals={"s": patterns} if patterns else {}, **options)
    return load_training(data, selection, reporter=Reporter())


def tensor(dataset):
    return dataset.inputs["s"][np.arange(len(dataset))]


def lists(array):
    return np.where(np.isnan(array), None, array.astype(float)).tolist()


def columns(array, name="v_{}", first=0):
    return {name.format(first + place): cells for place, cells in enumerate(array.T)}


def saved(frame, path):
    {".parquet": frame.write_parquet, ".jsonl": frame.write_ndjson, ".csv": frame.write_csv}[path.suffix](
        path
    )
    return path


@pytest.mark.parametrize("readings", [ONE[:, 0], THREE], ids=["one channel", "three"])
@pytest.mark.parametrize("form", ["arrays", "npz", "polars", "pandas", "parquet", "jsonl", "csv"])
def test_lists_and_arrays_read_alike(readings, form, tmp_path):
    cells = [json.dumps(row) for row in lists(readings)] if form == "csv" else lists(readings)
    data = pl.DataFrame({"v": cells, **LABEL})
    if form == "arrays":
        data = {"v": readings, **LABEL}
    elif form == "npz":
        np.savez(data := tmp_path / "rows.npz", v=readings, **LABEL)
    elif form == "pandas":
        data = pd.DataFrame({"v": list(readings), **LABEL})
    elif form != "polars":
        data = saved(data, tmp_path / f"rows.{form}")
    np.testing.assert_array_equal(tensor(read(data, "v")), readings.reshape(24, -1, readings.shape[-1]))


def test_columns_that_were_sorted_as_text_are_put_in_time_order(tmp_path):
    frame = pl.DataFrame(dict(sorted(columns(ONE[:, 0]).items())) | LABEL)
    np.testing.assert_array_equal(tensor(read(saved(frame, tmp_path / "rows.csv"), "v_*")), ONE)


def test_each_run_of_columns_or_column_of_lists_is_a_channel():
    wide = {
        name: cells
        for i, axis in enumerate("xyz")
        for name, cells in columns(THREE[:, i], axis + "{}").items()
    }
    narrow = {f"acc_{i}": lists(THREE[:, i]) for i in range(3)}
    np.testing.assert_array_equal(tensor(read(pl.DataFrame(wide | LABEL), "x*", "y*", "z*")), THREE)
    np.testing.assert_array_equal(tensor(read(pl.DataFrame(narrow | LABEL), "acc_*")), THREE)


def test_a_row_without_a_reading_lacks_the_view():
    cells = [None, [], [None] * 20, *lists(ONE[3:, 0])]
    dataset = read(pl.DataFrame({"v": cells, "temp": ROWS["temp"], **LABEL}), "v")
    assert dataset.present[:4].tolist() == [[True, False]] * 3 + [[True, True]]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (
            [*lists(ONE[:23, 0]), [1.0] * 19],
            "row 24, column 'v': has 19 readings, but the first rows have 20",
        ),
        (lists(ONE[:, 0, :8]), "has 8 readings a row, and needs at least 16"),
        (lists(THREE.transpose(0, 2, 1)), "transpose it"),
        ([[1.0] * 19 + [1e39]] * 24, "reading 19 is beyond the range of float32"),
        ([["1"] * 19 + ["loud"]] * 24, "reading 19 must be a number"),
        (ROWS["temp"], "A signal takes columns of lists, or at least 16 of numbers"),
    ],
)
def test_what_is_no_signal_is_refused_by_name(cells, cause):
    with pytest.raises(DataError, match=cause):
        read(pl.DataFrame({"v": cells, **LABEL}), "v")


def test_a_glob_that_takes_in_another_column_is_refused():
    with pytest.raises(DataError, match="takes in 'v_rms'"):
        read(pl.DataFrame(columns(ONE[:, 0]) | {"v_rms": ROWS["temp"]} | LABEL), "v_*")


def test_a_flat_row_with_more_readings_is_refused_unless_training_had_them_too():
    frame = pl.DataFrame(columns(ONE[:, 0], "v{:02}", first=1) | LABEL)
    whole, start = (Packer(read(frame, *names).views) for names in (["v*"], frame.columns[:16]))
    row = frame.row(0, named=True)
    assert len(start.instance_of(row)["s"]) == 16
    with pytest.raises(InstanceError, match="'v21' makes the signal 's' longer than the model's 20 readings"):
        whole.pack_rows([row | {"v21": 0.5}])


@pytest.mark.parametrize(
    "name",
    [
        lambda place: f"v_{place * 0.025:g}",
        lambda place: f"v_{place * 0.05:.3f}s",
        lambda place: f"v_{round(place * 0.1, 1)}",
        lambda place: f"v_{place * 0.07}",
        lambda place: f"v_{place / 30:.3f}",
        lambda place: f"v_{place * 1000 // 30}ms",
        lambda place: f"v_{place - 50}",
        lambda place: f"v-{place:03}",
        lambda place: f"v_{4000 - place * 1.5:g}",
    ],
)
@pytest.mark.parametrize("length", [19, 20, 21])
def test_a_longer_window_is_refused_however_its_times_are_written(name, length):
    longer = pl.DataFrame({name(place): ROWS["temp"] for place in range(30)} | LABEL)
    usual = longer.select(*longer.columns[:length], "state")
    trained = tables.read(usual, "state", signals={"s": ["v*"]})
    assert len(trained.again(usual).labels) == 24
    with pytest.raises(DataError, match=f"longer than the model's {length} readings"):
        trained.again(longer)


@pytest.mark.parametrize("lengths", [[60_000], [30_000, 30_000]])
def test_a_signal_may_be_longer_than_a_table_is_wide(lengths, tmp_path):
    random = np.random.default_rng(0)
    arrays = {f"v{index}": random.random((4, length), np.float32) for index, length in enumerate(lengths)}
    np.savez(path := tmp_path / "rows.npz", y=[0, 1] * 2, **arrays)
    found = tables.read(path, signals={name: [name] for name in arrays})
    for dataset in found.dataset, found.again(path).dataset:
        for name, array in arrays.items():
            np.testing.assert_array_equal(dataset.inputs[name][np.arange(4)][:, 0], array)
    with pytest.raises(DataError, match="--signal"):
        tables.read(path)


def test_columns_that_move_together_get_the_advice_and_others_do_not(capsys):
    rows, random = motors(60, length=32), np.random.default_rng(0)
    read(pl.DataFrame(columns(rows["vib"], "vib_{}") | {"state": rows["state"]}))
    assert "--signal 'vib=vib_*'" in " ".join(capsys.readouterr().err.split())
    read(pl.DataFrame(columns(random.normal(size=(60, 32))) | {"state": rows["state"]}))
    assert "--signal" not in capsys.readouterr().err


@pytest.mark.parametrize(("step", "group", "warns"), [(8, None, True), (8, "run", False), (32, None, False)])
def test_overlapping_windows_get_a_warning_without_a_group(step, group, warns, capsys):
    recordings = np.random.default_rng(0).normal(size=(4, 400))
    windows = np.lib.stride_tricks.sliding_window_view(recordings, 32, 1)[:, ::step][:, :12].reshape(48, 32)
    run = np.arange(48) // 12
    read({"v": windows, "state": run % 2, "run": run}, "v", group=group, drop=() if group else ["run"])
    assert ("overlap" in capsys.readouterr().err) == warns
