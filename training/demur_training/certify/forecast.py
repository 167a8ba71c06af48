"""What a fit's held-out rows foretell of a calibration: where to start testing, and how much will pass.

Nothing here sees a calibration label, so a bad plan costs answers and never the guarantee.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur_model.manifest import ErrorCurve
from demur_training.certify import binomial
from demur_training.certify.outcomes import Outcomes

_SLICES, _DRAWS, _MOST_STEPS = 50, 400, 600
# How far off a curve's error rates may be, as the deviation of their logarithm. A start must allow for
# drift too, while a forecast is for rows like the held-out ones.
_DOUBT_OF_A_START, _DOUBT_OF_A_FORECAST = 0.5, 0.2
_NEARLY_BEST = 0.99
_SECOND_CHANCE = 0.2
_FAILURES_TRIED = np.unique(np.geomspace(1, 10_000, 42).astype(int)) - 1


class Forecast(NamedTuple):
    answered: float
    """The share of rows, counting a refusal as none."""
    chance: float
    """Of being certified."""


def error_curve(outcomes: Outcomes, *, is_calibrated: bool) -> ErrorCurve | None:
    """`outcomes` are those with no caution. Errors are few, so calibrated probabilities count for half."""
    from scipy.optimize import isotonic_regression

    if not len(answered := outcomes.take(np.flatnonzero(outcomes.answered))):
        return None
    expected = 1 - answered.top_probability if is_calibrated else ~answered.correct
    errors = (expected + 1.0 * ~answered.correct)[np.argsort(-answered.belief, kind="stable")] / 2
    wrong = np.r_[0, isotonic_regression(errors).x.cumsum()]
    by_slice = np.diff(np.interp(np.linspace(0, len(errors), _SLICES + 1), np.arange(len(wrong)), wrong))
    rates = [float(f"{rate:.3g}") for rate in by_slice * _SLICES / len(errors)]
    return ErrorCurve(answerable=round(len(errors) / len(outcomes), 4), error_rates=tuple(rates))


def starts(rows: int, rate: float, level: float, curve: ErrorCurve | None = None) -> dict[int, float]:
    """With how many of the surest rows the sequence of tests starts, and at what level.

    Too few, and one early error ends it. Too many, and it starts beyond what the bound allows.
    """
    tried = binomial.rows_needed(_FAILURES_TRIED[rate * rows >= _FAILURES_TRIED], rate, level)
    if curve is not None:
        reached = _reached(curve, rows, rate, level, tried.tolist(), _DOUBT_OF_A_START).mean(1)
        return {int(tried[np.argmax(reached >= _NEARLY_BEST * reached.max())]): level}
    # Room for two errors, or for a twentieth of the rows, unless that is most of them.
    wanted = min(max(tried[:3].max(), rows / 20), 0.7 * rows)
    first = int(tried[tried <= wanted].max(initial=tried[0]))
    if 3 * first > rows:
        return {first: level}
    # Wrong labels are as common among the surest rows, so keep a second chance for when they come early.
    failures, own = binomial.failures_allowed(first, rate, level), (1 - _SECOND_CHANCE) * level
    return {int(binomial.rows_needed(failures, rate, own)): own, round(0.6 * rows): level - own}


def forecast(curve: ErrorCurve, rows: int, max_error: float, level: float) -> Forecast:
    answerable = round(rows * curve.answerable)
    (start,) = starts(answerable, max_error, level, curve)
    (reached,) = _reached(curve, answerable, max_error, level, [start], _DOUBT_OF_A_FORECAST)
    return Forecast(float(reached.mean()) / rows, float((reached > 0).mean()))


def _reached(
    curve: ErrorCurve, rows: int, rate: float, level: float, firsts: Sequence[int], doubt: float
) -> NDArray[np.int64]:
    """[starts, draws]: how many rows pass in simulated calibrations."""
    reached = np.zeros((len(firsts), _DRAWS), np.int64)
    if rows < min(firsts):
        return reached
    steps = np.unique(np.r_[np.linspace(1, rows, _MOST_STEPS).astype(int), np.minimum(firsts, rows)])
    slices = np.linspace(0, rows, len(curve.error_rates) + 1)
    expected = np.interp(np.r_[0, steps], slices, np.r_[0, np.cumsum(curve.error_rates)] * slices[1])
    random, sizes = np.random.default_rng(0), np.diff(steps, prepend=0)
    rates = np.diff(expected) / sizes * np.exp(doubt * random.normal(size=(_DRAWS, 1)))
    passes = random.binomial(sizes, rates.clip(0, 1)).cumsum(1) <= binomial.failures_allowed(
        steps, rate, level
    )
    for index, start in enumerate(firsts):
        if start <= rows:
            first = np.searchsorted(steps, start)
            run = np.logical_and.accumulate(passes[:, first:], 1).sum(1)
            reached[index] = np.where(run > 0, steps[first + run - 1], 0)
    return reached
