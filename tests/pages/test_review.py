"""Real keystrokes, and two browsers where two people meet."""

from operator import itemgetter

import numpy as np
from playwright.sync_api import expect

import demur
from tests.pages.review import MARKUP, Review
from tests.support.media import b64, encoded, photo
from tests.support.server import wait_for
from tests.support.voting_model import honest_votes, voting_model


def queue_votes(server, prefix, count):
    server.queue("votes", {f"{prefix}-{number}": {"left": [9, 0, 0]} for number in range(count)})


def history(server, row):
    [record] = server.http.get("/predictions", params={"_id": row}).json()["predictions"]
    return [entry["label"] or entry["kind"] for entry in record["history"]]


def end_lease(server, review):
    claim = next(request for request in review.requests if request.url.endswith("/claim"))
    server.http.post("/reviews/release", json={"lease": claim.post_data_json["lease"]}).raise_for_status()


def test_the_opinion_shows_only_once_the_label_is_given_and_undo_takes_it_back(visit, server):
    queue_votes(server, "blind", 3)
    review = visit(server, Review).sign("night shift 1")
    assert review.text("#progress") == "3 rows left · 0 done by you"
    assert not any("/predictions" in request.url or "/answers?" in request.url for request in review.requests)

    first = review.press("2")
    assert review.text("#last-opinion") == (
        "The model differs. Answered “a” with a belief of 0.90. "
        "This row was drawn at random, and counts in the live check."
    )
    second = review.press("?")
    assert review.text("#progress") == "1 row left · 2 done by you · all saved"
    review.page.keyboard.press("u")
    review.page.keyboard.press("Control+z")
    assert review.press("1") == first
    assert review.text("#last-opinion").startswith("The model agrees.")
    assert review.row == second
    assert (history(server, first), history(server, second)) == (["b", "undo", "a"], ["cant_tell", "undo"])
    [record] = server.http.get("/predictions", params={"_id": first}).json()["predictions"]
    assert record["truth"]["by"] == "night shift 1"


def test_a_double_click_a_held_key_and_a_reload_neither_double_nor_lose_a_label(visit, server):
    queue_votes(server, "twice", 4)
    review = visit(server, Review)
    clicked = review.row
    review.page.get_by_role("button", name="c", exact=True).dblclick()
    review.look()
    held = review.row
    review.page.keyboard.down("1")
    review.look()
    review.page.keyboard.down("1")
    review.page.keyboard.up("1")
    assert review.text("#progress") == "2 rows left · 2 done by you · all saved"

    in_view = review.row
    review.reload()
    assert review.row == in_view
    review.page.get_by_role("button", name="Undo").click()
    review.settle()
    assert review.row == held
    assert [history(server, row) for row in (clicked, held, in_view)] == [["c"], ["a", "undo"], []]


def test_labels_outlast_a_dropped_connection_a_lost_reply_and_a_closed_tab(visit, server):
    queue_votes(server, "offline", 4)
    review = visit(server, Review)
    unacknowledged = review.press_unheard("1")
    unsent = review.press("2")
    assert "keeps 2 unsaved labels" in review.text("#trouble")
    assert (history(server, unacknowledged), history(server, unsent)) == (["a"], [])

    review.page.goto("about:blank")
    review.page.context.set_offline(False)
    again = visit(server, Review, beside=review)
    assert again.text("#progress").startswith("2 rows left")
    assert again.row not in (unacknowledged, unsent)
    assert (history(server, unacknowledged), history(server, unsent)) == (["a"], ["b"])


def test_two_tabs_share_no_row_or_name_and_an_idle_one_gives_its_rows_back(visit, server):
    queue_votes(server, "shared", 2)
    first = visit(server, Review)
    second = visit(server, Review, beside=first)
    assert "with other reviewers" in second.text("#no-row")
    first.sign("day")
    second.sign("night")
    first.reload()
    assert first.page.get_by_label("Your name").input_value() == "day"
    first.page.evaluate("{ const now = Date.now; Date.now = () => now() + 601_000; }")
    first.page.keyboard.press("1")
    first.page.evaluate("dispatchEvent(new Event('online'))")  # in place of the wait for the next poll
    expect(first.page.get_by_role("button", name="Resume")).to_be_visible()
    first.settle()
    second.reload()
    assert second.text("#progress").startswith("2 rows left")
    assert second.row.startswith("shared")


