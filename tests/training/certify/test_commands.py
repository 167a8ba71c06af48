"""`calibrate` and `evaluate` as a user runs them, on a trained model."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import demur
from demur_model.errors import CertificationError, DataError, SettingsError
from tests.support.pumps import pump_instances, pump_table

# Runs the command line as in a bare install: a module that is None can't be found or imported.
BARE = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnxscript", "sklearn", "matplotlib", "jinja2", "pandas"]))
from demur.cli import main
main()
"""
CALIBRATION, TEST = (pump_table(600, seed, noise=1.6) for seed in (101, 102))


@pytest.fixture
def bare(pump_model, tmp_path):
    shutil.copy(pump_model, tmp_path / "pump.onnx")
    CALIBRATION.write_csv(tmp_path / "calibration.csv")
    TEST.write_csv(tmp_path / "test.csv")

    def run(line):
        command = [sys.executable, "-c", BARE, *line.split()]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


def test_a_bare_install_certifies_and_evaluates(bare):
    done = bare("calibrate pump.onnx calibration.csv --max-error 0.1 --set-coverage 0.95 -o sure.onnx")
    assert done.returncode == 0, done.stderr
    assert "Certified: At most 10% of the answers are wrong, with 95% confidence." in done.stdout

    figures = json.loads(bare("evaluate sure.onnx test.csv --json").stdout)
    assert figures["error_among_answered"] <= 0.1
    assert [check["kind"] for check in figures["guarantees"]] == ["max_error", "set_coverage"]
    assert [row["name"] for row in figures["by_class"]] == ["leak", "ok", "worn"]


def test_a_refusal_exits_3_and_leaves_the_output_alone(bare, tmp_path):
    (tmp_path / "sure.onnx").write_text("earlier")
    done = bare("calibrate pump.onnx calibration.csv --max-error 0.001 -o sure.onnx")
    assert (done.returncode, done.stdout) == (3, "")
    assert "They would certify --max-error" in done.stderr
    assert (tmp_path / "sure.onnx").read_text() == "earlier"


def test_a_report_names_the_extra_that_it_needs(bare):
    done = bare("evaluate pump.onnx test.csv --report report.html")
    assert done.returncode == 2
    assert "'train' extra" in done.stderr


def test_evaluation_agrees_with_predictions(pump_model, tmp_path):
    path = tmp_path / "sure.onnx"
    demur.calibrate(pump_model, CALIBRATION, max_error=0.05, set_coverage=0.95, output=path)
    model = demur.load(path)
    result = demur.evaluate(model, TEST.to_dict(as_series=False), report=tmp_path / "report.html")

    pairs = list(zip(model.predict(pump_instances(TEST)).predictions, TEST["state"], strict=True))
    wrong = [answer.label != truth for answer, truth in pairs if not answer.abstain]
    assert result.share_answered == len(wrong) / len(pairs)
    assert result.error_among_answered == np.mean(wrong)
    assert result.guarantees[1].observed == np.mean(
        [truth in answer.prediction_set for answer, truth in pairs]
    )
    assert model.version in (tmp_path / "report.html").read_text("utf-8")


def test_a_certified_model_abstains_without_a_required_view(pump_model, tmp_path):
    demur.calibrate(pump_model, CALIBRATION, max_error=0.2, output=tmp_path / "sure.onnx")
    instances = [instance | {"audio": None} for instance in pump_instances(TEST.head(20))]
    answers = demur.load(tmp_path / "sure.onnx").predict(instances).predictions
    assert all(answer.abstain and "risk" in answer.reasons for answer in answers)


def test_a_group_column_can_be_named(pump_model, tmp_path):
    rows = CALIBRATION.with_columns(pump=pl.int_range(pl.len()) // 30)
    with pytest.raises(CertificationError, match="on 20 groups"):
        demur.calibrate(pump_model, rows, group="pump", max_error=0.1, output=tmp_path / "sure.onnx")
    assert not list(tmp_path.iterdir())


def test_the_training_data_is_recognised_in_another_order_and_format(pump_model, tmp_path):
    table = pump_table().reverse()
    table.select(reversed(table.columns)).write_parquet(tmp_path / "again.parquet")
    with pytest.raises(DataError, match="training data"):
        demur.calibrate(pump_model, tmp_path / "again.parquet", max_error=0.1, output=tmp_path / "sure.onnx")
    assert demur.evaluate(pump_model, tmp_path / "again.parquet").is_training_data


def test_mistaken_calls_are_refused_before_any_work(pump_model, tmp_path):
    data = tmp_path / "rows.csv"
    with pytest.raises(SettingsError, match="Say what to certify"):
        demur.calibrate(pump_model, data, output=tmp_path / "sure.onnx")
    with pytest.raises(SettingsError, match="not a loaded model"):
        demur.calibrate(demur.load(pump_model), data, max_error=0.1, output=tmp_path / "sure.onnx")
    with pytest.raises(SettingsError, match="would be overwritten"):
        demur.calibrate(pump_model, data, max_error=0.1, output=data)
    with pytest.raises(SettingsError, match="would be overwritten"):
        demur.evaluate(pump_model, data, report=data)
