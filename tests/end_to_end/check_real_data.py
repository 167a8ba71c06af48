"""Checks on public data sets. `.ci/run` runs them, with DATA set to the folder that holds those."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from sklearn.model_selection import train_test_split

from tests.support.commands import run_demur
from tests.support.programs import ROOT
from tests.support.server import Server


@pytest.mark.parametrize("recipe", ["etmc", "mp-enn", "robust"])
def test_a_held_out_fifth_is_right_over_http_and_in_stock_onnx_runtime(recipe, tmp_path):
    arrays = dict(np.load(Path(os.environ["DATA"], "handwritten.npz")))
    kept, held = train_test_split(np.arange(2000), test_size=0.2, stratify=arrays["label"], random_state=0)
    np.savez(tmp_path / "train.npz", **{name: values[kept] for name, values in arrays.items()})
    trained = run_demur(
        "train", "train.npz", "--label", "label", "--recipe", recipe, "-o", "digits.onnx", cwd=tmp_path
    )
    assert trained.returncode == 0, trained.stderr

    labels = arrays.pop("label")[held].astype(str)
    instances = [{name: values[row].tolist() for name, values in arrays.items()} for row in held]
    (tmp_path / "request.json").write_text(json.dumps({"instances": instances}))
    with Server(tmp_path / "digits.onnx") as server:
        curl = [
            "curl",
            "-sS",
            f"{server.url}/predict",
            "-H",
            "content-type: application/json",
            "-d",
            "@request.json",
        ]
        predictions = json.loads(subprocess.check_output(curl, cwd=tmp_path))["predictions"]
    assert np.mean([each["label"] for each in predictions] == labels) >= 0.95

    session = onnxruntime.InferenceSession(tmp_path / "digits.onnx", providers=["CPUExecutionProvider"])
    feeds = {name: values[held].astype(np.float32) for name, values in arrays.items()}
    (belief,) = session.run(["belief"], feeds | {"views_present": np.ones((len(held), len(arrays)), bool)})
    np.testing.assert_allclose([each["belief"] for each in predictions], belief, atol=1e-4)


@pytest.mark.parametrize(("page", "data"), [("hydraulic.md", "hydraulic.npz"), ("rare-class.md", "tables")])
def test_the_worked_examples_run(page, data, tmp_path):
    blocks = re.findall(r"^```python data\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    assert blocks
    (tmp_path / data).symlink_to(Path(os.environ["DATA"], data).resolve())
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], cwd=tmp_path, check=True)
