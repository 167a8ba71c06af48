import json

import pytest

from demur import demo
from tests.support.server import Server


@pytest.fixture(scope="module")
def demo_server():
    with Server(demo.MODEL, env={"DEMUR_EXAMPLES": str(demo.EXAMPLES)}) as server:
        yield server


def test_each_demo_example_shows_the_services_answer(visit, demo_server):
    playground = visit(demo_server)
    for example in json.loads(demo.EXAMPLES.read_text()):
        playground.page.get_by_role("button", name=example["title"]).click()
        [expected] = demo_server.predict(example["instance"]).json()["predictions"]
        decision = "Abstains" if expected["abstain"] else f"Answers “{expected['label']}”"
        assert playground.verdict.startswith(f"{decision} because")
        assert float(*playground.table("vacuity")["Vacuity"]) == pytest.approx(
            expected["vacuity"], abs=0.0051
        )
        assert list(playground.table("sources")) == list(expected["sources"])


def test_noise_on_one_view_costs_its_trust_and_on_all_the_answer(visit, demo_server):
    playground = visit(demo_server)
    playground.add_noise("top_right", 10)
    assert playground.verdict.startswith("Answers")
    assert playground.verdict.endswith("“top_right” is distrusted.")
    for view in ("top_left", "bottom_left", "bottom_right"):
        playground.add_noise(view, 10)
    assert playground.verdict.startswith("Abstains")


def test_categories_and_booleans_are_chosen_from_lists(visit, pump_model):
    with Server(pump_model) as server:
        playground = visit(server)
        process = playground.view("process")
        process.get_by_role("combobox", name="line").select_option("B")
        process.get_by_role("combobox", name="running").select_option("true")
        assert playground.sent["process"][2:] == ["B", True]
        process.get_by_role("combobox", name="line").select_option(label="(missing)")
        assert playground.sent["process"][2:] == [None, True]
        playground.paste_json('{"process": [70, 2e5, "<Z>", 0]}')
        assert playground.sent["process"] == [70, 2e5, "<Z>", False]
        assert process.locator("option:checked").all_inner_texts() == ["<Z> (unseen)", "false"]
