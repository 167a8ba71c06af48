"""The report's findings, and its page in a real browser."""

from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from demur_model.runtime import Model
from demur_training.certify.outcomes import Outcomes
from demur_training.data.digest import describe
from demur_training.evaluate import evaluation, verdict
from demur_training.evaluate.report import page, view_study
from demur_training.evaluate.report.confusion import Confusion
from demur_training.reporter import Reporter
from tests.support.programs import require_program
from tests.support.voting_model import dataset_of, honest_votes, joined, sure_votes, voting_model

HOSTILE_CLASSES = ("<script>document.title='run'</script>", '"><img src=x>', "{{7*7}} $x^2$", "long-" * 60)
HOSTILE_VIEWS = ("<i>view</i>", "</style>&amp;")


def overwhelming(right, wrong=0):
    """Rows of every class, with more votes than noise can overturn. A wrong one is of the next class."""
    answers = np.arange(right + wrong) % 3
    labels = (answers + (np.arange(right + wrong) >= right)) % 3
    return dataset_of({"left": np.eye(3)[answers] * np.linspace(1e4, 2e4, len(answers))[:, None]}, labels)


def findings(content, rows):
    model = Model(content, "votes")
    outcomes = evaluation.run(model, rows)
    result = evaluation.summarise(model, rows, outcomes)
    study = view_study.study(model, rows, outcomes, Reporter(quiet=True))
    return verdict.reach(result, outcomes, study, grouped=False), study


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
        outcomes = evaluation.run(model, rows)
        result = evaluation.summarise(model, rows, outcomes)
        html = page.render(model, rows, outcomes, result, "<u>rows</u>.csv", Reporter(quiet=True))
        page.write(html, tmp_path / "report.html")
        tab.goto((tmp_path / "report.html").as_uri())
        return tab

    yield open_report
    tab.close()
    assert not events


@pytest.mark.parametrize(
    ("rows", "level", "words"),
    [
        (overwhelming(300, 3), "clear", "keeps its guarantees"),
        (overwhelming(240, 60), "stop", "a guarantee fails"),
        (overwhelming(267, 33), "look", "Within chance"),
        (overwhelming(600), "stop", "the model has seen them"),
        (sure_votes(50, belief=0.2), "stop", "answers none"),
        (joined(overwhelming(90), sure_votes(200, belief=0.2)), "look", "abstains on most rows"),
        (sure_votes(300, belief=0.9999), "look", "don't test the classes 'b', 'c'"),
        (sure_votes(300, 3, belief=0.9999), "look", "no right answer on any row of the classes 'b'"),
        (joined(overwhelming(600), sure_votes(0, 30)), "look", "far more often on rows of 'b'"),
        (sure_votes(300), "look", "Noise in 'left' turns into wrong answers"),
        (sure_votes(700, belief=0.6), "look", "probabilities are off"),
    ],
)
def test_the_verdict_names_what_is_wrong(certify, rows, level, words):
    found, _ = findings(certify(overwhelming(600), max_error=0.1).content, rows)
    assert found.level == level
    assert words in " ".join([found.headline, *found.concerns])


def test_no_model_is_cleared_without_a_certificate_or_on_its_training_rows():
    rows = overwhelming(300)
    assert "not certified" in findings(voting_model(), rows)[0].concerns[0]
    assert findings(voting_model(training_data=describe(rows)), rows)[0].level == "stop"


def test_sets_a_little_short_of_their_coverage_raise_no_concern(certify):
    content = certify(overwhelming(600), max_error=0.2, set_coverage=0.9).content
    assert findings(content, overwhelming(267, 33))[0].level == "clear"


def test_the_study_tells_a_useful_view_from_an_idle_one():
    labels = np.arange(300) % 3
    rows = dataset_of({"useful": 100 * np.eye(3)[labels], "idle": np.tile([2, 0, 0], (300, 1))}, labels)
    useful, idle = findings(voting_model(view_names=("useful", "idle")), rows)[1].views
    assert (useful.alone.accuracy, useful.adds) == pytest.approx((1, 2 / 3))
    assert (idle.alone.accuracy, idle.adds) == pytest.approx((1 / 3, 0))
    assert idle.broken.accuracy < idle.noisy.accuracy == 1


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
    assert "Broken" in tab.inner_text("#faults")


def test_names_stay_text_and_fit_a_narrow_screen(show, certify):
    calibration, rows = (honest_votes(400, seed, HOSTILE_CLASSES, HOSTILE_VIEWS) for seed in range(2))
    tab = show(certify(calibration, max_error=0.3).content, rows)
    tab.set_viewport_size({"width": 360, "height": 700})

    assert tab.locator("script, b, u, img[src=x], th i").count() == 0
    assert tab.locator("#classes tbody th").all_inner_texts() == list(HOSTILE_CLASSES)
    assert tab.locator("#views tbody th").all_inner_texts() == list(HOSTILE_VIEWS)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_hundred_classes_fit_a_printed_page(show, certify):
    classes = tuple(f"class number {index}" for index in range(100))
    calibration, rows = (honest_votes(1000, seed, classes) for seed in range(2))
    tab = show(certify(calibration, max_error=0.4).content, rows)
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 718, "height": 1000})  # A4, less its margins

    assert tab.evaluate("document.documentElement.scrollWidth") == 718
    assert tab.locator("#guarantees table").evaluate("table => table.checkVisibility()")


@pytest.mark.parametrize("cells", [[9, 0, 0], [np.nan] * 3], ids=["right", "no belief"])
def test_one_row_is_enough_for_a_page(show, cells):
    tab = show(voting_model(), dataset_of({"left": [cells]}, [0]))
    assert "nothing to compare" in tab.inner_text("#vacuity")
