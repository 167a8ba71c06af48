from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from demur_training.evaluate import metrics


def test_aurc_is_the_mean_error_of_the_surest_rows():
    score, correct = np.array([0.2, 0.9, 0.5, 0.7]), np.array([False, True, True, False])
    assert metrics.area_under_risk_coverage(score, correct) == pytest.approx((0 + 1 / 2 + 1 / 3 + 2 / 4) / 4)


def test_aurc_of_tied_scores_is_the_mean_over_their_orders():
    correct = np.array([True, False, True, False, True])
    orders = [np.array([9.0, *order, 0]) for order in permutations([1, 2, 3])]
    expected = np.mean([metrics.area_under_risk_coverage(score, correct) for score in orders])
    assert metrics.area_under_risk_coverage(np.array([9.0, 2, 2, 2, 0]), correct) == pytest.approx(expected)


def test_the_curve_has_a_point_for_each_distinct_score():
    score, correct = np.array([0.9, 0.5, 0.5, 0.1]), np.array([True, True, False, False])
    curve = metrics.risk_coverage(score, correct)
    np.testing.assert_allclose(curve, [[0.9, 0.5, 0.1], [1 / 4, 3 / 4, 1], [0, 1 / 3, 1 / 2]])
    assert metrics.error_at_coverage(score, correct, 0.5) == pytest.approx(1 / 4)


def test_calibration_error_weighs_bins_by_their_rows():
    confidence, correct = np.array([1, 1, 1, 0.5]), np.array([True, True, False, True])
    assert metrics.calibration_error(confidence, correct) == pytest.approx(3 / 4 * 1 / 3 + 1 / 4 * 1 / 2)


def test_auroc_agrees_with_scikit_learn_on_ties():
    random = np.random.default_rng(0)
    positives, negatives = random.integers(2, 8, 50) / 8, random.integers(0, 6, 70) / 8
    expected = roc_auc_score([1] * 50 + [0] * 70, np.append(positives, negatives))
    assert metrics.auroc(positives, negatives) == pytest.approx(expected)
