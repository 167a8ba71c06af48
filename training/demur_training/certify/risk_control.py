"""A threshold on the largest belief, above which at most a share E of the answers is wrong.

This is Learn-then-Test: an exact binomial test at each of a few thresholds that are chosen without
the labels, with Bonferroni's correction for their number.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from demur_training.certify.outcomes import TOLERANCE, Outcomes

# The share that each candidate keeps of the rows that the plain rule answers. The steps are finer
# near the top, where a good model's few errors are.
KEPT_SHARES = np.array([100, 98, 96, 93, 90, 85, 80, 75, 70, 65, 60, 55, 50, 45, 40, 35, 30, 20, 10, 5]) / 100

Counts = NDArray[np.int64]


class Offer(NamedTuple):
    """What this many calibration rows would certify."""

    max_error: float
    rows: int
    share_answered: float


@dataclass(frozen=True)
class Candidates:
    """Thresholds from the loosest to the strictest, with the calibration rows' counts at each."""

    thresholds: NDArray[np.float32]
    planned: Counts
    """The rows that each was meant to keep, which neither labels nor ties affect."""
    answered: Counts
    wrong: Counts
    rows: int
    allowance: float = 1.0
    """This bound's part of the chance of being false, where others take the rest."""

    @classmethod
    def of(cls, outcomes: Outcomes) -> Self:
        """Counts the worst that rounding could do: on an edge, a wrong row is in and a right one is out.

        `outcomes` come from a file whose rule lacks only this threshold.
        """
        may_answer = outcomes.may_answer
        belief, right = outcomes.belief[may_answer], outcomes.surely_correct[may_answer]
        surely_right = right & (belief - outcomes.vacuity[may_answer] >= 2 * TOLERANCE)

        # Given the best score that is left out, the rows above it are a fair sample of all rows above
        # it. That keeps the test exact although the thresholds follow the scores.
        planned = np.round(KEPT_SHARES * len(belief)).astype(np.int64)
        left_out = np.append(np.sort(belief)[::-1], -np.inf)[planned, None]
        thresholds = np.maximum(left_out[:, 0] + 1.1 * TOLERANCE, 0).astype(np.float32)
        wrong = (~right & (belief > left_out)).sum(1)
        answered = wrong + (surely_right & (belief >= thresholds[:, None] + TOLERANCE)).sum(1)
        return cls(thresholds, planned, answered, wrong, len(outcomes))

    def certify(self, max_error: float, confidence: float) -> int | None:
        """The index of the loosest threshold that passes."""
        # A candidate too small to pass even with no error is not tested, and so costs nothing.
        levels = self.allowance * (1 - confidence) / np.arange(1, len(self.planned) + 1)
        tested = np.count_nonzero((1 - max_error) ** self.planned <= levels)
        if not tested:
            return None
        p_values = bdtr(self.wrong[:tested], self.answered[:tested], max_error)
        passed = np.flatnonzero(p_values <= levels[tested - 1])
        return int(passed[0]) if passed.size else None

    def best_offer(self, above: float, confidence: float) -> Offer | None:
        """The least error of two digits that these rows would certify."""
        for max_error in (digits / 10**places for places in range(7, 1, -1) for digits in range(10, 100)):
            if max_error > above and (offer := self._offer(max_error, confidence)):
                return offer
        return None

    def offer_on_more_rows(self, max_error: float, confidence: float) -> Offer | None:
        """The fewest rows, to two digits, that would pass if they had these rows' error rates."""
        for rows in (digits * 10**places for places in range(6) for digits in range(10, 100)):
            if rows > self.rows and (offer := self._grown_to(rows)._offer(max_error, confidence)):
                return offer
        return None

    def _offer(self, max_error: float, confidence: float) -> Offer | None:
        index = self.certify(max_error, confidence)
        return None if index is None else Offer(max_error, self.rows, self.answered[index] / self.rows)

    def _grown_to(self, rows: int) -> Self:
        return replace(
            self,
            planned=self.planned * rows // self.rows,
            answered=self.answered * rows // self.rows,
            wrong=self.wrong * rows // self.rows,
            rows=rows,
        )
