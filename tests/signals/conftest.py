import numpy as np
import pytest
from typer.testing import CliRunner

import demur
from demur.cli import app
from tests.support.motors import motors


@pytest.fixture(scope="session")
def motor_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("motors")
    np.savez(folder / "motors.npz", **motors())
    options = ["--view", "features=temp", "--signal", "vibration=vib", "--signal", "current=phases"]
    arguments = ["train", folder / "motors.npz", "--label", "state", *options, "-o", folder / "motor.onnx"]
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder / "motor.onnx"


@pytest.fixture(scope="session")
def motor_model(motor_path):
    return demur.load(motor_path, threads=1)


@pytest.fixture(scope="session")
def new_motors():
    return motors(30, seed=1)
