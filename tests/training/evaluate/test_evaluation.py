import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import betabinom

from demur_training.data.digest import describe
from tests.support.voting_model import dataset_of, honest_votes, joined, sure_votes, voting_model
from tests.training.evaluate.rows import evaluated

# The largest beliefs are 0.9, 0.8, 0.75, 0.2 and 0. The last two rows abstain.
FIVE = dataset_of({"left": [[9, 0, 0], [4, 0, 0], [0, 3, 0], [0, 0.25, 0], [np.nan] * 3]}, [0, 1, 1, 1, 0])


def test_figures_match_a_count_by_hand():
    result = evaluated(FIVE)
    assert (result.rows, result.accuracy, result.share_answered) == (5, 0.6, 0.6)
    assert result.error_among_answered == pytest.approx(1 / 3)
    assert result.aurc == pytest.approx((0 + 1 / 2 + 1 / 3 + 1 / 4 + 2 / 5) / 5)
    assert result.abstentions == {"vacuity": 2, "risk": 0}
    # The probabilities of the label are 14/15, 13/15, 5/6, 7/15 and 1/3.
    binned = evaluated(FIVE.take(np.array([0, 3, 4]))).calibration_error
    assert binned == pytest.approx((1 / 15 + 8 / 15 + 1 / 3) / 3)


def test_each_class_has_every_figure_and_one_without_rows_has_none():
    a, b, c = json.loads(evaluated(FIVE).to_json())["by_class"]
    assert a == pytest.approx(
        {
            "name": "a",
            "rows": 2,
            "accuracy": 0.5,
            "share_answered": 0.5,
            "error_among_answered": 0,
            "aurc": 0.25,
            # The probabilities of "a" are 14/15, 13/15, 1/12, 4/15 and 1/3.
            "calibration_error": (1 / 15 + 13 / 15 + 1 / 12 + 4 / 15 + 2 / 3) / 5,
            "caught": 1,
            "missed": 0,
            "declined": 1,
        }
    )
    assert (b["rows"], b["error_among_answered"]) == (3, 0.5)
    assert c == dict.fromkeys(a) | {"name": "c", "rows": 0, "caught": 0, "missed": 0, "declined": 0}


def test_honest_probabilities_of_a_rare_class_have_little_calibration_error():
    random = np.random.default_rng(0)
    chance = random.beta(0.5, 12, 20_000)
    votes = 1e6 * np.column_stack([1 - chance, chance, 0 * chance])
    rare = evaluated(dataset_of({"left": votes}, random.random(len(chance)) < chance)).by_class[1]
    assert rare.accuracy < 0.05
    assert rare.calibration_error < 0.01


def test_batches_stay_with_their_labels():
    assert evaluated(sure_votes(700, 300)).by_class[0].accuracy == 1


def test_no_answers_give_no_error_rather_than_zero():
    result = evaluated(sure_votes(10, belief=0.2))
    assert json.loads(result.to_json())["error_among_answered"] is None
    assert "Error among the answered – " in " ".join(str(result).split())


def test_labels_that_the_model_lacks_are_wrong_and_named():
    result = evaluated(dataset_of({"left": [[9, 0, 0]] * 2}, [0, 3], ("a", "b", "c", "new")))
    assert (result.accuracy, result.unknown_labels) == (0.5, ("new",))


def test_training_and_calibration_data_are_marked(certify):
    training, calibration, fresh = (honest_votes(500, seed) for seed in range(3))
    content = certify(calibration, voting_model(training_data=describe(training)), max_error=0.2).content
    for rows, marks, ending in (
        (training, (True, False), "500 rows of its training data"),
        (joined(training, fresh), (True, False), "1,000 rows that overlap its training data"),
        (calibration, (False, True), "500 rows of its calibration data"),
        (calibration.take(np.arange(499)), (False, True), "499 rows of its calibration data"),
        (joined(calibration, fresh), (False, True), "1,000 rows that overlap its calibration data"),
        (fresh, (False, False), "500 rows"),
    ):
        result = evaluated(rows, content)
        assert (result.is_training_data, result.is_calibration_data) == marks
        assert str(result).splitlines()[0].endswith(ending)


@pytest.mark.parametrize("targets", [{"max_error": 0.1}, {"set_coverage": 0.9}])
@pytest.mark.parametrize(("wrong", "status"), [(20, "met"), (22, "within_chance"), (40, "broken")])
def test_a_guarantee_is_broken_only_when_chance_cannot_explain_the_miss(certify, targets, wrong, status):
    content = certify(sure_votes(500), **targets).content
    (check,) = evaluated(sure_votes(200 - wrong, wrong), content).guarantees
    assert (check.rows, check.status) == (200, status)


def test_a_guarantee_is_checked_on_one_row_a_group(certify):
    content = certify(sure_votes(500), max_error=0.1).content
    result = evaluated(replace(sure_votes(160, 40), groups=np.arange(200) // 20), content)
    assert result.rows == 200
    assert (result.guarantees[0].rows, result.guarantees[0].status) == (10, "within_chance")


def test_a_guarantee_is_untested_without_answers(certify):
    content = certify(sure_votes(500), max_error=0.1).content
    assert evaluated(sure_votes(10, belief=0.2), content).guarantees[0].status == "untested"


def test_results_turn_into_data_frames():
    result = evaluated(FIVE)
    assert result.to_polars()["accuracy"].to_list() == [0.5, 2 / 3, None]
    assert result.to_pandas().set_index("name").loc["b", "rows"] == 3


def test_class_names_stay_text_in_a_terminal_and_a_notebook(certify):
    classes = ("<b>bold</b>", "[red]markup[/red]", "\x1b[2Jescape")
    rows = honest_votes(500, seed=0, classes=classes)
    calibration = certify(rows, max_error=0.2)
    for result in (calibration, evaluated(rows, calibration.content)):
        assert "[red]markup[/red]" in repr(result)
        assert "\x1b" not in repr(result)
        assert "&lt;b&gt;bold" in result._repr_html_()
        assert "<b>" not in result._repr_html_()


def test_names_are_shown_as_written_and_cannot_reorder_their_line():
    classes = ("Fuite\xa0: légère", "דליפה 1", "a\u202eb")
    text = repr(evaluated(dataset_of({"left": [[9, 0, 0]]}, [0], classes), voting_model(classes)))
    assert "Fuite\xa0: légère" in text
    assert "\\xa0" not in text
    assert text.count("דליפה 1") == text.count("\u2068דליפה 1\u2069") > 0
    assert "\u202e" not in text


def test_sets_are_broken_from_the_beta_binomial_quantile(certify):
    content = certify(sure_votes(99), set_coverage=0.9).content
    fewest = int(betabinom.ppf(0.05, 1000, 90, 10))
    checks = [
        evaluated(sure_votes(held, 1000 - held), content).guarantees[0] for held in (fewest, fewest - 1)
    ]
    assert [check.status for check in checks] == ["within_chance", "broken"]
