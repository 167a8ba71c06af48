import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import beta

from demur_model.errors import CertificationError
from tests.support.voting_model import dataset_of, honest_votes, joined, outputs_of, sure_votes


def test_the_bound_is_taken_on_the_rows_that_the_file_answers(certify):
    rows = honest_votes(2000, seed=0)
    result = certify(rows, max_error=0.05)
    (guarantee,) = result.guarantees
    outputs = outputs_of(result.content, rows)
    answered = ~outputs["abstain"]
    wrong = (answered & (outputs["label_index"] != rows.labels)).sum()

    assert (guarantee.kind, guarantee.bound, guarantee.confidence) == ("max_error", 0.05, 0.95)
    assert (guarantee.rows, guarantee.answered, guarantee.wrong) == (2000, answered.sum(), wrong)
    assert (
        beta.ppf(0.95, wrong + 1, answered.sum() - wrong)
        <= 0.05
        < beta.ppf(0.95, wrong + 2, answered.sum() - wrong)
    )
    assert 0.3 < answered.mean() < 0.9
    np.testing.assert_array_equal(outputs["abstain_risk"], outputs["belief"].max(1) < guarantee.threshold)


def test_the_bound_holds_on_fresh_rows(certify):
    content = certify(honest_votes(2000, seed=0), max_error=0.05).content
    fresh = honest_votes(50_000, seed=1)
    outputs = outputs_of(content, fresh)
    assert 0.01 < (outputs["label_index"] != fresh.labels)[~outputs["abstain"]].mean() <= 0.05


@pytest.mark.parametrize(("max_error", "fewest"), [(0.1, 29), (0.05, 59), (0.01, 299)])
def test_flawless_rows_certify_as_soon_as_one_exact_test_can(certify, max_error, fewest):
    assert certify(sure_votes(fewest), max_error=max_error).guarantees[0].answered == fewest
    with pytest.raises(CertificationError, match=f"at least {fewest} answers, and has {fewest - 1}"):
        certify(sure_votes(fewest - 1), max_error=max_error)


def test_more_confidence_answers_fewer_rows(certify):
    rows = honest_votes(900, seed=2)
    loose, strict = (certify(rows, max_error=0.1, confidence=level).guarantees[0] for level in (0.5, 0.99))
    assert strict.answered < loose.answered


def test_rows_that_the_plain_rule_refuses_are_no_evidence(certify):
    with pytest.raises(CertificationError):
        certify(joined(sure_votes(1000, belief=0.3), sure_votes(20)), max_error=0.05)


def test_a_model_that_answers_nothing_is_told_so(certify):
    with pytest.raises(CertificationError, match="abstains on all of them"):
        certify(sure_votes(500, belief=0.3), max_error=0.05)


def test_a_tie_is_answered_or_refused_whole(certify):
    rows = joined(sure_votes(500, 100, belief=0.8), sure_votes(400, belief=0.9))
    abstain = outputs_of(certify(rows, max_error=0.05).content, rows)["abstain"]
    assert abstain.tolist() == [True] * 600 + [False] * 400


def test_beliefs_that_round_to_one_can_be_certified(certify):
    rows = joined(sure_votes(50, 50, belief=0.9), sure_votes(400, belief=1 - 1e-9))
    assert certify(rows, max_error=0.05).guarantees[0].answered == 400


def test_wrong_rows_that_rounding_could_let_in_count_against_the_bound(certify):
    just_refused = sure_votes(0, 100, belief=0.5 - 2e-6)
    guarantee = certify(joined(just_refused, sure_votes(400)), max_error=0.05).guarantees[0]
    assert guarantee.threshold > 0.5


def test_a_refusal_offers_a_bound_that_does_certify(certify):
    with pytest.raises(CertificationError) as refusal:
        certify(sure_votes(196, 4), max_error=0.04)
    offer = float(re.search(r"would certify --max-error ([\d.]+),", str(refusal.value))[1])
    assert certify(sure_votes(196, 4), max_error=offer).guarantees[0].bound == offer
    with pytest.raises(CertificationError):
        certify(sure_votes(196, 4), max_error=offer * 0.88)


@pytest.mark.parametrize(
    ("lacking", "required"), [(0, ("left", "right")), (1, ("left", "right")), (300, ("left",))]
)
def test_a_view_that_calibration_rows_seldom_lacked_is_required(certify, lacking, required):
    votes, gap = [50, 0, 0], [np.nan] * 3
    right = np.random.default_rng(0).permutation([votes] * (3000 - lacking) + [gap] * lacking)
    result = certify(dataset_of({"left": [votes] * 3000, "right": right}, [0] * 3000), max_error=0.1)
    outputs = outputs_of(result.content, dataset_of({"left": [gap, votes], "right": [votes, gap]}, [0, 0]))

    assert result.guarantees[0].required_views == required
    assert outputs["abstain_risk"].tolist() == [True, "right" in required]
    assert outputs["abstain_vacuity"].tolist() == [False, False]


def test_a_group_counts_once(certify):
    rows = replace(sure_votes(900), groups=np.arange(900) // 30, group_column="patient")
    guarantee = certify(rows, max_error=0.1).guarantees[0]
    assert (guarantee.rows, guarantee.group) == (30, "patient")
    with pytest.raises(CertificationError, match=r"on 30 groups.*at least 59 answers"):
        certify(rows, max_error=0.05)


def test_the_row_of_a_group_is_drawn_at_random_and_alike_each_time(certify):
    # Each group's first row is right and its second wrong.
    rows = replace(sure_votes(400, 400), groups=np.arange(800) % 400)
    first, second = (certify(rows, max_error=0.9) for _ in range(2))
    assert 160 < first.guarantees[0].wrong < 240
    assert first.content == second.content


def test_a_few_wrong_labels_among_the_surest_rows_do_not_end_an_easy_bound(certify):
    rows = honest_votes(1000, seed=0)
    surest = np.argsort(-rows.inputs["left"].max(1) / (1 + rows.inputs["left"].sum(1)))[:12]
    rows.labels[surest] = (rows.labels[surest] + 1) % 3
    assert certify(rows, max_error=0.25).guarantees[0].answered > 900
