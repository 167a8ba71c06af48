"""Model files of every released format still open, whole, and answer as they did."""

import json

import onnx
import pytest

import demur
from demur_model.manifest import FORMAT_VERSION
from tests.support.programs import ROOT

FIXTURES = ROOT / "tests" / "fixtures"
FILES = sorted(FIXTURES.glob("format-*/*.onnx"))
IDS = [f"{path.parent.name}-{path.stem}" for path in FILES]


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


@pytest.mark.parametrize("path", FILES, ids=IDS)
def test_nothing_in_the_manifest_is_lost(path):
    stored = {entry.key: entry.value for entry in onnx.load(path).metadata_props}["demur.manifest"]
    assert_holds(demur.load(path).manifest.model_dump(mode="json"), json.loads(stored))


@pytest.mark.parametrize("path", FILES, ids=IDS)
def test_it_answers_as_recorded(path):
    record = json.loads(path.with_suffix(".json").read_text())
    assert_holds(demur.load(path).predict(record["instances"]).model_dump(mode="json"), record["answer"])