def test_a_label_given_offline_leaves_a_newer_one_and_says_so(visit, server):
    queue_votes(server, "late", 1)
    day = visit(server, Review).sign("day")
    day.page.context.set_offline(True)
    row = day.press("1")
    end_lease(server, day)
    night = visit(server, Review).sign("night")
    assert night.press("2") == row
    assert night.text("#progress").endswith("all saved")

    day.page.context.set_offline(False)
    expect(day.page.locator("#rejected")).to_contain_text(f"a for {row} wasn't saved: night labelled it b")
    day.reload()
    assert day.text("#progress").endswith("1 not saved")
    assert history(server, row) == ["b"]
    day.click("Use “a”")
    assert day.text("#progress").endswith("all saved")
    day.page.keyboard.press("u")
    assert "night labelled it b" in day.text("#rejected")
    assert (day.row, history(server, row)) == (row, ["b", "a", "undo", "b"])


def test_a_label_sent_again_and_its_undo_leave_anothers_correction_and_the_row_in_view(visit, server):
    queue_votes(server, "again", 2)
    first = visit(server, Review)
    row = first.press_unheard("1")
    second = visit(server, Review, "#answers")
    second.search(row).click()
    second.page.get_by_label("True class", exact=True).last.select_option("c")
    second.click("Correct the label")

    first.page.context.set_offline(False)
    first.open_tab("Guarantees")
    first.open_tab("Queue")
    assert first.text("#progress").endswith("all saved")
    other = first.row
    first.page.keyboard.press("u")
    assert "someone labelled it c" in first.text("#rejected")
    assert first.press("2") == row
    first.settle()
    first.click("Keep “c”")
    assert (first.row, history(server, row), history(server, other)) == (other, ["a", "c"], [])


def test_many_classes_are_searched_and_u_undoes(visit, server):
    server.queue("many", {f"{MARKUP}{number}": {} for number in range(4)})
    queue_votes(server, "other", 1)
    review, rows = visit(server, Review, "?model=many"), []
    assert review.text("#more-choices") == "100 of 120 classes"
    for typed in ("creme\n", "117 ki\n", "rust\n\n"):
        review.look()
        rows.append(review.row)
        review.page.keyboard.type(typed)
    review.look()
    review.page.keyboard.type("ukin")
    assert review.press("Shift+Enter") == rows[-1]
    review.look()
    rows.append(review.row)
    review.page.keyboard.type("/used\n\n")
    assert review.text("#no-row").startswith("Nothing is waiting.")
    assert [history(server, row) for row in rows] == [
        ["Crème"],
        ["kind 117"],
        ["rust", "undo", "kin"],
        ["used"],
    ]
    assert review.page.locator("main img").count() == 0


def test_a_new_class_is_stored_as_typed_moves_no_key_and_goes_with_its_label(visit, server):
    query = server.serve("faults", voting_model(("cavitation", "ok")))
    server.queue("faults", {f"fault-{number}": {} for number in range(4)})
    review, rows = visit(server, Review, query), []
    for typed in ("/cav\n\n", "/1\n\n", "1"):
        review.look()
        rows.append(review.row)
        review.page.keyboard.type(typed)
    review.settle()
    assert [history(server, row) for row in rows] == [["cav"], ["1"], ["cavitation"]]
    expect(review.page.locator("#choices bdi")).to_have_text(["cavitation", "ok", "1", "cav"])
    review.page.keyboard.type("uu")
    expect(review.page.locator("#choices bdi")).to_have_text(["cavitation", "ok", "cav"])


