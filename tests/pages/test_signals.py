"""Both pages draw a signal as the model reads it."""

import numpy as np
from playwright.sync_api import expect

import demur
from tests.pages.review import Review
from tests.service.test_create_app import stock_uvicorn

TONE = np.sin(0.5 * np.arange(32)).round(2).tolist()


def test_pasted_readings_are_drawn_and_a_failure_is_named(visit, server):
    playground = visit(server, query="?model=signal")
    for pasted in ("\r\n".join(map(str, TONE[::-1])).replace(".", ","), str(TONE[::-1])):
        playground.paste(pasted)
        assert playground.sent["tone"] == TONE[::-1]
    playground.page.get_by_role("textbox", name="Readings of tone").fill("\n".join(map(str, TONE)))
    assert list(map(float, playground.sent["tone"])) == TONE
    expect(playground.view("tone").locator(".waves svg")).to_be_visible()
    playground.page.get_by_label("Sensor failure").select_option("Flat line")
    assert playground.verdict.startswith("Declined")
    assert "is a flat line" in playground.verdict
    playground.page.get_by_role("textbox", name="Readings of tone").fill("1\n2\n3")
    assert "the model takes 32 readings" in playground.verdict


def test_a_reviewer_sees_the_waveform(visit, server):
    server.queue("signal", {"run-1": {"tone": [None, *TONE[1:]]}})
    review = visit(server, Review)
    assert review.row == "run-1"
    assert "32 readings, 1 of them lost" in review.text("main")
    assert review.page.locator("main svg path").last.bounding_box()["height"] > 20


def test_the_protocols_example_holds_the_signal(server):
    with stock_uvicorn(demur.create_app(server.folder / "signal.onnx")) as http:
        operation = http.get("/openapi.json").json()["paths"]["/v2/models/{name}/infer"]["post"]
        example = operation["requestBody"]["content"]["application/json"]["example"]
        assert [each["shape"] for each in example["inputs"]] == [[1, 1, 32]]
        assert http.post("/v2/models/signal/infer", json=example).status_code == 200
