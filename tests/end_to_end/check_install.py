"""A bare install, outside the checkout. It downloads packages, so only `.ci/run` runs it."""

import subprocess
import sys

import pytest

from tests.support.commands import run_demur, try_the_demo
from tests.support.programs import ROOT
from tests.support.pumps import pump_table

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", params=["wheel", "git URL"])
def programs(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    source = f"git+{ROOT.as_uri()}"
    if request.param == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
        (source,) = folder.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "--quiet", "--no-compile", source], check=True)
    return folder / "venv/bin"


def test_the_demo_runs_without_torch(programs, tmp_path):
    assert subprocess.run([programs / "pip", "show", "--quiet", "torch"]).returncode == 1
    predictions = try_the_demo([programs / "demur"], cwd=tmp_path)
    assert [prediction["abstain"] for prediction in predictions] == [False, True]


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        ("predict {model} pumps.csv", 0, '"belief"'),
        ("evaluate {model} pumps.csv --json", 0, '"accuracy"'),
        ("calibrate {model} pumps.csv --max-error 0.1 -o certified.onnx", 0, "Wrote certified.onnx"),
        ("inspect {model}", 0, "robust"),
        ("inspect {media}", 0, "image"),
        ("evaluate {model} pumps.csv --report report.html", 2, "'train' extra"),
        ("train pumps.csv --label state -o pump.onnx", 2, "'train' extra"),
    ],
)
def test_commands_run_or_name_their_extra(
    programs, pump_model, media_model, tmp_path, arguments, status, expected
):
    pump_table(seed=5).write_csv(tmp_path / "pumps.csv")
    paths = {"model": pump_model, "media": media_model}
    words = [word.format(**paths) for word in arguments.split()]
    result = run_demur(*words, command=[programs / "demur"], cwd=tmp_path)
    assert result.returncode == status, result.stderr
    assert expected in result.stdout + result.stderr
