"""Certifying bounds: answer more and more rows, surest first, until an exact test fails.

A false certificate must get past the first threshold at which the bound is untrue. So that one test decides,
and none needs a correction. docs/guarantees.md has the proof.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from demur_model.guarantees import Promise
from demur_model.manifest import ErrorCurve
from demur_training.certify import binomial, forecast
from demur_training.certify.outcomes import TOLERANCE
from demur_training.certify.sample import Sample

Scores = NDArray[np.float64]

_MARGIN = 1.1 * TOLERANCE
_LEAST_PROBABILITY = 1e-30
_NOTCHES_A_BOUND, _MOST_NOTCHES = 100, 400
_PRIOR_FAILURES = 20


def scores(promise: Promise, sample: Sample) -> Scores:
    """A row is answered while this is at least the bound's cut. Infinite where the bound has no say."""
    outcomes = sample.outcomes
    sureness = outcomes.belief
    if promise.lever == "miss":  # as a logarithm, so that rounding matters alike at every size
        probability = outcomes.probability_of(sample.classes.index(str(promise.class_name)))
        sureness = -np.log(np.maximum(probability, _LEAST_PROBABILITY))
    return np.where(promise.governs(sample.says_class(promise)), sureness, np.inf)


def threshold(promise: Promise, cut: float) -> float:
    """A cut, as the graph takes it."""
    if promise.lever == "miss":  # under 0 if rows that have no chance at all must abstain
        return float(np.float32(min(math.exp(-cut) - _LEAST_PROBABILITY, 1)))
    return float(np.float32(max(cut, 0)))


def interact(bounds: Sequence[Promise], classes: Sequence[str]) -> bool:
    """Whether one bound's abstentions could take right answers out of another's count."""
    governed = [{name for name in classes if promise.speaks_of(name)} for promise in bounds]
    return any(
        promise.counts_answers and own is not other and own & other
        for promise, own in zip(bounds, governed, strict=True)
        for other in governed
    )


class _Tally:
    """One bound's trials in one sample, under any choice of rows to answer."""

    def __init__(self, promise: Promise, sample: Sample) -> None:
        outcomes = sample.outcomes
        self.promise, self.rows_a_trial = promise, sample.rows_a_trial(promise)
        self.declined = np.array(sample.trials(promise, np.zeros(len(sample), np.bool_)), np.int64)
        answered = np.array(sample.trials(promise, outcomes.may_answer, right=outcomes.surely_correct))
        # A row that rounding could still decline earns no more than a declined one.
        answered[0] &= outcomes.surely_answers | (self.declined[0] > 0)
        self.gain = answered - self.declined

    def p_value(self, gained: NDArray[np.int64]) -> NDArray[np.float64]:
        """`gained` is [..., 2]: the sum of `gain` over the answered rows."""
        passed, failed = np.moveaxis((self.declined.sum(1) + gained) / self.rows_a_trial, -1, 0)
        return binomial.p_value(passed, failed, self.promise.failure_rate)

    def p_value_despite_rounding(self, margins: Scores) -> float:
        """Another device may round a score differently, so on the edge only a failure is answered."""
        is_answered = margins >= np.where(self.gain[1] > 0, -TOLERANCE, TOLERANCE)
        return float(self.p_value(self.gain @ is_answered))


def certify_alone(
    promise: Promise, samples: Sequence[Sample], level: float, curve: ErrorCurve | None = None
) -> float | None:
    """The loosest cut that passes in every sample, or None."""
    tested = [(_Tally(promise, sample), scores(promise, sample)) for sample in samples]
    left_out = np.unique(np.concatenate([[-np.inf], *(own for _, own in tested)]))
    passes = np.all([_passing(tally, own, left_out, level, curve) for tally, own in tested], 0)
    for cut in left_out[passes & (left_out < np.inf)] + _MARGIN:
        if all(tally.p_value_despite_rounding(own - cut) <= level for tally, own in tested):
            return float(cut)
    return None


def _passing(
    tally: _Tally, own: Scores, left_out: Scores, level: float, curve: ErrorCurve | None
) -> NDArray[np.bool_]:
    """For each score in `left_out`, whether the sequence passes a cut just above it."""
    promise, rate = tally.promise, tally.promise.failure_rate
    moved = np.flatnonzero(np.isfinite(own) & tally.gain.any(0))
    moved = moved[np.argsort(-own[moved], kind="stable")]
    edges = np.r_[np.inf, own[moved], -np.inf]
    counts = np.flatnonzero(edges[:-1] > edges[1:])  # tied rows go together
    gained = np.r_[[[0, 0]], tally.gain[:, moved].T.cumsum(0)][counts] + tally.gain @ np.isinf(own)
    starts = {0: level}
    if promise.counts_answers:
        trials = int(len(moved) / tally.rows_a_trial)
        starts = forecast.starts(trials, rate, level, None if promise.class_name else curve)
    firsts = np.searchsorted(counts, np.array(list(starts)) * tally.rows_a_trial).tolist()
    p_values, passes, held = tally.p_value(gained), np.zeros(len(counts), np.bool_), 0.0
    for (start, share), first, end in zip(starts.items(), firsts, [*firsts[1:], len(counts)], strict=True):
        # A sequence that comes as far as the next start hands its level on.
        held += share
        # A tie may carry the first test past its start, which must not excuse the errors before it.
        early = gained[first - 1, 1] / tally.rows_a_trial
        if start and binomial.p_value(start - early, early, rate) > held:
            held = 0.0
        passes[first:end] = np.logical_and.accumulate((p_values[first:end] <= held) & (held > 0))
        held *= passes[first:end].all()
    return passes[np.searchsorted(counts, np.searchsorted(-own[moved], -left_out))]


