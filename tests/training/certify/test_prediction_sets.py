from dataclasses import replace

import numpy as np
import pytest
from mapie.classification import SplitConformalClassifier
from sklearn.base import BaseEstimator, ClassifierMixin

from demur_model.errors import CertificationError
from tests.support.voting_model import dataset_of, honest_votes, joined, outputs_of, sure_votes, voting_model

CLASSES = tuple("abcdef")


class GivenProbabilities(ClassifierMixin, BaseEstimator):
    """Takes probabilities as its features."""

    def fit(self, probabilities, labels):
        self.classes_ = np.arange(probabilities.shape[1])
        return self

    def predict_proba(self, probabilities):
        return probabilities / probabilities.sum(1, keepdims=True)

    def predict(self, probabilities):
        return probabilities.argmax(1)


def mapie_sets(calibration, fresh, coverage):
    content = voting_model(CLASSES)
    known, new = (outputs_of(content, rows)["probability"].astype(float) for rows in (calibration, fresh))
    # Rounding gives back the ties that float32 sums in different orders have split.
    known, new = (np.maximum(values.round(6), 1e-9) for values in (known, new))
    mapie = SplitConformalClassifier(GivenProbabilities().fit(known, None), confidence_level=coverage)
    return mapie.conformalize(known, calibration.labels).predict_set(new)[1][:, :, 0]


def tied_votes(rows, seed):
    """Six whole votes a row, so that there are only a few distinct probabilities."""
    random = np.random.default_rng(seed)
    votes = random.multinomial(6, random.dirichlet([0.3] * len(CLASSES), rows))
    labels = (((votes + 1 / 6) / 7).cumsum(1) > random.random((rows, 1))).argmax(1)
    return dataset_of({"left": votes}, labels, CLASSES)


def distinct_votes(rows, seed):
    return honest_votes(rows, seed, CLASSES, sharpness=2)


def covered(sets, rows):
    return sets[np.arange(len(rows)), rows.labels]


@pytest.mark.parametrize("coverage", [0.7, 0.8, 0.9, 0.97])
@pytest.mark.parametrize("draw", [distinct_votes, tied_votes])
def test_sets_cover_and_are_no_larger_than_mapies_with_the_label_added(certify, draw, coverage):
    calibration, fresh = draw(999, seed=0), draw(5000, seed=1)
    outputs = outputs_of(certify(calibration, set_coverage=coverage).content, fresh)
    ours, theirs = outputs["prediction_set"], mapie_sets(calibration, fresh, coverage)
    theirs[np.arange(len(fresh)), outputs["label_index"]] = True

    assert not (ours & ~theirs).any()
    assert covered(ours, fresh).mean() >= coverage - 0.03


@pytest.mark.parametrize("coverage", [0.92, 0.97])
@pytest.mark.parametrize("draw", [distinct_votes, tied_votes])
def test_sets_equal_mapies_when_no_label_has_to_be_added(certify, draw, coverage):
    calibration, fresh = draw(999, seed=0), draw(2000, seed=1)
    ours = outputs_of(certify(calibration, set_coverage=coverage).content, fresh)["prediction_set"]
    np.testing.assert_array_equal(ours, mapie_sets(calibration, fresh, coverage))


@pytest.mark.parametrize(("rows", "coverage", "wanted"), [(99, 0.9, 90), (100, 0.9, 91), (199, 0.85, 170)])
def test_no_more_calibration_rows_are_covered_than_the_rank_asks(certify, rows, coverage, wanted):
    calibration = distinct_votes(rows, seed=3)
    sets = outputs_of(certify(calibration, set_coverage=coverage).content, calibration)["prediction_set"]
    assert covered(sets, calibration).sum() == wanted


def test_mean_coverage_over_small_calibration_sets_is_what_was_asked(certify):
    fresh = distinct_votes(2000, seed=1000)
    files = (certify(distinct_votes(19, seed), set_coverage=0.9).content for seed in range(100))
    shares = [covered(outputs_of(content, fresh)["prediction_set"], fresh).mean() for content in files]
    assert np.mean(shares) == pytest.approx(0.9, abs=0.02)


def test_a_model_that_is_right_often_enough_gives_its_label_alone(certify):
    result = certify(sure_votes(95, 5), set_coverage=0.9)
    assert result.guarantees[0].mean_set_size == 1


def test_tiny_probabilities_are_told_apart(certify):
    # 1 − p is 1.0 in float32 for both of the unlikely classes.
    rows = dataset_of({"left": [[1e12, 1e3, 0]] * 100}, [0] * 80 + [1] * 20)
    sets = outputs_of(certify(rows, set_coverage=0.9).content, rows)["prediction_set"]
    assert (sets == [True, True, False]).all()


def test_rows_with_no_belief_hold_every_class_and_do_not_widen_the_others(certify):
    rows = joined(sure_votes(80), dataset_of({"left": [[np.nan] * 3] * 20}, [2] * 20))
    sizes = outputs_of(certify(rows, set_coverage=0.9).content, rows)["prediction_set"].sum(1)
    assert sizes.tolist() == [1] * 80 + [3] * 20


def test_sets_alone_never_abstain_and_hold_every_class_without_a_view_that_they_were_set_on(certify):
    rows = honest_votes(200, seed=0, view_names=("left", "right"))
    content = certify(rows, set_coverage=0.9).content
    lacking = replace(rows, present=rows.present & [True, False])
    assert not outputs_of(content, lacking)["abstain_risk"].any()
    assert outputs_of(content, lacking)["prediction_set"].all()
    assert outputs_of(content, rows)["prediction_set"].mean() < 0.6


def test_too_few_rows_are_refused_with_what_they_allow(certify):
    with pytest.raises(CertificationError, match=r"--set-coverage 0\.98\..*at least 99 rows"):
        certify(sure_votes(49), set_coverage=0.99)
    assert certify(sure_votes(49), set_coverage=0.98).guarantees[0].confidence is None


def test_labels_that_the_model_lacks_count_as_misses(certify):
    rows = dataset_of({"left": [[9, 0, 0]] * 100}, [0] * 85 + [3] * 15, ("a", "b", "c", "new"))
    with pytest.raises(CertificationError, match=r"--set-coverage 0\.841\..*15 labels"):
        certify(rows, voting_model(), set_coverage=0.9)


@pytest.mark.filterwarnings("ignore:.*conformalization dataset has less labels")
@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_each_class_is_covered_as_by_mapie_on_that_class_alone(certify, coverage):
    calibration, fresh = distinct_votes(3000, seed=0), distinct_votes(12_000, seed=1)
    result = certify(calibration, class_coverage=coverage)
    outputs = outputs_of(result.content, fresh)
    assert [guarantee.class_name for guarantee in result.guarantees] == list(CLASSES)
    for index in range(len(CLASSES)):
        own = calibration.take(np.flatnonzero(calibration.labels == index))
        ours = outputs["prediction_set"][:, index]
        theirs = mapie_sets(own, fresh, coverage)[:, index] | (outputs["label_index"] == index)
        assert not (ours & ~theirs).any()
        assert (ours != theirs).mean() < 0.01  # MAPIE's quantile may take one row more
        assert ours[fresh.labels == index].mean() >= coverage - 0.05


def test_a_class_with_too_few_rows_is_in_every_set(certify, capsys):
    rows = sure_votes(200, 5)
    result = certify(rows, class_coverage=0.9, set_coverage=0.5)
    assert outputs_of(result.content, rows)["prediction_set"].all()
    assert "takes 9 calibration rows of a class" in capsys.readouterr().err
    assert "each class's rows" in str(result)
