import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from demur_model.errors import CertificationError, SettingsError
from demur_training.certify.held_out_rows import set_aside
from demur_training.certify.targets import Targets
from demur_training.reporter import Reporter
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


def test_several_bounds_hold_on_fresh_rows(certify):
    rows, fresh = torn(3000, seed=0), torn(30_000, seed=1)
    result = certify(rows, max_miss={"a": 0.1, "c": 0.05}, max_error=0.25)
    outputs = outputs_of(result.content, fresh)
    for guarantee, index in zip(result.guarantees[1:], (0, 2), strict=True):
        assert 0.01 < missed(outputs, fresh, index).mean() <= guarantee.bound
    assert (outputs["label_index"] != fresh.labels)[~outputs["abstain"]].mean() <= 0.25


@pytest.mark.parametrize(("others", "fewest"), [({}, 29), ({"max_wrong": 0.5}, 36)])
def test_too_few_rows_of_the_class_are_refused_with_the_number_needed(certify, others, fewest):
    def rows(count):
        return joined(sure_votes(300), dataset_of({"left": [[0, 9, 0]] * count}, [1] * count))

    assert certify(rows(fewest), max_miss={"b": 0.1}, **others).guarantees[-1].rows == fewest
    with pytest.raises(CertificationError, match=f"at least {fewest} rows of 'b'") as refusal:
        certify(rows(20), max_miss={"b": 0.1}, **others)
    offer = float(re.search(r"would certify --max-miss b=(\d\.\d+)", str(refusal.value))[1])
    assert certify(rows(20), max_miss={"b": offer}, **others).guarantees


def test_a_class_that_the_model_cannot_tell_apart_is_protected_by_abstaining(certify):
    rows = sure_votes(950, 50)
    assert outputs_of(certify(rows, max_miss={"b": 0.1}).content, rows)["abstain_miss"].all()


@pytest.mark.parametrize(
    ("faults", "least", "most"), [(1000, 200, 350), (400, 100, 170), (60, 29, 45), (20, 4, 6)]
)
def test_train_sets_aside_a_larger_share_of_a_rarer_class_if_that_can_help(faults, least, most):
    labels = np.random.default_rng(0).permutation(2000) < faults
    rows = replace(torn(2000, seed=0), labels=labels.astype(np.int64))
    aside = set_aside(rows, Targets.of(max_miss={"b": 0.1}), 0, Reporter(quiet=True)).held
    assert least <= labels[aside].sum() <= most
    assert labels[aside].mean() == pytest.approx(labels.mean(), rel=0.2)


def test_a_class_is_found_by_its_number_and_a_wrong_name_is_told_the_right_ones():
    def found(name, *classes):
        return (
            Targets.of(max_miss={name: 0.1}).for_model(classes, (), has_caution=True).promises[0].class_name
        )

    assert (found(1, "0", "1"), found(True, "false", "true")) == ("1", "true")
    with pytest.raises(SettingsError, match="names 'Fault', but the classes are 'fault', 'ok'"):
        found("Fault", "fault", "ok")


def test_an_error_bound_that_takes_no_model_is_said_first(certify):
    assert str(certify(sure_votes(970, 30), max_error=0.05)).startswith(
        "Always answering the commonest class"
    )
    assert "commonest" not in str(certify(honest_votes(900, seed=0), max_error=0.1))
