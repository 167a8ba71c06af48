"""Every row is drawn for review here, so a test fills the queue by predicting."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.pages.review import Review
from tests.support.media import b64, encoded, photo
from tests.support.programs import ROOT
from tests.support.server import Server
from tests.support.voting_model import voting_model

MARKUP = "<img src=x onerror=alert(1)>"
FIXTURES = ROOT / "tests" / "fixtures" / "format-1"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    (folder / "votes.onnx").write_bytes(voting_model())
    (folder / "many.onnx").write_bytes(voting_model([MARKUP, "Crème", *(f"kind {n}" for n in range(118))]))
    for name in ("media", "certified"):
        shutil.copy(FIXTURES / f"{name}.onnx", folder)
    with Server(folder, "--store", folder / "store.db", env={"DEMUR_AUDIT_SHARE": "1"}) as server:
        yield server


@pytest.fixture
def server(running):
    yield running
    left = running.http.get("/predictions?labelled=false").json()["predictions"]
    labels = [{"prediction_id": each["prediction_id"], "cant_tell": True} for each in left]
    running.http.post("/feedback", json={"labels": labels}).raise_for_status()


def predict(server, model, instances):
    """`instances` are by their ids."""
    body = {"instances": [{"_id": name, **instance} for name, instance in instances.items()]}
    server.http.post(f"/models/{model}/predict", json=body).raise_for_status()


def queue_votes(server, prefix, count):
    predict(server, "votes", {f"{prefix}-{number}": {"left": [9, 0, 0]} for number in range(count)})


def history(server, row):
    [record] = server.http.get("/predictions", params={"_id": row}).json()["predictions"]
    return [entry["label"] or entry["kind"] for entry in record["history"]]


def test_the_opinion_shows_only_once_the_label_is_given_and_undo_takes_it_back(visit, server):
    queue_votes(server, "blind", 3)
    review = visit(server, Review)
    review.page.get_by_label("Your name").fill("night shift 1")
    review.page.keyboard.press("Enter")
    assert review.text("#progress") == "3 rows left · 0 done by you"
    assert not any("/predictions" in request.url for request in review.requests)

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
    review.page.route("**/feedback", lambda route: (route.fetch(), route.abort()))
    unacknowledged = review.press("1")
    review.settle()
    review.page.unroute("**/feedback")
    review.page.context.set_offline(True)
    unsent = review.press("2")
    assert "keeps 2 unsaved labels" in review.text("#trouble")
    assert (history(server, unacknowledged), history(server, unsent)) == (["a"], [])

    review.page.goto("about:blank")
    review.page.context.set_offline(False)
    again = visit(server, Review, beside=review)
    assert again.text("#progress").startswith("2 rows left")
    assert again.row not in (unacknowledged, unsent)
    assert (history(server, unacknowledged), history(server, unsent)) == (["a"], ["b"])


def test_two_tabs_share_no_row_and_an_idle_one_gives_its_rows_back(visit, server):
    queue_votes(server, "shared", 2)
    first = visit(server, Review)
    second = visit(server, Review, beside=first)
    assert "with other reviewers" in second.text("#no-row")
    first.page.evaluate("{ const now = Date.now; Date.now = () => now() + 601_000; }")
    first.page.keyboard.press("1")
    expect(first.page.get_by_role("button", name="Resume")).to_be_visible()
    first.settle()
    second.reload()
    assert second.text("#progress").startswith("2 rows left")
    assert second.row.startswith("shared")


def test_many_classes_are_searched_and_a_new_one_takes_a_second_enter(visit, server):
    predict(server, "many", {f"{MARKUP}{number}": {} for number in range(3)})
    queue_votes(server, "other", 1)
    review, rows = visit(server, Review, "?model=many"), []
    assert review.text("#more-choices") == "100 of 120 classes"
    for typed in ("creme\n", "117 ki\n", "rust\n\n"):
        review.look()
        rows.append(review.row)
        review.page.keyboard.type(typed)
    assert review.text("#no-row").startswith("Nothing is waiting.")
    assert [history(server, row) for row in rows] == [["Crème"], ["kind 117"], ["rust"]]
    assert review.page.locator("main img").count() == 0


def test_cells_images_and_texts_are_laid_out_on_a_phone(visit, server):
    cells = {"process": ["NA", "999999,5", "<Z>", "yes"]}
    media = {"photo": b64(encoded(photo(1, np.random.default_rng(0)))), "note": MARKUP, "review": ["q", None]}
    predict(server, "certified", {"cells": cells})
    predict(server, "media", {2**70 + 1: media})
    review = visit(server, Review, width=320, height=640)
    shown = review.page.locator(".cells tr").all_inner_texts()
    temp, pressure, line, running = (" ".join(row.split()) for row in shown)
    assert temp == "temp missing sent as NA"
    assert pressure.startswith("pressure 999999.5 above the usual ")
    assert (line, running) == ("line <Z> not seen in training", "running true")
    expect(review.page.get_by_role("button", name="Can't tell")).to_be_in_viewport(ratio=1)
    assert not review.scrolls_sideways

    review.page.get_by_role("button", name="leak").click()
    assert review.row == str(2**70 + 1)
    expect(review.page.get_by_role("img", name="The image of photo")).to_have_attribute("aria-busy", "false")
    assert review.page.locator("blockquote").all_inner_texts() == [MARKUP, "q"]
    assert not review.scrolls_sideways


def test_past_answers_are_found_explained_and_corrected(visit, server):
    predict(server, "votes", {"found": {"left": [0, 9, 0]}, "held": {"left": [0, 9, 0]}})
    server.http.post("/feedback", json={"labels": [{"_id": "found", "label": "a"}]})
    review = visit(server, Review)
    review.open_tab("Past answers")
    expect(review.page.locator(".record").first).to_contain_text("In your queue")
    review.page.get_by_label("_id").fill("found")
    review.page.keyboard.press("Enter")
    expect(review.page.locator("#found")).to_contain_text("1 answer.")
    review.page.get_by_text("Wrong: it is a").click()
    expect(review.page.get_by_text("Answered “b” with a belief of 0.90.")).to_be_visible()
    review.page.get_by_label("True class", exact=True).last.select_option("b")
    review.page.get_by_role("button", name="Correct the label").click()
    expect(review.page.locator(".record > summary")).to_contain_text("Labelled b")
    assert history(server, "found") == ["a", "b"]

    review.page.get_by_label("Before").fill("2001-01-01T00:00")
    review.page.get_by_role("button", name="Search").click()
    expect(review.page.locator("#found")).to_have_text("No stored answer matches.")


def test_a_broken_guarantee_is_plotted_first(visit, server):
    example = server.http.get("/models/certified").json()["example"]
    predict(server, "certified", dict.fromkeys(range(40), example))
    labels = [{"_id": number, "label": "a class that it lacks"} for number in range(40)]
    server.http.post("/feedback", json={"labels": labels}).raise_for_status()
    card = visit(server, Review, "#guarantees").page.locator("#checks .check").first
    expect(card.locator(".status")).to_have_text("Broken")
    assert {"Found broken", "Labelled answers"} <= set(card.locator("svg text").all_text_contents())
