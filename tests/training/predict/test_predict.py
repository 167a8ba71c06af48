import csv
import datetime
import decimal
import json
import subprocess
import sys

import polars as pl
import pytest

from demur_model.errors import DataError, SettingsError
from demur_model.runtime import Model
from demur_training.data import table
from demur_training.predict.job import predict_file
from demur_training.predict.unlabelled import Unlabelled
from demur_training.reporter import Reporter
from tests.support import media
from tests.support.programs import ROOT
from tests.support.pumps import pump_instances, pump_table

PUMPS = pump_table(20, seed=5).with_columns(
    pl.col("^mic_.*$").shift(2),
    line=pl.Series(["A", "new", None, "C"] * 5),
    run=pl.Series([f"{row:03}" for row in range(20)]),
)
SUFFIXES = ("jsonl", "csv", "parquet")


@pytest.fixture
def predict(pump_model, tmp_path, monkeypatch):
    """Predicts for a frame, a file's text or a path, and returns the output's path."""
    monkeypatch.setattr(table, "CHUNK_ROWS", 3)

    def run(data, suffix="jsonl", keep=(), model=pump_model, **options):
        if isinstance(data, pl.DataFrame):
            data.write_parquet(data := tmp_path / "in.parquet")
        elif isinstance(data, str):
            (tmp_path / "in.csv").write_text(data, encoding="utf-8")
            data = tmp_path / "in.csv"
        output = tmp_path / f"out.{suffix}"
        predict_file(model, data, keep=keep, output=output, encoding="utf-8", reporter=Reporter(), **options)
        return output

    return run


def rows_of(path):
    if path.suffix == ".parquet":
        return pl.read_parquet(path).to_dicts()
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def leaves(value):
    if isinstance(value, dict):
        return [leaf for item in value.items() for leaf in leaves(list(item))]
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list) else [value]


def answers(model, instances):
    return Model.load(model).predict(instances).model_dump(mode="json")["predictions"]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_each_row_gets_the_answer_that_the_service_would_give(predict, pump_model, suffix):
    reordered = PUMPS.select(reversed(PUMPS.columns)).write_csv(separator=";", decimal_comma=True)
    expected = answers(pump_model, pump_instances(PUMPS))
    assert leaves(rows_of(predict(reordered, suffix))) == pytest.approx(leaves(expected), abs=1e-5)
    assert [row["sources"]["audio"]["present"] for row in expected[:3]] == [False, False, True]


def test_a_csv_file_has_the_columns_of_the_dataframe(predict, pump_model):
    expected = Model.load(pump_model).predict(pump_instances(PUMPS))
    written = pl.read_csv(predict(PUMPS, "csv"))
    frame = expected.to_polars().with_columns(pl.col("reasons").list.join("|").replace("", None))
    assert leaves(written[frame.columns].to_dicts()) == pytest.approx(leaves(frame.to_dicts()), abs=1e-5)
    assert written["belief_worn"].to_list() == pytest.approx(
        [row.belief[2] for row in expected.predictions], abs=1e-5
    )


def test_images_and_texts_get_the_answers_that_the_service_would_give(predict, media_model, tmp_path):
    model, parts = media_model, media.write_parts(tmp_path, 7, 1)
    expected = answers(model, media.part_instances(parts))
    assert leaves(rows_of(predict(parts, model=model))) == pytest.approx(leaves(expected), abs=1e-4)


def test_a_certified_models_reasons_and_sets_are_the_services(predict, pump_model):
    model = ROOT / "tests/fixtures/format-1/certified.onnx"
    expected = answers(model, pump_instances(PUMPS))
    assert leaves(rows_of(predict(PUMPS, model=model))) == pytest.approx(leaves(expected), abs=1e-5)
    assert expected[0]["reasons"][-1] == "risk"
    assert expected[0]["prediction_set"]


def test_explanations_come_when_asked_for(predict):
    data = PUMPS.with_columns(temp=500)
    lines, table, flat = (
        rows_of(predict(data, suffix, explain=True)) for suffix in ("jsonl", "parquet", "csv")
    )
    first = lines[0]["explanation"]["drivers"][0]
    assert flat[0]["drivers"].startswith(f"{first['column']} = {first['value']} (")
    assert isinstance(first["value"], float)
    for driver in (driver for row in lines for driver in row["explanation"]["drivers"]):
        driver["value"] = None if driver["value"] is None else str(driver["value"])
    assert [row["explanation"] for row in lines] == [row["explanation"] for row in table]
    assert [row["explanation"]["text"] for row in lines] == [row["explanation"] for row in flat]
    assert "temp is 500, far above its usual" in flat[2]["explanation"]
    assert "explanation" not in rows_of(predict(data))[0]


def test_an_empty_row_keeps_its_place_and_those_at_the_end_go(predict):
    header, first, second = PUMPS[2:4].write_csv().splitlines()
    empty = ["," * header.count(",")] * 7
    rows = rows_of(predict("\n".join([header, first, *empty, "", second, *empty]), "parquet", ["run"]))
    assert [row["run"] or None for row in rows] == ["002", *[None] * 7, "003"]
    assert all(row["abstain"] and row["vacuity"] == 1 and row["label"] is None for row in rows[1:8])