def test_after_a_switch_of_model_the_keys_label_only_its_rows(visit, server):
    queue_votes(server, "votes", 2)
    server.queue("pair", {"pair-0": {}, "pair-1": {}})
    review = visit(server, Review, "?model=pair")
    review.press("1")
    review.settle()
    review.page.goto(f"{server.url}/review/?model=votes")
    assert review.press("2").startswith("votes")
    review.page.get_by_label("Model").focus()
    review.page.get_by_label("Model").select_option("pair")
    review.settle()
    assert review.page.get_by_role("button", name="Undo").is_hidden()
    row = review.press("3")
    review.settle()
    assert (row[:4], history(server, row)) == ("pair", ["c"])


def test_on_a_phone_undo_is_at_hand_and_a_banner_covers_no_tab(visit, server):
    server.queue("many", {f"phone-{number}": {"left": [1234567.5] * 120} for number in range(2)})
    review = visit(server, Review, width=320, height=640)
    review.page.context.set_offline(True)
    review.page.get_by_role("button", name="Crème").click()
    expect(review.page.get_by_role("button", name="Undo")).to_be_in_viewport(ratio=1)
    review.settle()
    review.page.evaluate("scrollTo(0, 0)")
    tabs, banner = (review.page.locator(name).bounding_box() for name in ("nav", "#trouble"))
    assert banner["y"] >= tabs["y"] + tabs["height"]
    assert review.page.locator(".value bdi").first.evaluate("node => node.getClientRects().length") == 1


def test_no_class_is_broken_across_lines_that_would_fit_on_one(visit, server):
    query = server.serve("wordy", voting_model([f"card_wrong_{number}" for number in range(11)]))
    server.queue("wordy", {"wordy": {}})
    review = visit(server, Review, query)
    review.page.keyboard.type("card")
    for width in (1280, 360):
        review.page.set_viewport_size({"width": width, "height": 700})
        heights = review.page.locator("#choices bdi").evaluate_all("all => all.map(it => it.offsetHeight)")
        assert len(heights) == 11 and max(heights) < 30


def test_a_float32_at_the_end_of_its_range_is_usual(visit, server):
    view, columns = itemgetter("name", "columns")(server.http.get("/models/pump").json()["views"][0])
    ends = [[float(np.float32(column["usual"][end])) for column in columns] for end in (0, 1)]
    server.queue("pump", {f"end-{end}": {view: cells} for end, cells in enumerate(ends)})
    review = visit(server, Review)
    for _ in ends:
        assert (review.page.locator(".range").count(), review.page.locator(".unusual").count()) == (
            len(columns),
            0,
        )
        review.press("?")


def test_cells_images_and_texts_are_laid_out_on_a_phone(visit, server):
    cells = {"process": ["NA", "999999,5", "<Z>", "yes"]}
    media = {"photo": b64(encoded(photo(1, np.random.default_rng(0)))), "note": MARKUP, "review": ["q", None]}
    server.queue("pump", {"cells": cells})
    server.queue("media", {2**70 + 1: media})
    review = visit(server, Review, "?model=pump", width=320, height=640)
    shown = review.page.locator(".cells tr").all_inner_texts()
    temp, pressure, line, running = (" ".join(row.split()) for row in shown)
    assert temp == "temp missing sent as NA"
    assert pressure.startswith("pressure 999999.5 above the usual ")
    assert (line, running) == ("line <Z> not seen in training", "running true")
    expect(review.page.get_by_role("button", name="Can't tell")).to_be_in_viewport(ratio=1)
    assert not review.scrolls_sideways

    review.page.get_by_label("Model").select_option("media")
    review.settle()
    assert review.row == str(2**70 + 1)
    expect(review.page.get_by_role("img", name="The image of photo")).to_have_attribute("aria-busy", "false")
    assert review.page.locator("blockquote").all_inner_texts() == [MARKUP, "q"]
    assert not review.scrolls_sideways


