"""`evaluate` on bounds for a class, costs and a review share."""

import json

import numpy as np
import pytest

from demur_model.manifest import Policy
from demur_training.evaluate.policy_check import PolicyCheck
from tests.support.voting_model import honest_votes, outputs_of
from tests.training.evaluate.rows import detections, evaluated

CALIBRATION = detections((500, 0, 0), (100, 0, 0), least=1e5)


@pytest.mark.parametrize(
    ("fault", "status", "verdict"),
    [
        ((95, 5, 0), "met", "sign_off"),
        ((10, 5, 85), "met", "weigh"),
        ((88, 12, 0), "within_chance", "weigh"),
        ((75, 25, 0), "broken", "do_not_sign_off"),
        ((28, 0, 0), "met", "too_few_rows"),
        ((0, 0, 0), "untested", "too_few_rows"),
    ],
)
def test_misses_are_counted_among_all_rows_of_their_class(certify, fault, status, verdict):
    result = evaluated(detections((100, 5, 0), fault), certify(CALIBRATION, max_miss={"fault": 0.1}).content)
    (check,) = json.loads(result.to_json())["guarantees"]
    assert (check["class_name"], check["rows"], check["status"]) == ("fault", sum(fault), status)
    assert check["observed"] == (fault[1] / sum(fault) if sum(fault) else None)
    assert result.verdict == verdict


def test_every_reason_to_abstain_counts_as_declined(certify):
    targets = {"max_miss": {"b": 0.05}, "costs": {"c": 5}, "review_cost": 0.3}
    content, rows = certify(honest_votes(900, 0), **targets).content, honest_votes(900, 1)
    result, outputs = evaluated(rows, content), outputs_of(content, rows)
    assert sum(row.declined for row in result.by_class) == outputs["abstain"].sum()
    assert min(result.abstentions["miss"], result.abstentions["cost"]) > 0
    wrong = ~outputs["abstain"] & (outputs["label_index"] != rows.labels)
    costs = 0.3 * outputs["abstain"] + wrong * np.array([1, 1, 5])[rows.labels]
    assert result.policy.mean_cost == pytest.approx(costs.mean())
    assert "for reviewing every row" in str(result)


def test_coverage_is_checked_for_each_class_and_many_classes_raise_no_false_alarm(certify):
    classes = tuple(map(str, range(40)))
    content = certify(honest_votes(3000, 0, classes), class_coverage=0.8).content
    rows = honest_votes(3000, 1, classes)
    result, in_set = evaluated(rows, content), outputs_of(content, rows)["prediction_set"]
    expected = [in_set[rows.labels == index, index].mean() for index in range(40)]
    assert [check.observed for check in result.guarantees] == pytest.approx(expected)
    assert {check.status for check in result.guarantees} == {"met", "within_chance"}
    assert result.mean_set_size == in_set.sum(1).mean()


def test_one_uncovered_class_is_found_and_a_thin_one_is_named(certify):
    content = certify(CALIBRATION, class_coverage=0.9).content
    assert evaluated(detections((900, 0, 0), (30, 20, 0)), content).guarantees[1].status == "broken"
    thin = evaluated(detections((900, 0, 0), (5, 0, 0)), content)
    assert thin.verdict == "weigh"
    assert "takes 29 sets to test, and these have fewer: 'fault'" in " ".join(thin.concerns)


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (Policy(costs={"fault": 20}, review_cost=0.25), ""),
        (Policy(review_cost=0.5), "it costs 0.06 a row, against 0.03 for always naming 'healthy'"),
        (Policy(costs={"fault": 50}, review_cost=0.25), "against 0.25 for reviewing every row"),
        (Policy(review_share=0.1), ""),
        (Policy(review_share=0.3), "It declines 10.0% of the rows, where about 30% was asked for."),
    ],
)
def test_a_policy_that_fails_its_purpose_is_a_concern(policy, words):
    by_class = evaluated(detections((875, 5, 90), (15, 5, 10))).by_class
    concerns = " ".join(PolicyCheck.of(policy, by_class).concerns(1000))
    assert words in concerns
    assert bool(concerns) == bool(words)
