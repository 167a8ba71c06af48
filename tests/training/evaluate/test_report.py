"""The report's page, in a real browser."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import demur
from demur_model.runtime import Model
from demur_training.certify.outcomes import Outcomes
from demur_training.evaluate import evaluation
from demur_training.evaluate.report import page
from demur_training.evaluate.report.confusion import Confusion
from demur_training.reporter import Reporter
from tests.support.programs import require_program
from tests.support.voting_model import dataset_of, honest_votes, joined, sure_votes, voting_model
from tests.training.evaluate.rows import DETECTOR, detections, evaluated, overwhelming

HOSTILE_CLASSES = ("<script>document.title='run'</script>", '"><img src=x>', "{{7*7}} $x^2$", "long-" * 60)
HOSTILE_VIEWS = ("<i>view</i>", "</style>&amp;")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens a report, and fails if it fetches anything or logs an error."""
    tab, events = browser.new_page(), []
    tab.on("request", lambda request: request.is_navigation_request() or events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))

    def open_report(content, rows):
        model = Model(content, "<b>votes</b>")
        result, outcomes = evaluation.evaluate(model, rows, Reporter(quiet=True))
        html = page.render(model, rows, outcomes, result, "<u>rows</u>.csv", Reporter(quiet=True))
        page.write(html, tmp_path / "report.html")
        tab.goto((tmp_path / "report.html").as_uri())
        return tab

    yield open_report
    tab.close()
    assert not events


def test_past_a_hundred_classes_the_matrix_pools_the_least_confused():
    classes = tuple(map(str, range(120)))
    rows = honest_votes(600, seed=0, classes=classes)
    confusion = Confusion.of(Outcomes.of(Model(voting_model(classes), "votes"), rows), classes, 120)
    assert (len(confusion.matrix), confusion.classes[-1]) == (101, "(20 others)")
    assert sum(row.rows for row in confusion.matrix) == 600


def test_the_page_has_every_part(show, certify):
    content = certify(overwhelming(600), max_error=0.1, set_coverage=0.9).content
    unknown = dataset_of({"left": [[1e5, 0, 0]]}, [3])
    rows = joined(overwhelming(30, 2), sure_votes(4, belief=0.2), unknown)
    tab = show(content, replace(rows, classes=("a", "b", "c", "new")))

    assert "answered 33 of 37 rows (89.2%), and got 3 of those wrong" in tab.inner_text("#verdict")
    matrix = [row.locator("th, td").all_inner_texts() for row in tab.locator(".matrix tr").all()]
    assert matrix == [
        ["", "a", "b", "c", "abstain"],
        ["a", "10", "", "", "4"],
        ["b", "1", "10", "", ""],
        ["c", "", "1", "10", ""],
        ["(unknown labels)", "1", "", "", ""],
    ]
    assert tab.locator("#guarantees .card", has_text="like the calibration data").count() == 2
    for chart in ("#risk-coverage", "#reliability", "#vacuity"):
        assert tab.locator(f"{chart} img").evaluate("image => image.naturalWidth") > 0
    assert tab.locator("#faults thead th").all_inner_texts() == [
        "Intact",
        "Missing",
        "Noisy",
        "Broken",
        "Frozen",
    ]


def test_the_page_checks_every_kind_of_guarantee_and_policy(show, certify):
    targets = {"max_miss": {"b": 0.1}, "class_coverage": 0.9, "costs": {"b": 20}, "review_cost": 0.25}
    tab = show(certify(honest_votes(900, 0), **targets).content, honest_votes(900, 1))
    miss, sets, policy = tab.locator("#guarantees .card").all_inner_texts()
    assert "rows of 'b' were missed" in miss
    assert "each class's rows" in sets
    assert "for reviewing every row" in policy
    assert "because a review was cheaper" in tab.inner_text("#risk-coverage")


def test_the_page_gives_the_same_verdict_with_a_date_and_a_fingerprint(show):
    rows = replace(detections((900, 0, 0), (1, 0, 114)), unlabelled=7)
    tab, result = show(voting_model(rows.classes), rows), evaluated(rows)

    assert tab.get_attribute("#verdict", "class") == f"card {result.verdict}"
    assert tab.inner_text(".headline") == result.headline
    assert tab.locator("#verdict li").all_inner_texts() == list(result.concerns)
    fault = tab.locator("#verdict tr", has_text="fault").locator("td").all_inner_texts()
    assert fault == ["115", "1 (0.9%)", "0", "114 (99.1%)"]
    assert "7 rows with no label" in tab.inner_text("#verdict")
    assert result.data_digest[:12] in tab.inner_text("header")
    assert datetime.now(UTC) - datetime.fromisoformat(tab.get_attribute("time", "datetime")) < timedelta(
        hours=1
    )


