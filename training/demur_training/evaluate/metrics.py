"""Figures of merit on plain arrays. `correct` is a boolean a row; a higher `score` is surer.

Rows with equal scores are always treated alike, so no figure depends on the order of the rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from demur_training.certify.outcomes import Flags, Scores

CALIBRATION_BINS = 15


class RiskCoverage(NamedTuple):
    """One point for each distinct score, from the surest down."""

    thresholds: Scores
    coverage: Scores
    risk: Scores


class Reliability(NamedTuple):
    """One entry for each bin of confidence that holds a row."""

    confidence: Scores
    accuracy: Scores
    rows: NDArray[np.intp]


class OneAgainstRest:
    """Each class's calibration error: its probability on every row, against whether the row is of it.

    Summed batch by batch, since all rows' probabilities need not fit in memory.
    """

    def __init__(self, classes: int) -> None:
        self._excess, self._rows = np.zeros(classes * CALIBRATION_BINS), 0

    def add(self, probability: Scores, truth: NDArray[np.int64]) -> None:
        classes = np.arange(probability.shape[1])
        cells = classes * CALIBRATION_BINS + _bin_of(probability, CALIBRATION_BINS)
        excess = probability - (truth[:, None] == classes)
        self._excess += np.bincount(cells.ravel(), excess.ravel(), len(self._excess))
        self._rows += len(truth)

    def errors(self) -> list[float]:
        return [float(gaps.sum() / self._rows) for gaps in np.abs(self._excess).reshape(-1, CALIBRATION_BINS)]


def error_among_answered(correct: Flags, answered: Flags) -> float | None:
    """None when nothing is answered."""
    return float((~correct[answered]).mean()) if answered.any() else None


def reliability(confidence: Scores, correct: Flags, bins: int = CALIBRATION_BINS) -> Reliability:
    index = _bin_of(confidence, bins)
    rows = np.bincount(index, minlength=bins)
    used = rows > 0
    mean_confidence, mean_accuracy = (
        np.bincount(index, values, bins)[used] / rows[used] for values in (confidence, correct)
    )
    return Reliability(mean_confidence, mean_accuracy, rows[used])


def calibration_error(confidence: Scores, correct: Flags, bins: int = CALIBRATION_BINS) -> float:
    """The mean gap between the top probability and accuracy, over bins of equal width (ECE)."""
    diagram = reliability(confidence, correct, bins)
    return float(np.average(np.abs(diagram.confidence - diagram.accuracy), weights=diagram.rows))


def risk_coverage(score: Scores, correct: Flags) -> RiskCoverage:
    """The error among the rows that score at least each threshold, against their share."""
    thresholds, answered, wrong = _running_counts(score, correct)
    return RiskCoverage(thresholds, answered / len(score), wrong / answered)


def error_at_coverage(score: Scores, correct: Flags, coverage: float) -> float:
    """The error on the surest share of rows, `coverage` being above 0."""
    return float(_expected_risk(score, correct, np.array([coverage * len(score)]))[0])


def area_under_risk_coverage(score: Scores, correct: Flags) -> float:
    """The mean, over k from 1 to N, of the error on the surest k rows (AURC). Lower is better."""
    return float(_expected_risk(score, correct, np.arange(1.0, len(score) + 1)).mean())


def auroc(positives: Scores, negatives: Scores) -> float:
    """The chance that a positive scores above a negative, a tie counting half."""
    ordered = np.sort(negatives)
    beaten = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))


def share_interval(count: int, rows: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval."""
    low = betaincinv(count, rows - count + 1, 0.025) if count else 0
    return float(low), float(betaincinv(count + 1, rows - count, 0.975) if count < rows else 1)


def _bin_of(confidence: Scores, bins: int) -> NDArray[np.intp]:
    return np.clip(np.ceil(confidence.astype(np.float64) * bins).astype(np.intp) - 1, 0, bins - 1)


def _running_counts(score: Scores, correct: Flags) -> tuple[Scores, NDArray[Any], NDArray[Any]]:
    negated, level = np.unique(-score, return_inverse=True)
    return -negated, np.bincount(level).cumsum(), np.bincount(level, ~correct).cumsum()


def _expected_risk(score: Scores, correct: Flags, rows: Scores) -> Scores:
    """A cut inside a tie takes that tie's errors in proportion."""
    _, answered, wrong = _running_counts(score, correct)
    return np.asarray(np.interp(rows, np.append(0, answered), np.append(0, wrong)) / rows)
