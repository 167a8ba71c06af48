"""With the voting model, a cell is the evidence for one class, so every figure can be worked out by hand."""

import json

import pytest
from playwright.sync_api import expect

from tests.pages.playground import CLEAR


@pytest.fixture
def playground(visit, server):
    return visit(server)


def test_it_opens_on_the_first_example_with_the_whole_opinion(playground):
    assert playground.verdict == "Answered “a” with a belief of 0.80."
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


def test_it_says_why_the_model_abstains_in_the_services_words(playground, server):
    playground.page.get_by_role("button", name="Faint").click()
    answer = server.http.post("/predict", json={"instances": [playground.sent], "explain": True}).json()
    assert playground.verdict == answer["predictions"][0]["explanation"]["text"]
    assert playground.verdict.startswith("Declined: ")


def test_views_switch_off_and_on(playground):
    playground.switch("left", False)
    assert playground.verdict.endswith("0.67, without the view “left”.")
    assert playground.table("sources")["left"] == ["missing", "1.00", "0.00"]
    playground.switch("right", False)
    assert playground.verdict == "Declined: every view is missing."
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
    for typo in ("1,500", "one", "0x10"):
        playground.type("left", "left_1", typo)
        assert playground.verdict == "No opinion. In “left”, column 'left_1' must be a number, or empty."
        assert playground.page.locator("[aria-invalid=true]").input_value() == typo
        assert playground.page.locator("#opinion").is_hidden()
    playground.type("left", "left_1", "1e39")
    assert "beyond the range of float32" in playground.verdict
    playground.type("left", "left_1", " 31 ")
    assert playground.verdict.startswith("Answered “b”")
    playground.type("left", "left_1", "")
    assert playground.sent["left"] == [6, None, 0]


def test_cells_go_out_as_pasted_and_show_how_the_service_read_them(playground):
    playground.view("left").get_by_role("textbox", name="left_0").focus()
    playground.paste("NA\t1,5\t9.0\r\n")
    assert playground.sent["left"] == ["NA", "1,5", "9.0"]
    assert playground.view("left").locator("small").all_inner_texts() == [
        "read as missing",
        "read as 1.5",
        "",
    ]
    playground.add_noise("left", 0.25)
    assert playground.sent["left"] == ["NA", pytest.approx(1.5, abs=4), pytest.approx(9, abs=4)]


def test_a_whole_row_is_pasted_by_order_or_under_its_names(playground):
    playground.view("left").get_by_role("textbox", name="left_0").focus()
    playground.paste("1\t2\t3\t4\t5\t6\tb")
    assert playground.sent == {"left": ["1", "2", "3"], "right": ["4", "5", "6"]}
    names = "id\tRIGHT_0\tright_1\tright_2\tleft_0\tleft_1\tleft_2"
    playground.paste(f"{names}\nx\t1\t2\t3\t4\t5\t6\n")
    assert playground.sent == {"left": ["4", "5", "6"], "right": ["1", "2", "3"]}
    playground.paste("y\t0\t0\t7\t\t0\t0\n")
    assert playground.sent == {"left": ["", "0", "0"], "right": ["0", "0", "7"]}


def test_a_line_of_a_csv_file_is_a_row_also_in_a_field_and_a_decimal_comma_is_not(playground):
    playground.field("right", "right_1").select_text()
    playground.paste("1,2,3,4,5,6")
    assert playground.sent == {"left": ["1", "2", "3"], "right": ["4", "5", "6"]}
    playground.field("right", "right_1").select_text()
    playground.paste("7,5")
    assert playground.sent["right"] == ["4", "7,5", "6"]
    playground.paste("1.610;1,610;1.234,5;4;5;6")
    assert playground.sent["left"] == ["1610", "1.61", "1.234,5"]


def test_the_row_outlasts_a_reload_and_another_model(playground):
    playground.type("left", "left_1", "31")
    playground.switch("right", False)
    row = playground.sent
    playground.reload()
    assert playground.sent == row
    for name in ("pump", "pair"):
        playground.page.get_by_label("Model").select_option(name)
        playground.settle()
    assert playground.sent == row


def test_an_instance_or_a_request_body_can_be_pasted(playground):
    by_name = {"_id": 7, "right": {"right_2": 4, "right_0": 0, "right_1": 0}}
    assert playground.paste_json(json.dumps(by_name)) == ""
    assert playground.sent == {"left": None, "right": [0, 0, 4]}
    playground.paste_json(json.dumps({"instances": [CLEAR, by_name]}))
    assert (playground.sent, playground.text("#origin")) == (CLEAR, "This is the first of 2 instances.")
    flat = {f"{view}_{index}": index for view in CLEAR for index in range(3)}
    playground.paste_json(json.dumps({"rows": [flat]}))
    assert playground.sent == {"left": [0, 1, 2], "right": [0, 1, 2]}


def test_while_the_service_hangs_the_opinion_is_marked_old_and_then_a_retry_is_offered(playground):
    page, hung = playground.page, []
    page.route("**/models", lambda route: None)  # the page's watch would mend it before the button does
    page.evaluate("AbortSignal.timeout = () => (window.deadline = new AbortController()).signal")
    page.route("**/predict", lambda route: hung.append(route), times=1)
    with page.expect_request("**/predict"):
        playground.type("left", "left_1", "31")
    expect(page.get_by_role("status")).to_have_text("Waiting for the service…", use_inner_text=True)
    expect(page.get_by_text("This opinion is old")).to_be_visible()
    page.evaluate("deadline.abort()")
    assert playground.verdict == "No opinion. The service didn't answer within 10 seconds. Try again"
    page.get_by_role("button", name="Try again").click()
    assert playground.verdict.startswith("Answered “b”")
    assert page.get_by_text("This opinion is old").is_hidden()
    hung[0].abort()


def test_bad_json_is_explained_and_leaves_no_answer_looking_current(playground):
    before = playground.verdict
    for text, cause in {
        "{'left': 1}": "This isn't JSON",
        '{"lefty": [1, 2, 3]}': "lefty",
        '{"left": [1, 2]}': "has 2 cells",
        '{"instances": []}': "no instance",
        '{"instances": [null]}': "object",
        "1\t2": "2 cells, and the model 6 columns",
    }.items():
        assert cause in playground.paste_json(text)
        assert playground.page.locator("#json-text").input_value() == text
        assert playground.verdict.startswith("No opinion. The paste wasn't used.")
        assert playground.page.get_by_text("This opinion is old").is_visible()
    playground.page.get_by_role("button", name="Clear").click()
    assert playground.verdict == before
    playground.paste_json("{")
    playground.page.get_by_label("Model").select_option("votes")
    assert playground.text("#json-note") == ""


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
    assert playground.verdict.startswith("Answered “c”")
    tab_to(playground.view("right").get_by_role("slider"))
    keyboard.press("ArrowRight")
    assert playground.sent["right"] != [0, 0.2, 0]
    keyboard.press("Shift+Tab")
    keyboard.press("Space")
    assert playground.sent == {"left": [0.3, 0, "19"], "right": None}


def test_only_the_pages_own_files_are_served(server):
    assert "default-src 'self'" in server.http.get("/").headers["Content-Security-Policy"]
    assert server.http.get("/playground/page.js").headers["Content-Type"].startswith("text/javascript")
    assert server.http.get("/playground/index.html").status_code == 404