def test_a_case_that_was_predicted_twice_is_corrected_as_one_and_its_label_removed(visit, server):
    def truths():
        records = server.http.get("/predictions?_id=found").json()["predictions"]
        return [record["truth"] and record["truth"]["label"] for record in records]

    for evidence in (8, 9):
        server.queue("votes", {"found": {"left": [0, evidence, 0]}})
    server.http.post("/feedback", json={"labels": [{"_id": "found", "label": "a"}]})
    review = visit(server, Review, "#answers")
    found = review.search("found")
    expect(review.page.locator("#found")).to_contain_text("2 answers.")
    found.get_by_text("Wrong: it is a").first.click()
    expect(review.page.get_by_text("Answered “b” with a belief of 0.90.")).to_be_visible()
    review.page.get_by_label("True class", exact=True).last.select_option("b")
    review.click("Correct the label")
    expect(found).to_contain_text(["Labelled b"] * 2)
    assert truths() == ["b", "b"]
    review.click("Undo")
    expect(found).to_contain_text(["Wrong: it is a"] * 2)
    review.click("Remove the label")
    assert truths() == [None, None]


def test_past_answers_are_filtered_found_by_either_id_and_explained(visit, server):
    query = server.serve("past", voting_model())
    *_, held = server.queue("past", {name: {"left": [0, 9, 0]} for name in ("right", "wrong", "held")})
    server.ask("past", {"_id": "undrawn", "left": [0, 9, 0]})
    truths = {"right": "b", "wrong": "a", "undrawn": "c"}
    server.http.post("/feedback", json={"labels": [{"_id": name, "label": truths[name]} for name in truths]})
    review = visit(server, Review, query)
    review.open_tab("Past answers")
    expect(review.search(abstain="Answered wrongly").locator("span > bdi").filter(has_text="r")).to_have_text(
        ["undrawn", "wrong"]
    )
    expect(review.search(audit="The random sample")).to_contain_text(["wrong"])
    expect(review.page.locator("#found")).to_contain_text("1 answer.")

    found = review.search(held["prediction_id"], abstain="Any")
    found.get_by_text("In your queue").click()
    review.click("Show it now")
    expect(review.page.get_by_text("Answered “b” with a belief of 0.90.")).to_be_visible()
    expect(review.page.locator(".drivers > span").first).to_have_text("left_1 9")

    review.page.get_by_label("_id or prediction_id").clear()
    review.page.get_by_label("Before").fill("2001-01-01T00:00")
    review.page.get_by_role("button", name="Search").click()
    expect(review.page.locator("#found")).to_have_text("No stored answer matches.")


def test_a_broken_guarantee_shows_on_the_opening_tab_and_in_both_pages_with_the_way_back(
    visit, server, tmp_path
):
    rows = honest_votes(1000, seed=0)
    data = {**rows.inputs, "label": [rows.classes[index] for index in rows.labels]}
    demur.calibrate(server.folder / "votes.onnx", data, max_error=0.1, output=(path := tmp_path / "new.onnx"))
    query = server.serve("failing", path.read_bytes())
    server.queue("failing", {f"sure-{number}": {"left": [90 + number, 0, 0]} for number in range(40)})
    labels = [{"_id": f"sure-{number}", "label": "b"} for number in range(40)]
    server.http.post("/feedback", json={"labels": labels}).raise_for_status()
    wait_for(lambda: server.ask("failing", {"_id": "after", "left": [90, 0, 0]})[0]["reasons"] == ["broken"])

    review = visit(server, Review, query)
    assert "are declined. Label the queue, then run demur calibrate MODEL --store S" in review.text("#broken")
    review.page.get_by_role("link", name="A guarantee").click()
    [check] = server.http.get(f"/audit{query}").json()["guarantees"]
    card = review.page.locator("#checks .check").first
    expect(card.locator(".status")).to_have_text("Broken")
    expect(card.get_by_role("heading")).to_have_text(check["wording"]["claim"])
    assert {"Found broken", "Labelled answers"} <= set(card.locator("svg text").all_text_contents())
    review.open_tab("Past answers")
    expect(review.search("after").first).to_contain_text("Declined: a guarantee is broken")

    playground = visit(server, query=query)
    playground.paste_json('{"left": [90, 0, 0]}')
    assert "demur calibrate" in playground.verdict
    assert playground.verdict.endswith("See the broken guarantee")
