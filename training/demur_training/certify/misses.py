"""A bound on the misses of one class: abstain when that class is too probable to name another.

The threshold is an order statistic of the class's calibration rows, with an exact binomial tail. This is
Tong, Feng and Li's Neyman-Pearson rule. Further abstentions can only lower the share of misses.
"""

import math

import numpy as np
from scipy.special import bdtr

from demur_training.certify.conformal import RELATIVE_TOLERANCE
from demur_training.certify.outcomes import Outcomes

NO_THRESHOLD = 1.0
_STEPS_AN_OCTAVE = 2
_DECAY = 0.9


def fewest_rows(max_miss: float, level: float) -> int:
    """With fewer rows of the class, even no miss at all would be too likely by luck."""
    return math.ceil(math.log(level) / math.log1p(-max_miss) - 1e-9)


def miss_threshold(outcomes: Outcomes, max_miss: float, level: float) -> float | None:
    """The highest that keeps the bound, or None if these rows of the class are too few."""
    rows = len(outcomes)
    if rows < fewest_rows(max_miss, level):
        return None
    allowed = np.count_nonzero(bdtr(np.arange(1, rows), rows, max_miss) <= level)
    scores = np.where(outcomes.may_answer & ~outcomes.surely_correct, outcomes.true_probability, np.inf)
    first_caught = np.sort(scores)[allowed]
    # Under 0 if the model gives such rows no chance at all.
    return float(np.float32(min(first_caught * (1 - RELATIVE_TOLERANCE) - 1e-30, NO_THRESHOLD)))


def on_ladder(threshold: float) -> tuple[float, float]:
    """The next rung below, and that rung's share of the error test's level.

    The labels choose a miss threshold, and the error is tested on the same rows under it. That stays exact
    if the threshold comes from a fixed ladder whose rungs share the level.
    """
    if threshold >= 0.5:  # no class but the label is this probable
        return NO_THRESHOLD, 0.5
    if threshold < 2**-24:
        return -1.0, 0.5 * _DECAY ** (23 * _STEPS_AN_OCTAVE)
    rung = math.ceil(-_STEPS_AN_OCTAVE * math.log2(2 * threshold))
    return 2 ** (-1 - rung / _STEPS_AN_OCTAVE), 0.5 * (1 - _DECAY) * _DECAY ** (rung - 1)
