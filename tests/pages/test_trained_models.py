import json

import numpy as np
import pytest

from demur import demo

DIGITS = "?model=digits"


def test_each_demo_example_shows_the_services_answer(visit, server):
    playground = visit(server, query=DIGITS)
    for example in json.loads(demo.EXAMPLES.read_text()):
        playground.page.get_by_role("button", name=example["title"]).click()
        [expected] = server.ask("digits", example["instance"])
        decision = "Declined" if expected["abstain"] else f"Answered “{expected['label']}”"
        assert playground.verdict.startswith(decision)
        assert float(*playground.table("vacuity")["Vacuity"]) == pytest.approx(
            expected["vacuity"], abs=0.0051
        )
        assert list(playground.table("sources")) == list(expected["sources"])


def test_the_demo_draws_its_digit(visit, server):
    playground = visit(server, query=DIGITS)
    quarters = {name: np.reshape(cells, (4, 4)) for name, cells in playground.sent.items()}
    digit = np.block(
        [[quarters[f"{half}_{side}"] for side in ("left", "right")] for half in ("top", "bottom")]
    )
    levels = "canvas => [...canvas.getContext('2d').getImageData(0, 0, 8, 8).data]"
    drawn = np.array(playground.page.locator(".pixels").evaluate(levels))[::4]
    assert drawn == pytest.approx(255 * (1 - digit.ravel() / 16), abs=1)


def test_noise_on_one_view_costs_its_trust_and_on_all_the_answer(visit, server):
    playground = visit(server, query=DIGITS)
    playground.add_noise("top_right", 10)
    assert playground.verdict.startswith("Answered")
    assert "ignoring the view “top_right”" in playground.verdict
    for view in ("top_left", "bottom_left", "bottom_right"):
        playground.add_noise(view, 10)
    assert playground.verdict.startswith("Declined")


def test_categories_and_booleans_are_chosen_from_lists(visit, server):
    playground = visit(server, query="?model=pump")
    process = playground.view("process")
    process.get_by_role("combobox", name="line").select_option("B")
    process.get_by_role("combobox", name="running").select_option("true")
    assert playground.sent["process"][2:] == ["B", "true"]
    process.get_by_role("combobox", name="line").select_option(label="(missing)")
    assert playground.sent["process"][2:] == [None, "true"]
    playground.paste_json('{"process": [70, 2e5, "<Z>", 0]}')
    assert playground.sent["process"] == [70, 2e5, "<Z>", 0]
    assert process.locator("option:checked").all_inner_texts() == ["<Z>", "0"]
    assert process.locator("small").all_inner_texts() == ["", "", "not seen in training", "read as false"]


def test_the_drivers_are_the_services_in_their_order(visit, server):
    playground = visit(server, query="?model=pump")
    body = {"instances": [playground.sent], "explain": True, "trial": True}
    [prediction] = server.http.post("/models/pump/predict", json=body).json()["predictions"]
    drivers = prediction["explanation"]["drivers"]
    shown = playground.page.locator(".drivers > span").all_inner_texts()
    assert [text.split()[0] for text in shown[::2]] == [each["column"] for each in drivers] != []
    assert list(map(float, shown[1::2])) == pytest.approx(
        [100 * each["effect"] for each in drivers], abs=0.051
    )
