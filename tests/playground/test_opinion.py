"""With the voting model, a cell is the evidence for one class, so every figure can be worked out by hand."""

import json

import pytest

from tests.support.server import Server
from tests.support.voting_model import voting_model

CLEAR = {"left": [6, 1, 0], "right": [2, 0, 0]}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("votes")
    (folder / "votes.onnx").write_bytes(voting_model(view_names=("left", "right")))
    examples = {"Clear": CLEAR, "Faint": {"left": [0.3, 0, 0], "right": [0, 0.2, 0]}}
    listed = [{"title": title, "instance": instance} for title, instance in examples.items()]
    (folder / "examples.json").write_text(json.dumps(listed))
    with Server(folder / "votes.onnx", env={"DEMUR_EXAMPLES": str(folder / "examples.json")}) as server:
        yield server


@pytest.fixture
def playground(visit, server):
    return visit(server)


def test_it_opens_on_the_first_example_with_the_whole_opinion(playground):
    assert playground.verdict == "Answers “a” because its belief, 0.80, exceeds the vacuity, 0.10."
    assert playground.table("classes") == {
        "a": ["[0.80, 0.90]"],
        "b": ["[0.10, 0.20]"],
        "c": ["[0.00, 0.10]"],
    }
    assert playground.table("vacuity") == {"Vacuity": ["0.10"]}
    assert playground.table("sources") == {"left": ["a", "0.13", "1.00"], "right": ["a", "0.33", "1.00"]}
    track, belief, vacuity = (
        playground.page.locator(f"#classes .{part}").first.bounding_box()
        for part in ("bar", "belief", "vacuity")
    )
    assert belief["width"] / track["width"] == pytest.approx(0.8, abs=0.01)
    assert (vacuity["x"] + vacuity["width"] - track["x"]) / track["width"] == pytest.approx(0.9, abs=0.01)


def test_it_says_why_the_model_abstains(playground):
    playground.page.get_by_role("button", name="Faint").click()
    assert playground.verdict == (
        "Abstains because the vacuity, 0.67, exceeds the largest belief, 0.20 in “a”; "
        "the trusted sources disagree."
    )


def test_views_switch_off_and_on(playground):
    playground.switch("left", False)
    assert playground.verdict.endswith("0.67, exceeds the vacuity, 0.33; “left” is missing.")
    assert playground.table("sources")["left"] == ["missing", "1.00", "0.00"]
    playground.switch("right", False)
    assert playground.verdict == "Abstains because every view is missing."
    playground.switch("left", True)
    assert playground.sent == CLEAR | {"right": None}


def test_noise_grows_with_the_slider_and_goes_again(playground):
    shifts = []
    for level in (1, 2):
        playground.add_noise("left", level)
        assert playground.sent["right"] == CLEAR["right"]
        shifts.append(
            [noisy - cell for noisy, cell in zip(playground.sent["left"], CLEAR["left"], strict=True)]
        )
    assert all(shifts[0])
    assert shifts[1] == pytest.approx([2 * shift for shift in shifts[0]])
    playground.add_noise("left", 0)
    assert playground.sent == CLEAR


def test_a_mistyped_cell_gives_no_opinion_until_it_is_mended(playground):
    for typo in ("1,5", "1e999", "0x10"):
        playground.type("left", "left_1", typo)
        assert "Column “left_1” of view “left” needs a number" in playground.verdict
        assert playground.page.locator("#opinion").is_hidden()
    playground.type("left", "left_1", "1e39")
    assert "beyond the range of float32" in playground.verdict
    playground.type("left", "left_1", " 31 ")
    assert playground.verdict.startswith("Answers “b”")
    playground.type("left", "left_1", "")
    assert playground.sent["left"] == [6, None, 0]


def test_a_row_from_a_spreadsheet_fills_the_cells(playground):
    playground.page.context.grant_permissions(["clipboard-write"])
    playground.page.evaluate("navigator.clipboard.writeText('0\\t1.5\\t9\\r\\n')")
    playground.view("left").get_by_role("textbox", name="left_0").press("ControlOrMeta+v")
    assert playground.sent["left"] == [0, 1.5, 9]


def test_an_instance_or_a_request_body_can_be_pasted(playground):
    by_name = {"_id": 7, "right": {"right_2": 4, "right_0": 0, "right_1": 0}}
    assert playground.paste_json(json.dumps(by_name)) == ""
    assert playground.sent == {"left": None, "right": [0, 0, 4]}
    note = playground.paste_json(json.dumps({"instances": [CLEAR, by_name]}))
    assert note == "Showing the first of 2 instances."
    assert playground.sent == CLEAR


def test_bad_json_is_explained_and_changes_nothing(playground):
    before = playground.verdict
    for text, cause in {
        "{'left': 1}": "This isn't JSON",
        '{"lefty": [1, 2, 3]}': "lefty",
        '{"left": [1, 2]}': "has 2 cells",
        "[]": "no instance",
        "null": "object",
    }.items():
        assert cause in playground.paste_json(text)
        assert playground.page.locator("#json-text").input_value() == text
    assert playground.verdict == before


def test_the_keyboard_is_enough(playground):
    keyboard = playground.page.keyboard

    def tab_to(control):
        for _ in range(20):
            keyboard.press("Tab")
            if control.evaluate("node => node === document.activeElement"):
                assert control.evaluate("node => getComputedStyle(node).outlineStyle") == "solid"
                return
        pytest.fail(f"Tab never reaches {control}")

    tab_to(playground.page.get_by_role("button", name="Faint"))
    keyboard.press("Enter")
    tab_to(playground.view("left").get_by_role("textbox", name="left_2"))
    keyboard.type("19")
    assert playground.verdict.startswith("Answers “c”")
    tab_to(playground.view("right").get_by_role("slider"))
    keyboard.press("ArrowRight")
    assert playground.sent["right"] != [0, 0.2, 0]
    keyboard.press("Shift+Tab")
    keyboard.press("Space")
    assert playground.sent == {"left": [0.3, 0, 19], "right": None}


def test_only_the_pages_own_files_are_served(server):
    assert "default-src 'self'" in server.http.get("/").headers["Content-Security-Policy"]
    assert server.http.get("/playground/page.js").headers["Content-Type"].startswith("text/javascript")
    assert server.http.get("/playground/__init__.py").status_code == 404
