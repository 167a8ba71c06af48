import json

import pytest

import demur
from demur import demo
from tests.support.commands import try_the_demo
from tests.support.in_process import call_demur
from tests.support.programs import require_program
from tests.support.pumps import pump_table


def test_the_demo_answers_its_first_request_and_abstains_on_its_second():
    require_program("curl")
    answered, abstained = try_the_demo()
    assert (answered["abstain"], abstained["reasons"]) == (False, ["vacuity"])
    assert demur.load(demo.MODEL).manifest.recipe == "robust"


def test_inspect_shows_the_model(pump_model):
    assert "Classes: 'leak', 'ok', 'worn'" in call_demur("inspect", pump_model).stdout
    manifest = json.loads(call_demur("inspect", pump_model, "--json").stdout)
    assert (manifest["recipe"], manifest["guarantees"]) == ("robust", [])
    assert pump_model.parent.name == f"format-{manifest['format_version']}"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train pumps.csv --label state --view vib -o m.onnx", "doesn't have the form --view NAME=COLS"),
        ("train pumps.csv --label state -o nowhere/m.onnx", "the folder nowhere doesn't exist"),
        ("train pumps.csv --label state -o pumps.csv", "would overwrite its data"),
        ("train pumps.csv --label state --max-error 5 -o m.onnx", "such as 0.05 for 5%"),
        ("inspect pumps.csv", "isn't an ONNX file"),
    ],
)
def test_bad_input_exits_2_with_its_cause(tmp_path, arguments, cause):
    pump_table(30).write_csv(tmp_path / "pumps.csv")
    result = call_demur(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_a_guarantee_out_of_reach_exits_3_and_keeps_the_work(tmp_path):
    pump_table(90).write_csv(tmp_path / "pumps.csv")
    (tmp_path / "quick.toml").write_text("least_steps = 30\nseed = 1\nboosting_rounds = 0\n")
    (tmp_path / "m.onnx").write_bytes(b"earlier")
    arguments = "train pumps.csv --label state --config quick.toml --seed 7 --max-error 0.01 -o m.onnx"
    result = call_demur(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 3
    assert "m.uncertified.onnx" in result.stderr
    assert (tmp_path / "m.onnx").read_bytes() == b"earlier"
    kept = demur.load(tmp_path / "m.uncertified.onnx").manifest
    assert (kept.guarantees, kept.settings["least_steps"], kept.settings["seed"]) == ((), 30, 7)
