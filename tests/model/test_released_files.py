"""Model files of every released format still open, whole, and answer as they did."""

import json

import onnx
import pytest

import demur
from demur_model.manifest import FORMAT_VERSION
from tests.support.programs import ROOT

FIXTURES = ROOT / "tests" / "fixtures"


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}/{key}").items()}


def assert_holds(now, then):
    """Later versions may add fields."""
    expected = leaves(then)
    assert {name: leaf for name, leaf in leaves(now).items() if name in expected} == pytest.approx(
        expected, abs=1e-4
    )


def test_every_format_version_has_fixtures():
    assert all(any(FIXTURES.glob(f"format-{version}/*.onnx")) for version in range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("format-*/*.onnx")), ids=lambda path: path.stem)
def test_nothing_in_the_manifest_is_lost(path):
    stored = {entry.key: entry.value for entry in onnx.load(path).metadata_props}["demur.manifest"]
    assert_holds(demur.load(path).manifest.model_dump(mode="json"), json.loads(stored))


@pytest.mark.parametrize("name", ["robust", "certified", "etmc", "mp-enn", "media"])
def test_format_1_answers_as_recorded(name):
    record = json.loads((FIXTURES / "format-1" / f"{name}.json").read_text())
    answer = demur.load(FIXTURES / "format-1" / f"{name}.onnx").predict(record["instances"])
    assert_holds(answer.model_dump(mode="json"), record["answer"])
