"""Models and settings that strain the page."""

import json

from playwright.sync_api import expect

import demur
from tests.support.server import Server
from tests.support.voting_model import honest_votes, voting_model

HOSTILE_CLASSES = (
    "<img src=x onerror=alert(1)>",
    "</table><script>alert(2)</script>",
    "W" * 300,
    "\u202eevil",
)
HOSTILE_VIEWS = ("<b onclick=alert(3)>bold", "constructor", "instances")


def write(path, **description):
    path.with_suffix(".part").write_bytes(voting_model(**description))
    return path.with_suffix(".part").replace(path)


def test_a_hundred_classes_and_a_wide_view_on_a_narrow_screen(visit, server):
    classes = [f"class {index}" for index in range(100)]
    playground = visit(
        server, query=server.serve("wide", voting_model(classes, ["wide"])), width=320, height=640
    )
    playground.view("wide").get_by_text("Cells").click()
    playground.view("wide").get_by_role("searchbox").fill("_97")
    playground.type("wide", "wide_97", "9")
    assert playground.verdict.startswith("Answered “class 97”")
    expect(playground.page.get_by_role("status")).to_be_in_viewport(ratio=1)
    shown = playground.table("classes")
    assert (len(shown), next(iter(shown.items()))) == (12, ("class 97", ["[0.90, 1.00]"]))
    playground.page.get_by_role("button", name="Show all 100 classes").click()
    assert set(playground.table("classes")) == set(classes)
    assert not playground.scrolls_sideways


def test_names_stay_text(visit, server):
    playground = visit(
        server, query=server.serve("names", voting_model(HOSTILE_CLASSES, HOSTILE_VIEWS)), width=320
    )
    playground.type(HOSTILE_VIEWS[0], f"{HOSTILE_VIEWS[0]}_0", "9")
    assert playground.verdict.startswith(f"Answered “{HOSTILE_CLASSES[0]}”")
    assert tuple(playground.table("classes")) == HOSTILE_CLASSES
    assert tuple(playground.table("sources")) == HOSTILE_VIEWS
    assert playground.page.locator("main :is(img, script, b), #verdict :is(img, script, b)").count() == 0

    playground.paste_json(json.dumps({"instances": [0, 0, 9, 0]}))
    assert playground.sent == dict.fromkeys(HOSTILE_VIEWS) | {"instances": [0, 0, 9, 0]}
    assert playground.verdict.startswith(f"Answered “{'W' * 300}”")
    assert not playground.scrolls_sideways


def test_a_replaced_model_keeps_the_row_where_it_can_and_says_so(visit, server):
    playground = visit(server, query=server.serve("changing", voting_model(view_names=["front"])))
    assert playground.text("#origin").startswith("This row is made up")
    playground.type("front", "front_0", "7")
    assert playground.text("#origin") == "Still as in the example: “front_1” and “front_2”."
    playground.type("front", "front_1", "1")
    playground.settle()
    server.serve("changing", voting_model(view_names=["back", "front"]))
    playground.page.keyboard.type("2500", delay=100)
    assert playground.sent == {"back": [None] * 3, "front": ["7", "12500", 0]}
    assert playground.text("#notice").startswith("The model changed")
    assert "kept, but has nothing for “back_0”, “back_1” and “back_2”" in playground.text("#notice")
    playground.type("front", "front_2", "1")
    assert playground.page.locator("#origin").is_hidden()
    for cell, views in (("2", ["back"]), ("3", ["back", "front"])):
        server.serve("changing", voting_model(view_names=views))
        playground.type("back", "back_0", cell)
        playground.settle()
    assert playground.sent == {"back": ["3", None, None], "front": ["7", "12500", "1"]}

    (server.folder / "another.onnx").write_bytes(voting_model())
    server.serve("changing", voting_model(("x", "y"), ["a_view_with_a_name_that_is_longer_than_most"]))
    expect(playground.page.locator("#notice")).to_contain_text("none of")
    expect(playground.page.get_by_label("Model")).to_contain_text("another")
    assert list(playground.table("classes")) == ["x", "y"]
    assert playground.text("#notice").endswith("none of your row's columns, so this is an example.")
    name = playground.page.locator(".fields span").first
    assert name.evaluate("node => node.scrollWidth <= node.clientWidth")


def test_it_explains_what_a_guarantee_does_not_cover(visit, server, tmp_path):
    views = ("left", "right")
    rows = honest_votes(3000, seed=0, view_names=views)
    data = {**rows.inputs, "label": [rows.classes[index] for index in rows.labels]}
    certified = tmp_path / "certified.onnx"
    model = write(tmp_path / "votes.onnx", view_names=views)
    demur.calibrate(model, data, max_error=0.05, set_coverage=0.9, output=certified)
    playground = visit(server, query=server.serve("bounded", certified.read_bytes()))

    playground.paste_json('{"left": [5, 4, 0], "right": [0, 0, 0]}')
    assert playground.verdict.startswith("Declined: the guarantee of at most 5% errors needs a belief of 0.")
    playground.paste_json('{"left": [999, 0, 0]}')
    assert playground.verdict.startswith("Declined: the view “right” is missing; the guarantee")
    members = ", ".join(server.ask("bounded", playground.sent)[0]["prediction_set"])
    assert playground.text("#prediction-set").endswith(f"can't be ruled out: {members}")


def test_it_asks_for_a_key_and_notices_when_the_service_has_gone(visit, tmp_path):
    with Server(write(tmp_path / "votes.onnx"), env={"DEMUR_API_KEYS": "right key"}) as server:
        playground = visit(server)
        assert playground.verdict == "This service needs an API key."
        assert "votes" not in playground.page.content()
        playground.page.keyboard.type("wrong\n")
        assert playground.verdict == "That key was refused."
        playground.page.keyboard.type("right key\n")
        playground.type("left", "left_1", "3")
        assert playground.verdict.startswith("Answered “b”")
        assert playground.page.context.storage_state() == {"cookies": [], "origins": []}
        assert "right key" not in playground.page.evaluate("JSON.stringify(sessionStorage)")
        assert server.http.get("/review").status_code == 404
    expect(playground.page.locator("#decision")).to_have_text("No opinion.")
    assert playground.verdict == "No opinion. The service can't be reached. Try again"
    assert playground.page.get_by_text("This opinion is old").is_visible()
