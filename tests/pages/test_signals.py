"""Both pages draw a signal as the model reads it."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pages.review import Review
from tests.support.programs import ROOT
from tests.support.server import Server

TONE = np.sin(0.5 * np.arange(32)).round(2).tolist()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model, store = ROOT / "tests/fixtures/format-2/signal.onnx", tmp_path_factory.mktemp("store") / "demur.db"
    with Server(model, "--store", store, env={"DEMUR_AUDIT_SHARE": "1"}) as server:
        yield server


def test_pasted_readings_are_drawn_and_a_failure_is_named(visit, server):
    playground = visit(server)
    playground.page.get_by_role("textbox", name="Readings of tone").fill("\n".join(map(str, TONE)))
    assert list(map(float, playground.sent["tone"])) == TONE
    expect(playground.view("tone").locator(".waves svg")).to_be_visible()
    playground.page.get_by_label("Sensor failure").select_option("Flat line")
    assert playground.verdict.startswith("Declined")
    assert "is a flat line" in playground.verdict
    playground.page.get_by_role("textbox", name="Readings of tone").fill("1\n2\n3")
    assert "the model takes 32 readings" in playground.verdict


def test_a_reviewer_sees_the_waveform(visit, server):
    server.predict({"_id": "run-1", "tone": [None, *TONE[1:]]})
    review = visit(server, Review)
    assert review.row == "run-1"
    assert "32 readings, 1 of them lost" in review.text("main")
    assert review.page.locator("main svg path").last.bounding_box()["height"] > 20
