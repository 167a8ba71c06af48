"""Finding a threshold for every promise, for all rows or for each value of a column, or saying why not."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import CertificationError
from demur_model.guarantees import Promise, Within
from demur_model.manifest import ErrorCurve
from demur_model.quoting import counted, listed, percent, quoted, stated
from demur_training import wording
from demur_training.certify import binomial, bounds, conformal
from demur_training.certify.sample import Sample
from demur_training.certify.targets import Targets
from demur_training.reporter import Reporter

Thresholds = dict[Promise, float]

_PLAN_SHARE, _FEWEST_PLAN_ROWS, _MOST_PLAN_ROWS = 0.2, 25, 4000
# Of two digits, and about a tenth apart.
_OFFERS = [float(f"{rate:.2g}") for rate in np.geomspace(1e-4, 0.9, 100)]


@dataclass(frozen=True)
class Evidence:
    samples: Sequence[Sample]
    unit: str
    """What counts once: a row or a group."""
    curve: ErrorCurve | None = None
    plan: Sample | None = None
    """Other rows, on which bounds that interact are planned."""

    def where(self, wanted: NDArray[np.bool_]) -> "Evidence":
        """`wanted` has a flag for each place that `Sample.rows` may name."""
        return replace(self, samples=[sample.where(wanted[sample.rows]) for sample in self.samples])

    def with_plan(self) -> "Evidence":
        """Without a plan from the fit, a random part of the rows makes one, and isn't tested."""
        if self.plan is not None and len(self.plan) >= _FEWEST_PLAN_ROWS:
            return replace(self, plan=self.plan.where(np.arange(len(self.plan)) < _MOST_PLAN_ROWS))
        first, places = self.samples[0], 1 + max(sample.rows.max() for sample in self.samples)
        plans = np.random.default_rng(0).random(places) < min(_PLAN_SHARE, _MOST_PLAN_ROWS / len(first))
        plans[first.rows[0]] = True
        return replace(self.where(~plans), plan=first.where(plans[first.rows]))


def certify(targets: Targets, evidence: Evidence, level: float | None = None) -> Thresholds:
    """Raises CertificationError with every reason. `level` is the chance that any bound may be false."""
    level, found, problems = level or 1 - targets.confidence, Thresholds(), []
    asked = targets.bounds
    if bounds.interact(asked, evidence.samples[0].classes):
        planned = evidence.with_plan()
        assert planned.plan is not None
        cuts = bounds.certify_together(asked, planned.samples, planned.plan, level)
        if isinstance(cuts, Promise):
            short = [promise for promise in asked if _lacks_rows(promise, planned, level)]
            problems += [_refusal(each, planned, level, together=True) for each in short or [cuts]]
            if untested := len(evidence.samples[0]) - len(planned.samples[0]):
                problems[-1] += f" Another {untested:,} went into planning how the bounds go together."
        else:
            found |= {
                promise: bounds.threshold(promise, cut) for promise, cut in zip(asked, cuts, strict=True)
            }
    else:
        for promise in asked:
            cut = bounds.certify_alone(promise, evidence.samples, level / len(asked), evidence.curve)
            if cut is None or (promise.lever == "belief" and not _answered(promise, evidence, cut)):
                problems.append(_refusal(promise, evidence, level / len(asked), together=len(asked) > 1))
            else:
                found[promise] = bounds.threshold(promise, cut)
    for promise in (promise for promise in targets.promises if not promise.is_bound):
        each = [
            conformal.set_threshold(promise, sample, level if asked else None) for sample in evidence.samples
        ]
        if None in each and promise.class_name is None:
            problems.append(_refusal_of_sets(promise, evidence.samples[each.index(None)], evidence.unit))
        # A class with too few rows is in every set.
        found[promise] = min(threshold or 0 for threshold in each)
    if problems:
        raise CertificationError("\n".join(problems))
    return found


def certify_within(
    targets: Targets, evidence: Evidence, values: Sequence[str], codes: NDArray[np.intp], reporter: Reporter
) -> Thresholds:
    """For each value that can be. `codes` has each row's index among the `values` of `targets.within`."""
    column, found, problems = str(targets.within), Thresholds(), {}
    sizes = np.bincount(codes[evidence.samples[0].rows] + 1, minlength=len(values) + 1)[1:]
    # A value with too few rows to pass isn't tested, and so takes none of the confidence.
    levels = 1 - targets.confidence ** (1 / np.arange(1, len(values) + 1))
    tightest = min((promise.failure_rate for promise in targets.bounds), default=1)
    tested = max(1, int(((1 - tightest) ** np.sort(sizes)[::-1] <= levels).sum()))
    for rank, code in enumerate(np.argsort(-sizes, kind="stable")):
        within = Within(column, values[code])
        promises = tuple(replace(promise, within=within) for promise in targets.promises)
        problems[within.value] = f"it has only {counted(sizes[code], evidence.unit)}."
        if rank < tested and sizes[code]:
            try:
                own = replace(evidence.where(codes == code), curve=None)
                found |= certify(replace(targets, promises=promises), own, levels[tested - 1])
                del problems[within.value]
            except CertificationError as refusal:
                problems[within.value] = str(refusal)
    if not found:
        largest = "".join(f" For {quoted(value)}: {cause}" for value, cause in list(problems.items())[:1])
        raise CertificationError(f"Nothing can be certified for any value of {quoted(column)}.{largest}")
    if problems:
        fate = "are declined" if targets.bounds else "get sets of every class"
        causes = "".join(f"\n- {quoted(value)}: {cause}" for value, cause in list(problems.items())[:5])
        reporter.warn(
            f"Rows with these values of {quoted(column)} can't be certified, and {fate}: "
            f"{listed(list(problems))}.{causes}"
        )
    return found


