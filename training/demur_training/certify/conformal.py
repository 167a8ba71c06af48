"""Split conformal prediction sets: the classes whose probability reaches a threshold.

The graph always adds the label, and every class when there is no belief. Rows that are covered in
those ways count as covered here, so the threshold is no lower than the remaining rows need.
"""

import math
from fractions import Fraction

import numpy as np

from demur_training.certify.outcomes import Outcomes

LABEL_ONLY = 1.0
"""A threshold that only the label's probability can reach."""
# Keeps a whole tie inside when another batch size or device rounds it differently.
RELATIVE_TOLERANCE = 1e-5


def rows_to_cover(rows: int, coverage: float) -> int:
    """⌈(n + 1)·C⌉, in fractions: in floats, 100 × 0.55 is above 55."""
    return math.ceil((rows + 1) * Fraction(str(coverage)))


def fewest_rows(coverage: float) -> int:
    exact = Fraction(str(coverage))
    return math.ceil(exact / (1 - exact))


def best_coverage(outcomes: Outcomes) -> Fraction:
    """No set can hold a class that the model lacks."""
    return Fraction(int(np.isfinite(outcomes.true_probability).sum()), len(outcomes) + 1)


def set_threshold(outcomes: Outcomes, coverage: float) -> float | None:
    """The highest threshold that gives this coverage, or None if none does."""
    if Fraction(str(coverage)) > best_coverage(outcomes):
        return None
    known = np.isfinite(outcomes.true_probability)
    always_covered = outcomes.correct | (known & (outcomes.label < 0))
    scores = np.where(always_covered, np.inf, outcomes.true_probability)
    last_covered = np.sort(scores)[-rows_to_cover(len(scores), coverage)]
    return float(np.float32(min(last_covered * (1 - RELATIVE_TOLERANCE), LABEL_ONLY)))
