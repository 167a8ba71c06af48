"""One model of a table and two signals, trained as a user would and then used."""

import json

import numpy as np
import onnx
import polars as pl
import pytest
from typer.testing import CliRunner

import demur
from demur.cli import app
from demur_model.errors import DataError, InstanceError
from demur_model.instances import example_instance
from tests.support.motors import instances

TIME = np.arange(256)
FAULTS = {
    "is a flat line": lambda readings: np.full_like(readings, readings[0]),
    "is clipped": lambda readings: readings.clip(-0.8, 0.8),
    "stands still": lambda readings: np.where(abs(TIME - 100) < 45, 0, readings),
    "has lost": lambda readings: np.where(abs(TIME - 100) < 45, np.nan, readings),
    "hums": lambda readings: readings + np.sin(2 * np.pi * TIME / 40),
    "far above its usual": lambda readings: readings * 4,
    "far below its usual": lambda readings: readings / 4,
}


def labels(answers):
    return [None if each.abstain else each.label for each in answers.predictions]


def test_new_windows_are_answered_rightly(motor_model, new_motors):
    given, truth = labels(motor_model.predict(instances(new_motors))), new_motors["state"]
    assert sum(given == truth) >= 27
    assert all(label in (None, state) for label, state in zip(given, truth, strict=True))


def test_the_file_takes_raw_readings_and_has_only_standard_operators(motor_path):
    graph = onnx.load(motor_path).graph
    shapes = {each.name: [size.dim_value for size in each.type.tensor_type.shape.dim] for each in graph.input}
    assert (shapes["vibration"], shapes["current"]) == ([0, 1, 256], [0, 3, 40])
    assert [node.op_type for node in graph.node if node.domain] == ["DempsterFusion"]


@pytest.mark.parametrize("words", FAULTS)
def test_a_failed_sensor_loses_its_trust_and_is_named(motor_model, new_motors, words):
    broken = [row | {"vibration": FAULTS[words](row["vibration"])} for row in instances(new_motors)[:9]]
    answers = motor_model.predict(broken, explain=True).predictions
    assert max(each.sources["vibration"].trust for each in answers) < 0.1
    assert [each.label for each in answers] == new_motors["state"][:9].tolist()
    assert all(words in each.explanation.text for each in answers)


def test_a_few_lost_readings_cost_little(motor_model, new_motors):
    lossy = new_motors | {"vib": np.where(TIME % 50 == 0, np.nan, new_motors["vib"])}
    answers = motor_model.predict(instances(lossy)).predictions
    assert np.mean([each.sources["vibration"].trust for each in answers]) > 0.8


@pytest.mark.parametrize("level", [0, 1e-30, 3e38, np.nan])
def test_extreme_readings_give_an_opinion_that_sums_to_one(motor_model, level):
    wave = np.float32(level) * np.where(TIME % 2, np.float32(1), np.float32(-1))
    (answer,) = motor_model.predict([{"vibration": wave}], explain=True).predictions
    assert answer.abstain
    assert sum(answer.belief) + answer.vacuity == pytest.approx(1)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.zeros((3, 41)), "has 3 channels of 41 readings, but the model takes 3 channels of 40"),
        (np.zeros((40, 3)), "transpose it"),
        ([[0] * 40, [0] * 40, [0] * 39], "its channels differ in length"),
        ({"b64": ""}, "must be an array of numbers"),
    ],
)
def test_another_size_is_refused_by_name(motor_model, value, cause):
    with pytest.raises(InstanceError, match=f"view 'current': .*{cause}"):
        motor_model.predict([{"current": value}])


def test_predict_reads_the_array_from_a_column_for_each_reading(
    motor_path, motor_model, new_motors, tmp_path
):
    wide = {f"vib_{place}": cells for place, cells in enumerate(new_motors["vib"].T)}
    frame = pl.DataFrame(wide | {name: new_motors[name] for name in ("temp", "phases", "state")})
    frame.write_parquet(tmp_path / "rows.parquet")
    result = CliRunner().invoke(app, ["predict", str(motor_path), str(tmp_path / "rows.parquet")])
    expected = [each.belief for each in motor_model.predict(instances(new_motors)).predictions]
    np.testing.assert_allclose(
        [json.loads(line)["belief"] for line in result.stdout.splitlines()], expected, atol=1e-4
    )
    np.testing.assert_allclose(
        [each.belief for each in motor_model.predict(frame).predictions], expected, atol=1e-4
    )
    with pytest.raises(DataError, match="has 257 readings, but the model takes 256"):
        demur.evaluate(motor_model, frame.with_columns(vib_256=0.5), quiet=True)


def test_it_can_be_calibrated_and_reported_on(motor_path, new_motors, tmp_path):
    demur.calibrate(motor_path, new_motors, output=tmp_path / "sure.onnx", max_error=0.3, quiet=True)
    sure = demur.load(tmp_path / "sure.onnx", threads=1)
    assert sure.manifest.guarantee("max_error").bound == 0.3
    few = {name: values[:6] for name, values in new_motors.items()}
    demur.evaluate(sure, few, report=tmp_path / "report.html", quiet=True)
    assert "vibration" in (tmp_path / "report.html").read_text()


def test_the_made_up_example_is_trusted(motor_model):
    [prediction] = motor_model.predict([example_instance(motor_model.manifest.views)]).predictions
    assert not prediction.abstain
    assert min(prediction.sources[name].trust for name in ("vibration", "current")) > 0.5
