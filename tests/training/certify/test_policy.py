"""Costs and a review share."""

from pathlib import Path

import numpy as np
import pytest

import demur
from demur_model.errors import CertificationError, SettingsError
from demur_model.runtime import Model
from demur_training.certify.targets import Targets
from tests.support.fitting import blobs
from tests.support.voting_model import honest_votes, joined, outputs_of, sure_votes

ROWS, FRESH = honest_votes(2000, seed=0, sharpness=2), honest_votes(10_000, seed=1, sharpness=2)
FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format-1" / "certified.onnx"


def test_a_row_is_answered_when_that_is_cheaper_than_a_review(certify):
    result = certify(ROWS, costs={"b": 20}, review_cost=0.25)
    outputs = outputs_of(result.content, FRESH)
    priced = outputs["probability"] * [1, 20, 1]
    expected = priced.sum(1) - priced[np.arange(len(FRESH)), outputs["label_index"]]
    np.testing.assert_array_equal(outputs["abstain_cost"], expected > 0.25)
    assert 0.05 < outputs["abstain_cost"].mean() < 0.95

    seen = outputs_of(result.content, ROWS)
    wrong = (seen["label_index"] != ROWS.labels) * np.array([1, 20, 1])[ROWS.labels]
    assert result.policy.mean_cost == pytest.approx(np.where(seen["abstain"], 0.25, wrong).mean())
    assert result.guarantees == ()


def test_a_review_so_dear_that_a_less_likely_class_is_cheaper_is_remarked_on(certify, capsys):
    outputs = outputs_of(certify(ROWS, costs={"b": 20}, review_cost=2).content, FRESH)
    assert "always the likeliest class" in capsys.readouterr().err
    np.testing.assert_array_equal(outputs["label_index"], outputs["belief"].argmax(1))


@pytest.mark.parametrize("share", [0.05, 0.3, 0.9])
@pytest.mark.parametrize("others", [{}, {"max_miss": {"a": 0.4}}, {"max_error": 0.35}])
def test_about_the_review_share_abstains(certify, share, others):
    outputs = outputs_of(certify(ROWS, review_share=share, **others).content, FRESH)
    assert outputs["abstain"].mean() == pytest.approx(share, abs=0.025)


@pytest.mark.parametrize(
    ("others", "named"),
    [
        ({"max_miss": {"a": 0.02}}, "--max-miss"),
        ({"max_error": 0.1}, "--max-error"),
        ({"review_cost": 0.1}, "the costs"),
    ],
)
def test_two_that_cannot_both_be_met_are_refused(certify, others, named):
    with pytest.raises(CertificationError, match=f"--review-share 0.05 can't be met together with {named}"):
        certify(ROWS, review_share=0.05, **others)


def test_a_share_below_that_of_the_strange_rows_is_said_to_be_out_of_reach(certify, capsys):
    certify(joined(ROWS, sure_votes(1000, belief=0.1)), review_share=0.1)
    assert "--review-share 0.1 can't be met" in capsys.readouterr().err


def test_a_later_calibration_drops_the_policy_and_restores_the_caution(certify, capsys):
    earlier = certify(ROWS, review_share=0.5, review_cost=0.9).content
    assert Model(earlier, "votes").manifest.expected_abstention == pytest.approx(0.5, abs=0.02)
    assert certify(ROWS, earlier, max_error=0.2).content == certify(ROWS, max_error=0.2).content
    assert "policy is dropped" in capsys.readouterr().err


@pytest.mark.parametrize(
    "asked", [{"max_miss": {"ok": 0.1}}, {"class_coverage": 0.9}, {"review_cost": 1}, {"review_share": 0.1}]
)
def test_a_format_1_file_is_told_what_it_cannot_do(asked, tmp_path):
    with pytest.raises(SettingsError, match="can't apply to a format 1 file"):
        demur.calibrate(FORMAT_1, "unread.csv", output=tmp_path / "m.onnx", **asked)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"costs": {"a": 2}}, "needs --review-cost"),
        ({"review_cost": 0}, "above 0"),
        ({"review_cost": 1, "costs": {"a": float("nan")}}, "at least 0"),
        ({"max_miss": 0.1}, "maps a class"),
        ({"max_miss": {"a": 10}}, "below 1"),
    ],
)
def test_bad_requests_are_explained(asked, message):
    with pytest.raises(SettingsError, match=message):
        Targets.of(**asked)


QUICK = {"epochs": 10, "least_steps": 100, "boosting_rounds": 0, "binned_hidden": 0}


def overlapping(rows, seed):
    return blobs(rows, [4], classes=2, seed=seed, apart=0.5)


def test_a_papers_recipe_is_refused_a_review_share_before_it_trains(tmp_path):
    with pytest.raises(SettingsError, match="no caution to set"):
        demur.train(
            overlapping(50, 0), label="label", recipe="tmc", review_share=0.1, output=tmp_path / "m.onnx"
        )


def test_train_sets_a_share_without_giving_up_rows_and_strange_input_still_abstains(tmp_path, capsys):
    trained = demur.train(
        overlapping(1200, 0), label="label", review_share=0.1, config=QUICK, output=tmp_path / "m.onnx"
    )
    assert "Holding out" not in capsys.readouterr().err
    assert trained.manifest.held_out.abstention_rate > 0.2

    usual = overlapping(3000, 1)["v0"].astype(np.float32)
    answers, strange = (
        trained.model.run({"v0": cells, "views_present": np.ones((3000, 1), bool)})
        for cells in (usual, usual + 30)
    )
    assert answers["abstain"].mean() == pytest.approx(0.1, abs=0.03)
    assert strange["abstain_vacuity"].all()
    np.testing.assert_allclose(answers["belief"].sum(1) + answers["vacuity"], 1, atol=1e-5)
    np.testing.assert_array_equal(answers["abstain"], answers["vacuity"] > answers["belief"].max(1))
