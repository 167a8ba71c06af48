"""Split conformal prediction sets: the classes whose probability reaches a threshold.

The graph always adds the label, and every class when there is no belief. Rows that are covered in
those ways count as covered here, so the threshold is no lower than the remaining rows need.
"""

import math
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from demur_model.guarantees import Promise
from demur_training.certify import binomial
from demur_training.certify.outcomes import TOLERANCE
from demur_training.certify.sample import Sample

LABEL_ONLY = 1.0
"""A threshold that only the label's probability can reach."""


def rows_to_cover(rows: int, coverage: float, rows_a_trial: float = 1) -> int:
    """⌈(n + 1)·C⌉, in fractions: in floats, 100 × 0.55 is above 55."""
    return math.ceil((rows + Fraction(rows_a_trial)) * Fraction(str(coverage)))


def fewest_rows(coverage: float) -> int:
    exact = Fraction(str(coverage))
    return math.ceil(exact / (1 - exact))


def scores(promise: Promise, sample: Sample) -> NDArray[np.float64]:
    """The highest threshold that covers each row that counts: −inf for a class that the model lacks."""
    outcomes = sample.outcomes
    always = outcomes.correct | (np.isfinite(outcomes.true_probability) & (outcomes.label < 0))
    known = np.where(always, np.inf, outcomes.true_probability)
    # Only a set of every class is sure to cover a row without a label.
    return np.where(sample.unlabelled, 0, known)[np.logical_or(*sample.trials(promise))]


def set_threshold(promise: Promise, sample: Sample, level: float | None = None) -> float | None:
    """The highest that gives the coverage on average, or None. With a `level`, also as surely as a bound.

    That is for sets beside a bound: a sample that certifies is a lucky one, and its sets would fall short.
    """
    own, rows_a_trial = np.sort(scores(promise, sample)), sample.rows_a_trial(promise)
    covered = rows_to_cover(len(own), promise.bound, rows_a_trial)
    if covered > np.count_nonzero(own >= 0):
        return None
    if level is not None:
        missed = np.arange(len(own)) / rows_a_trial
        passes = binomial.p_value(len(own) / rows_a_trial - missed, missed, promise.failure_rate) <= level
        covered = max(covered, len(own) + 1 - int(passes.sum()))
    last_covered = own[-covered] if covered <= len(own) else 0
    # Keeps a whole tie inside when another batch size or device rounds it differently.
    return float(np.float32(np.clip(last_covered * (1 - TOLERANCE), 0, LABEL_ONLY)))
