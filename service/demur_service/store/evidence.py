"""A test and an interval for a rate of failures, which stay valid however often one looks.

Both rest on Ville's inequality: a fair bettor's wealth ever reaches 1/α with a chance of at most α.
"""

from dataclasses import dataclass, replace
from math import lgamma
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Flags = NDArray[np.bool_]

# Each bet is that a failure's odds are this many times the bound's: 12.5, 15, 20, 30 and 50% against 10%.
_ODDS = (9 / 7, 27 / 17, 9 / 4, 27 / 7, 9)
_EARLY_ROWS = 20
_PRIOR_FAILURES, _PRIOR_PASSES = 0.5, 2.0
_SHORTEST_REACH = 20


@dataclass(frozen=True)
class AuditTrials:
    """Rows in an order that nobody chose by their outcome. A row without a label may have gone either way."""

    labelled: Flags
    passed: Flags
    failed: Flags
    may_pass: Flags
    """Some label would make it a pass. It matters only while there is none."""
    may_fail: Flags

    @property
    def at_best(self) -> Flags:
        """The rows that pass, or still may."""
        return self.passed | (self.may_pass & ~self.labelled)

    @property
    def at_worst(self) -> Flags:
        return self.failed | (self.may_fail & ~self.labelled)

    def knowing(self, rows: Flags) -> Self:
        """As it was when only these rows could have a label."""
        return replace(
            self, labelled=self.labelled & rows, passed=self.passed & rows, failed=self.failed & rows
        )

    def take(self, rows: NDArray[np.intp]) -> Self:
        return type(self)(*(flags[rows] for flags in vars(self).values()))

    def only(self, counted: Flags) -> Self:
        """The other rows keep their places, and count for nothing."""
        return type(self)(*(flags & counted for flags in vars(self).values()))


class Alarm(NamedTuple):
    """The stretch of rows, from `start` up to `stop`, that has too many failures."""

    start: int
    stop: int


def first_alarm(trials: AuditTrials, bound: float, alpha: float) -> Alarm | None:
    """While the rate is within `bound`, the chance that there ever is an alarm is at most `alpha`.

    Some of the stake is kept for a start at each row, so that a long good run can't hide a change.
    """
    if not trials.failed.any() or not 0 < bound < 1:
        return None
    rows = np.flatnonzero(trials.failed)[-1] + 1
    failures = np.r_[0, trials.failed[:rows].cumsum()]
    counted = failures + np.r_[0, trials.at_best[:rows].cumsum()]
    unstaked = (1 + np.arange(rows + 1) / _EARLY_ROWS) ** -0.5
    log_stakes = np.log(-np.diff(unstaked) / len(_ODDS))

    log_wealth = np.log(unstaked[1:])
    gains = [failures * np.log(odds) - counted * np.log1p(bound * (odds - 1)) for odds in _ODDS]
    for gain in gains:
        log_wealth = np.logaddexp(log_wealth, gain[1:] + np.logaddexp.accumulate(log_stakes - gain[:-1]))
    if not (is_rich := log_wealth >= -np.log(alpha)).any():
        return None
    stop = int(is_rich.argmax()) + 1
    by_start = np.max([gain[stop] - gain[:stop] for gain in gains], 0) + log_stakes[:stop]
    return Alarm(int(by_start.argmax()), stop)


class Reach(NamedTuple):
    lead: float
    """How many more labels these rows have than they need. A longer and a fuller run both have more."""
    rows: int


def reach(labelled: Flags, least_share: float = 0.5) -> Reach:
    """The first rows, as far as at least this share of them is labelled.

    A backlog lies beyond that, and so do the few complaints in it.
    """
    if not len(labelled):
        return Reach(-1, 0)
    shortest = min(_SHORTEST_REACH, len(labelled))
    lead = (labelled.cumsum() - least_share * np.arange(1, len(labelled) + 1))[shortest - 1 :]
    return Reach(lead.max(), shortest + int(lead.argmax())) if lead.max() >= -1e-9 else Reach(-1, 0)


def intervals(trials: AuditTrials, stops: NDArray[np.intp], alpha: float) -> NDArray[np.float64]:
    """[low, high] of the rate in the rows before each stop. With a chance of 1 − `alpha`, all hold."""
    passed, failed, at_best, at_worst = (
        np.r_[0, flags.cumsum()][stops]
        for flags in (trials.passed, trials.failed, trials.at_best, trials.at_worst)
    )
    low = _limit(failed, at_best, alpha, towards=0.0)
    return np.stack([low, _limit(at_worst, passed, alpha, towards=1.0)], 1)


def _limit(
    failed: NDArray[np.int64], passed: NDArray[np.int64], alpha: float, towards: float
) -> NDArray[np.float64]:
    """The furthest rate that a bettor with a beta prior hasn't yet refuted (Robbins's mixture)."""
    log_mixture = _log_beta(failed + _PRIOR_FAILURES, passed + _PRIOR_PASSES)
    least = log_mixture - _log_beta(_PRIOR_FAILURES, _PRIOR_PASSES) + np.log(alpha)
    inside, outside = failed / np.maximum(failed + passed, 1), np.full(len(failed), towards)
    for _ in range(30):
        rate = np.clip((inside + outside) / 2, 1e-12, 1 - 1e-12)
        stands = failed * np.log(rate) + passed * np.log1p(-rate) > least
        inside, outside = np.where(stands, rate, inside), np.where(stands, outside, rate)
    return np.asarray(outside.round(9))


@np.vectorize
def _log_beta(first: float, second: float) -> float:
    return lgamma(first) + lgamma(second) - lgamma(first + second)