def test_a_row_of_units_is_named(predict, capsys):
    header, *lines = PUMPS[2:].write_csv().splitlines()
    predict("\n".join([header, *lines]))
    assert "Warning" not in capsys.readouterr().err
    units = dict.fromkeys(PUMPS.columns, "-") | {"line": "name"}
    assert rows_of(predict("\n".join([header, ",".join(units.values()), *lines])))[0]["abstain"]
    assert "row 2, has no number and no known category" in capsys.readouterr().err
    with pytest.raises(DataError, match=r"row 2, column 'temp': '°C'.*If this row holds units"):
        predict("\n".join([header, ",".join((units | {"temp": "°C"}).values()), *lines]))


def test_a_header_may_differ_in_case(predict):
    assert rows_of(predict(PUMPS.rename(str.upper).write_csv())) == rows_of(predict(PUMPS.write_csv()))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_without_rows_gives_one_without_predictions(predict, suffix):
    assert rows_of(predict(PUMPS.clear().write_csv(), suffix, ["run"])) == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_kept_text_is_unchanged(predict, suffix):
    ids = ["007", "1.10", "NA", " padded ", "9007199254740993", 'a,"b"\nc', "é", "-5"]
    data = PUMPS.head(len(ids)).with_columns(run=pl.Series(ids)).rename({"state": "label"})
    rows = rows_of(predict(data.write_csv(), suffix, ["ru?", "label"]))
    assert [row["run"] for row in rows] == ids
    assert [row["input_label"] for row in rows] == data["label"].to_list()


def test_kept_types_are_unchanged(predict, tmp_path):
    kept = {
        "k_id": 2**63 - 1,
        "k_time": datetime.datetime(2024, 3, 1, 8),
        "k_price": decimal.Decimal("1.10"),
        "k_tags": ["a"],
        "k_bytes": b"\xff",
        "k_wait": datetime.timedelta(seconds=90),
    }
    data = pl.DataFrame([PUMPS.row(0, named=True) | kept])
    written = {suffix: rows_of(predict(data, suffix, ["k_*"]))[0] for suffix in SUFFIXES}
    assert {name: written["parquet"][name] for name in kept} == kept
    assert [written["jsonl"][name] for name in kept] == [
        2**63 - 1,
        "2024-03-01T08:00:00",
        "1.10",
        ["a"],
        "/w==",
        "0:01:30",
    ]
    assert (written["csv"]["k_id"], written["csv"]["k_tags"]) == (str(2**63 - 1), '["a"]')
    PUMPS.with_row_index("n").write_excel(tmp_path / "in.xlsx")
    assert [
        (row["n"], row["run"]) for row in rows_of(predict(tmp_path / "in.xlsx", keep=["n", "run"]))[:2]
    ] == [(0, "000"), (1, "001")]


def test_text_in_a_csv_file_stays_text_in_a_spreadsheet(predict):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =1"]
    data = PUMPS.head(len(cells)).with_columns(pl.Series("=name", cells, pl.Categorical))
    assert [row["'=name"] for row in rows_of(predict(data, "csv", ["=name"]))] == [
        f"'{cell}" for cell in cells
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failed_run_leaves_the_earlier_output_whole(predict, suffix, tmp_path):
    output = predict(PUMPS.write_csv(), suffix)
    earlier = output.read_bytes()
    broken = PUMPS.with_columns(pl.col("temp").cast(pl.String).shift(-1, fill_value="hot"))
    with pytest.raises(DataError, match="row 21, column 'temp': 'hot' is not a number"):
        predict(broken.write_csv(), suffix)
    assert output.read_bytes() == earlier
    assert {path.name for path in tmp_path.iterdir()} == {"in.csv", output.name}


def test_an_output_that_would_do_harm_is_refused(predict):
    with pytest.raises(SettingsError, match=r"\.jsonl, \.csv or \.parquet"):
        predict(PUMPS, "xlsx")
    with pytest.raises(SettingsError, match="would be overwritten"):
        predict(predict(PUMPS, "csv"), "csv")


def test_the_command_prints_json_lines_without_the_optional_packages(pump_model, tmp_path):
    PUMPS.write_excel(tmp_path / "in.xlsx")
    PUMPS.drop("temp").write_csv(tmp_path / "short.csv")
    bare = "import sys; sys.modules |= dict.fromkeys(['torch', 'pandas', 'pyarrow', 'sklearn', 'openpyxl'])"
    command = [sys.executable, "-c", f"{bare}; from demur.cli import main; main()", "predict", pump_model]
    done = subprocess.run(
        [*command, tmp_path / "in.xlsx", "--keep", "run, state"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert [json.loads(line)["run"] for line in done.stdout.splitlines()] == PUMPS["run"].to_list()
    assert "unseen in training: 'new'" in done.stderr
    failed = subprocess.run([*command, tmp_path / "short.csv"], capture_output=True, text=True)
    assert (failed.returncode, failed.stdout) == (2, "")
    assert "no column 'temp', which the model needs" in failed.stderr


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_labelled_rows_are_written_with_their_nested_cells(suffix, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"note": "Leaks", "tags": ["a", {"b": 1}]}')
    rows = Unlabelled(tmp_path / "in.jsonl", None, ["note"], [], "utf-8", Reporter())
    rows.write(["leak"], output := tmp_path / f"out.{suffix}")
    [row] = rows_of(output)
    assert (row["label"], row["tags"] if suffix == "jsonl" else json.loads(row["tags"])) == (
        "leak",
        ["a", {"b": 1}],
    )
