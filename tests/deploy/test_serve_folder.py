"""The image's command."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.deploy.tools import DEPLOY
from tests.support.server import free_port, wait_for
from tests.support.voting_model import voting_model

SCRIPT = DEPLOY / "image" / "serve-folder"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.defpath])


@pytest.mark.parametrize(
    ("names", "variables"),
    [
        (["my pump.onnx", "notes.txt", ".draft.onnx"], {"DEMUR_MODEL_FILE": ""}),
        (["my pump.onnx", "other.onnx"], {"DEMUR_MODEL_FILE": "my pump.onnx"}),
        (["my pump.onnx", "other.onnx"], {"DEMUR_DEFAULT": "my pump"}),
        (["my pump.onnx", "my pump.candidate.onnx", "old.uncertified.onnx"], {}),
        (["my pump.onnx", "my pump.candidate.onnx"], {"DEMUR_NAME": "my pump"}),
    ],
)
def test_it_serves_the_model_reloads_it_and_passes_signals_on(tmp_path, names, variables):
    for name in names:
        (tmp_path / name).write_bytes(voting_model())
    port = free_port()
    (tmp_path / "my pump.fallback.toml").write_text(f'kind = "demur"\nurl = "http://127.0.0.1:{port}"')
    environment = {"PATH": PATH, "DEMUR_PORT": str(port), "DEMUR_DRAIN_SECONDS": "0", **variables}

    def described():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/model", trust_env=False).json()
        return {}

    with subprocess.Popen([SCRIPT, tmp_path], env=environment) as process:
        try:
            assert wait_for(described)["name"] == "my pump"
            assert described()["fallback"]["kind"] == "demur"
            (tmp_path / "added.onnx").write_bytes(voting_model())
            (tmp_path / "new.part").write_bytes(voting_model(classes=("x", "y")))
            (tmp_path / "new.part").replace(tmp_path / "my pump.onnx")
            wait_for(lambda: described().get("classes") == ["x", "y"])
        finally:
            process.terminate()
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("names", "folder", "cause"),
    [
        ([], "absent", "is absent"),
        (["pump.csv"], ".", "holds no .onnx file"),
    ],
)
def test_it_says_why_it_has_no_model(tmp_path, names, folder, cause):
    for name in names:
        (tmp_path / name).touch()
    done = subprocess.run([SCRIPT, tmp_path / folder], env={"PATH": PATH}, capture_output=True, text=True)
    assert done.returncode == 2
    assert cause in done.stderr
