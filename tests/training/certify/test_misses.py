import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from demur_model.errors import CertificationError, SettingsError
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.misses import on_ladder
from demur_training.certify.targets import Targets
from tests.support.voting_model import dataset_of, honest_votes, joined, outputs_of, sure_votes


def torn(rows, seed):
    return honest_votes(rows, seed, sharpness=1.5)


def missed(outputs, rows, index):
    return (~outputs["abstain"] & (outputs["label_index"] != index))[rows.labels == index]


def test_the_threshold_allows_as_many_misses_as_the_binomial_tail_does(certify):
    rows = torn(1500, seed=0)
    result = certify(rows, max_miss={"b": 0.1})
    (guarantee,), outputs = result.guarantees, outputs_of(result.content, rows)
    misses = missed(outputs, rows, 1)

    assert (guarantee.kind, guarantee.class_name) == ("max_miss", "b")
    assert (guarantee.rows, guarantee.wrong) == (len(misses), misses.sum())
    assert binom.cdf(misses.sum(), len(misses), 0.1) <= 0.05 < binom.cdf(misses.sum() + 1, len(misses), 0.1)
    expected = (outputs["label_index"] != 1) & (outputs["probability"][:, 1] > guarantee.threshold)
    np.testing.assert_array_equal(outputs["abstain_miss"], expected)
    assert "At most 10% of the rows that are truly 'b' are answered as another class" in str(result)


def test_several_bounds_share_the_confidence_and_hold_on_fresh_rows(certify):
    rows, fresh = torn(3000, seed=0), torn(30_000, seed=1)
    result = certify(rows, max_miss={"a": 0.1, "c": 0.05}, max_error=0.25)
    outputs = outputs_of(result.content, fresh)
    for guarantee, index in zip(result.guarantees[1:], (0, 2), strict=True):
        assert binom.cdf(guarantee.wrong, guarantee.rows, guarantee.bound) <= 0.05 / 3
        assert 0.01 < missed(outputs, fresh, index).mean() <= guarantee.bound
    assert (outputs["label_index"] != fresh.labels)[~outputs["abstain"]].mean() <= 0.25


@pytest.mark.parametrize(("others", "fewest"), [({}, 29), ({"max_error": 0.5}, 36)])
def test_too_few_rows_of_the_class_are_refused_with_the_number_needed(certify, others, fewest):
    def rows(count):
        return joined(sure_votes(300), dataset_of({"left": [[0, 9, 0]] * count}, [1] * count))

    assert certify(rows(fewest), max_miss={"b": 0.1}, **others).guarantees[-1].rows == fewest
    with pytest.raises(CertificationError, match=f"at least {fewest} calibration rows of 'b'") as refusal:
        certify(rows(20), max_miss={"b": 0.1}, **others)
    offer = float(re.search(r"would certify --max-miss (\d\.\d+)", str(refusal.value))[1])
    assert certify(rows(20), max_miss={"b": offer}, **others).guarantees


def test_a_class_that_the_model_cannot_tell_apart_is_protected_by_abstaining(certify):
    rows = sure_votes(950, 50)
    assert outputs_of(certify(rows, max_miss={"b": 0.1}).content, rows)["abstain_miss"].all()


def test_the_rungs_lie_below_their_thresholds_and_share_one_level():
    thresholds = [-1e-30, 0, *np.geomspace(1e-12, 1, 2000)]
    rungs = [on_ladder(threshold) for threshold in thresholds]
    assert all(rung <= given or given >= 0.5 for (rung, _), given in zip(rungs, thresholds, strict=True))
    assert sum(weight for _, weight in set(rungs)) == pytest.approx(1)


@pytest.mark.parametrize(("faults", "held"), [(400, 100), (60, 30), (20, 5)])
def test_train_sets_enough_of_the_class_aside_if_it_can(faults, held):
    labels = np.arange(2000) < faults
    rows = replace(torn(2000, seed=0), labels=labels.astype(np.int64))
    _, aside = set_aside(rows, Targets(max_miss={"b": 0.1}), share=0.25, seed=0)
    assert labels[aside].sum() == pytest.approx(held, abs=1)
    assert labels[aside].mean() == pytest.approx(labels.mean(), rel=0.2)


def test_a_class_is_found_by_its_number_and_a_wrong_name_is_told_the_right_ones():
    assert Targets(max_miss={1: 0.1}).for_model(("0", "1"), has_caution=True).max_miss == {"1": 0.1}
    assert Targets(max_miss={True: 0.1}).for_model(("false", "true"), has_caution=True).max_miss == {
        "true": 0.1
    }
    with pytest.raises(SettingsError, match="names 'Fault', but the classes are 'fault', 'ok'"):
        Targets(max_miss={"Fault": 0.1}).for_model(("fault", "ok"), has_caution=True)


def test_an_error_bound_that_takes_no_model_is_said_first(certify):
    assert str(certify(sure_votes(970, 30), max_error=0.05)).startswith(
        "Always answering the commonest class"
    )
    assert "commonest" not in str(certify(honest_votes(900, seed=0), max_error=0.1))