def _answered(promise: Promise, evidence: Evidence, cut: float) -> float:
    """The share of the rows that the bound governs."""
    sample = evidence.samples[0]
    own = bounds.scores(promise, sample)
    return float(
        (sample.outcomes.answered & (own >= cut))[np.isfinite(own)].sum() / max(1, np.isfinite(own).sum())
    )


def _trials(promise: Promise, sample: Sample) -> int:
    """The most that the bound could count."""
    return int(np.sum(sample.trials(promise, sample.outcomes.may_answer)))


def _lacks_rows(promise: Promise, evidence: Evidence, level: float) -> bool:
    needed = binomial.fewest_rows(promise.failure_rate, level)
    return any(_trials(promise, each) < needed * each.rows_a_trial(promise) for each in evidence.samples)


def _refusal(promise: Promise, evidence: Evidence, level: float, *, together: bool) -> str:
    once, every = evidence.samples[0], evidence.samples[-1]
    repeats = f" that differ, of {len(every):,} with their repeats" * (len(every) > len(once))
    sentences = [
        f"{promise.option} can't be certified with {stated(promise.confidence or 0)} confidence"
        f"{' for all bounds together' * together}, on {counted(len(once), evidence.unit)}{repeats}."
    ]
    if not once.outcomes.may_answer.any():
        return (
            f"{sentences[0]} The model abstains on all of them: check that they are like its training data."
        )
    if (rows_a_trial := once.rows_a_trial(promise)) > 1:
        sentences.append(wording.runs(rows_a_trial))
    if _lacks_rows(promise, evidence, level):
        needed = math.ceil(binomial.fewest_rows(promise.failure_rate, level) * rows_a_trial)
        sentences.append(f"It takes at least {promise.counted(needed)}, and has {_trials(promise, once):,}.")
    elif every is not once and bounds.certify_alone(promise, [once], level, evidence.curve) is not None:
        sentences.append("Some rows recur and are wrong, which breaks it if they come as often in use.")
    if unlabelled := int(once.unlabelled.sum()):
        sentences.append(
            f"{counted(unlabelled, 'row')} of the random sample had no label, or “can't tell”, and may be "
            "wrong: label them, and export again."
        )

    @cache
    def share_under(looser: Promise) -> float | None:
        cut = bounds.certify_alone(looser, evidence.samples, level, evidence.curve)
        return None if cut is None else _answered(looser, evidence, cut) or None

    offers = [
        replace(promise, bound=promise.as_promised(rate)) for rate in _OFFERS if rate > promise.failure_rate
    ]
    if together and share_under(promise):
        offers = [promise]
    for offer in offers[bisect_left(offers, True, key=lambda each: share_under(each) is not None) :][:1]:
        answering = f", answering {percent(share_under(offer))}" * (promise.class_name is None)
        sentences.append(f"{'Alone, they' if together else 'They'} would certify {offer.option}{answering}.")
    return " ".join(sentences)


def _refusal_of_sets(promise: Promise, sample: Sample, unit: str) -> str:
    own, coverage = conformal.scores(promise, sample), promise.bound
    sentences = [f"{promise.option} can't be certified on {counted(len(own), unit)}."]
    best = np.count_nonzero(own >= 0) / (len(own) + (rows_a_trial := sample.rows_a_trial(promise)))
    if offer := math.floor(best * 1000 + 1e-9) / 1000:
        sentences.append(f"They would certify {promise.flag} {offer:g}.")
    if unknown := int((own < 0).sum()):
        sentences.append(f"No set can hold the {counted(unknown, 'label')} that the model has no class for.")
    if len(own) < (needed := math.ceil(conformal.fewest_rows(coverage) * rows_a_trial)):
        runs = " that come in runs like these" * (rows_a_trial > 1)
        sentences.append(f"A coverage of {coverage:g} takes at least {counted(needed, unit)}{runs}.")
    return " ".join(sentences)