def certify_together(
    bounds: Sequence[Promise], samples: Sequence[Sample], plan: Sample, level: float
) -> list[float] | Promise:
    """A cut for each bound, or the bound that fails at the outset. `plan` has rows from outside the samples.

    The cuts are loosened along a planned path until any bound fails. That too ends at one test, so each
    bound gets the whole level.
    """
    tested = [
        ([_Tally(promise, sample) for promise in bounds], np.array([scores(each, sample) for each in bounds]))
        for sample in samples
    ]
    shares = [len(samples[0]) / len(plan) / tally.rows_a_trial for tally in tested[0][0]]
    passed = None
    for cuts in _planned_path(bounds, plan, np.array(shares), level):
        for tallies, own in tested:
            margins = np.nan_to_num(own - cuts[:, None], nan=np.inf).min(0)
            for tally in tallies:
                if tally.p_value_despite_rounding(margins) > level:
                    return tally.promise if passed is None else passed
        passed = cuts.tolist()
    return passed or bounds[0]


def _planned_path(
    bounds: Sequence[Promise], plan: Sample, trials_a_row: Scores, level: float
) -> list[Scores]:
    """From the cuts that are likeliest to pass, to none at all.

    It is laid from the loose end, by tightening the cut that buys the most chance for the rows that it costs.
    """
    answered = plan.outcomes.answered.copy()
    expected = np.array([_expected_trials(promise, plan) for promise in bounds]).swapaxes(0, 1)
    with_answer, without = expected * trials_a_row[:, None, None]
    gain, totals = with_answer - without, with_answer.sum(2)  # [B, 2, N] and [B, 2]
    own = np.array([scores(promise, plan) for promise in bounds])
    rates, most = [promise.failure_rate for promise in bounds], totals.sum(1).max()
    needed = [np.r_[0, binomial.rows_needed(np.arange(int(rate * most) + 2), rate, level)] for rate in rates]

    def doubt(trials: Scores) -> float:
        """About −log of the chance that every bound passes, where the plan is as noisy as the sample."""
        allowed = [
            np.interp(rows, each, np.arange(len(each)) - 1)
            for rows, each in zip(trials.sum(1), needed, strict=True)
        ]
        room, failed = np.array(allowed) + 0.5 * (np.array(allowed) >= 0), trials[:, 1].clip(0)
        return -float(log_ndtr((room - failed) / np.sqrt(2 * failed + 1e-3)).sum())

    path, doubts = [np.full(len(bounds), -np.inf)], [doubt(totals)]
    notch = math.ceil(answered.sum() / min(_NOTCHES_A_BOUND * len(bounds), _MOST_NOTCHES))
    while True:
        moves = []
        for index, each in enumerate(own):
            if len(left := each[answered & np.isfinite(each)]):
                cut = np.partition(left, rank := min(notch, len(left)) - 1)[rank] + 2 * _MARGIN
                rows = np.flatnonzero(answered & (each < cut))
                after = totals - gain[:, :, rows].sum(2)
                moves.append(((doubt(after) - doubts[-1]) / len(rows), index, cut, rows, after))
        if not moves:
            return path[int(np.argmin(doubts)) :: -1]
        _, index, cut, rows, totals = min(moves, key=lambda move: move[0])
        answered[rows] = False
        path.append(np.where(np.arange(len(bounds)) == index, cut, path[-1]))
        doubts.append(doubt(totals))


def _expected_trials(promise: Promise, plan: Sample) -> Scores:
    """[answered or not, passed or failed, N]. A few labels would make a rough path with false minima, so the
    model's own probabilities say where the failures are, and the labels only correct how many."""
    outcomes = plan.outcomes
    of_class = np.zeros_like(outcomes.top_probability)
    if promise.class_name is not None:
        of_class = outcomes.probability_of(plan.classes.index(promise.class_name)) * ~plan.says_class(promise)
    chances = np.array([outcomes.top_probability, of_class, 1 - outcomes.top_probability - of_class]).clip(0)
    flags = outcomes.answered, np.zeros(len(plan), np.bool_)
    trials = np.array(
        [(np.array(list(plan.possible_trials(promise, each))) * chances[:, None]).sum(0) for each in flags]
    )
    trials[0, 1] *= (plan.trials(promise).failed.sum() + _PRIOR_FAILURES) / (
        trials[0, 1].sum() + _PRIOR_FAILURES
    )
    return trials