def test_no_card_is_green_on_rows_that_the_model_has_seen_or_beside_a_class_that_it_has_not(show, certify):
    seen, fresh = overwhelming(600), overwhelming(300, least=3e4)
    content = certify(seen, max_error=0.1, class_coverage=0.9).content
    assert show(content, fresh).locator("#guarantees .sign_off").count() == 2
    tab = show(content, seen)
    assert tab.locator("#guarantees .sign_off").count() == 0
    assert "Met here" not in tab.inner_text("main")
    unknown = joined(fresh, dataset_of({"left": [[1e5, 0, 0]]}, [3]))
    tab = show(content, replace(unknown, classes=("a", "b", "c", "new")))
    assert tab.locator("#guarantees .weigh", has_text="doesn't cover 'new'").count() == 2


def test_the_views_are_judged_for_a_rare_class_and_every_column_shows_on_a_phone(show):
    labels = (np.arange(1000) % 40 == 0).astype(int)
    strength = np.linspace(1e4, 2e4, 1000)[:, None]
    rows = dataset_of(
        {"drive": 9 * strength * np.eye(2)[labels], "heat": strength * [1, 0]}, labels, DETECTOR
    )
    tab = show(voting_model(DETECTOR, ("drive", "heat")), rows)
    tab.set_viewport_size({"width": 360, "height": 700})

    drive, heat = (row.locator("td").all_inner_texts() for row in tab.locator(".watched tbody tr").all())
    assert (drive[0], drive[2:], heat[1:]) == ("1.00", ["0.0%", "100.0%"], ["1.00", "100.0%", "0.0%"])
    edges = "cells => cells.map(cell => cell.getBoundingClientRect().right)"
    assert max(tab.locator("#views td, #faults td, #classes td").evaluate_all(edges)) <= 360
    assert "AUC\n1.000" in tab.inner_text(".figures")
    assert "source not recorded" in tab.inner_text("#provenance")


def test_a_report_is_not_written_under_the_name_of_another_format(pump_model, tmp_path):
    with pytest.raises(demur.SettingsError, match=r"must end in \.html"):
        demur.evaluate(pump_model, tmp_path / "rows.csv", report=tmp_path / "report.pdf")


def test_long_names_stay_whole_and_in_sight_on_a_phone(show):
    classes = tuple(f"Fuite\xa0: {'très ' * 15}légère, étage {index}" for index in range(9))
    tab = show(voting_model(classes), honest_votes(300, 0, classes))
    tab.set_viewport_size({"width": 360, "height": 700})

    assert "\\xa0" not in tab.inner_text("main")
    cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth + 1).length"
    assert tab.locator("th").evaluate_all(cut) == 0
    table = tab.locator("#confusion .scroll").first
    assert table.evaluate("table => (table.scrollLeft = 1000, table.scrollLeft)") > 0
    name = table.locator("tbody th").first.bounding_box()
    assert 0 <= name["x"] < name["x"] + name["width"] < 200


def test_right_to_left_names_keep_their_order_in_a_sentence(show):
    classes = ("ok", "דליפה", "שחיקה")
    tab = show(voting_model(classes), dataset_of({"left": [[9, 0, 0]]}, [0], classes))
    left_of = """(item, name) => {
        const range = new Range(), start = item.textContent.indexOf(name);
        range.setStart(item.firstChild, start), range.setEnd(item.firstChild, start + name.length);
        return range.getBoundingClientRect().left;
    }"""
    sentence = tab.locator("#verdict li", has_text="don't test")
    assert sentence.evaluate(left_of, classes[1]) < sentence.evaluate(left_of, classes[2])


def test_names_stay_text_and_fit_a_narrow_screen(show, certify):
    calibration, rows = (honest_votes(400, seed, HOSTILE_CLASSES, HOSTILE_VIEWS) for seed in range(2))
    tab = show(certify(calibration, max_error=0.3).content, rows)
    tab.set_viewport_size({"width": 360, "height": 700})

    assert tab.locator("script, b, u, img[src=x], th i").count() == 0
    assert tab.locator("#classes tbody th").all_inner_texts() == list(HOSTILE_CLASSES)
    assert tab.locator("#faults caption").count() == 2
    assert tab.locator("#views table").first.locator("tbody th").all_inner_texts() == list(HOSTILE_VIEWS)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hundred_classes_fit_a_printed_page(show, certify):
    classes = tuple(f"class number {index}" for index in range(100))
    calibration, rows = (honest_votes(1000, seed, classes) for seed in range(2))
    tab = show(certify(calibration, max_error=0.4).content, rows)
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins

    assert tab.evaluate("document.documentElement.scrollWidth") == 718
    assert tab.locator("main").evaluate("main => main.currentCSSZoom") == 1
    assert tab.locator("#guarantees table").evaluate("table => table.checkVisibility()")
    assert tab.locator("#confusion .narrow tbody tr:visible").count() == 30


@pytest.mark.parametrize("cells", [[9, 0, 0], [np.nan] * 3], ids=["right", "no belief"])
def test_one_row_is_enough_for_a_page(show, cells):
    tab = show(voting_model(), dataset_of({"left": [cells]}, [0]))
    assert "nothing to compare" in tab.inner_text("#vacuity")
