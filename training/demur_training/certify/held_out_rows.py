"""Which rows `train` and `wrap` keep from the fit, to certify on."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from demur_model.guarantees import Promise
from demur_model.manifest import Manifest
from demur_training.certify import binomial, bounds, conformal
from demur_training.certify.memorised import WRAPPED
from demur_training.certify.sample import CountedRows, category_codes, ways_to_count
from demur_training.certify.targets import Targets
from demur_training.data.copies import first_copies, one_of_each_group
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.loading import unlabelled_sample
from demur_training.data.runs import run_length_of
from demur_training.data.splits import hold_out_to_certify, lone_classes
from demur_training.reporter import Reporter

# More calibration rows than this barely tighten a bound.
_MOST_ROWS = 10_000
_USUAL_SHARE, _MOST_SHARE = 0.25, 0.75
# A model's error falls about as this power of its training rows.
_LEARNING = 0.5
# What a bound on the answers may expect to count.
_ANSWERED = 0.6


class SetAside(NamedTuple):
    fitting: Indices
    unseen: Indices
    """Rows of which the fit has no copy."""
    drawn: Indices
    """Rows drawn without regard to copies, as new rows come if those really recur."""

    @property
    def held(self) -> Indices:
        return np.union1d(self.unseen, self.drawn)

    def rows(self, dataset: Dataset, manifest: Manifest) -> CountedRows:
        held = self.held
        once = self.unseen[ways_to_count(dataset.take(self.unseen))[0]] if len(self.unseen) else self.unseen
        every = self.drawn[one_of_each_group(dataset.take(self.drawn))]
        counts = [once] if np.array_equal(once, every) or not len(every) else [once, every]
        unlabelled = unlabelled_sample(dataset, manifest)
        if unlabelled is not None and dataset.times is None:  # the same share of them
            chosen = np.random.default_rng(0).permutation(len(unlabelled))
            share = len(self.drawn) / max(1, len(_in_sample(dataset)))
            unlabelled = unlabelled.take(np.sort(chosen[: math.ceil(share * len(chosen))]))
        places = [np.searchsorted(held, rows) for rows in counts]
        # A wrapped model's classes don't come from these rows.
        novel = [] if manifest.recipe == WRAPPED else lone_classes(dataset)
        return CountedRows(dataset.take(held), places, unlabelled, novel)


def set_aside(
    dataset: Dataset, targets: Targets, seed: int, reporter: Reporter, share: float | None = None
) -> SetAside:
    """Without a `share`, the one at which the most answers are to be expected."""
    every, usable = np.arange(len(dataset)), _in_sample(dataset)
    if not targets.promises or len(usable) < min(len(dataset), len(dataset.classes) + 1):
        return SetAside(every, every[:0], every[:0])
    sample = dataset.take(usable)
    independent = sample.take(ways_to_count(sample)[0])
    share = share or _best_share(independent, targets, fitted_anyway=len(dataset) / len(usable) - 1)
    share = min(share, _MOST_ROWS / len(independent))
    kept, unseen = (usable[rows] for rows in hold_out_to_certify(sample, share, seed))

    # A row that recurs may lie wholly in the fit, yet come again in use.
    copies, drawn = first_copies(dataset), unseen
    if (recurs := np.bincount(copies)[copies] > 1).any():
        apart = replace(sample, first_copy=usable)
        drawn = usable[hold_out_to_certify(apart, share, seed)[1]]
        drawn = np.union1d(unseen[~recurs[unseen]], drawn[recurs[drawn]])
        kept = np.union1d(np.setdiff1d(kept, drawn), kept[np.unique(copies[kept], return_index=True)[1]])

    # The rest of an export can only be fitted, unless it would give a calibration row away.
    rest = np.setdiff1d(every, usable)
    for ties in (copies, dataset.groups):
        rest = rest if ties is None else rest[~np.isin(ties[rest], ties[unseen])]
    if dataset.times is not None:
        rest = rest[dataset.times[rest] < dataset.times[unseen].min()]
    reporter.note(f"Holding out {len(dataset) - len(kept) - len(rest):,} rows for the guarantee.")
    return SetAside(np.union1d(kept, rest), unseen, drawn)


def _in_sample(dataset: Dataset) -> Indices:
    outside = dataset.outside_sample
    return np.arange(len(dataset)) if outside is None else np.flatnonzero(~outside)


def _best_share(dataset: Dataset, targets: Targets, fitted_anyway: float) -> float:
    """A test on few rows passes only far below its bound, and a fit on few rows errs more: weigh the two."""
    shares, rows, level = np.linspace(0.1, _MOST_SHARE, 66), float(len(dataset)), 1 - targets.confidence
    if not bounds.interact(targets.bounds, dataset.classes):
        level /= max(1, len(targets.bounds))
    if targets.within is not None:
        sizes = np.bincount(category_codes(dataset)[targets.within] + 1)[1:]
        rows = float(np.median(sizes.repeat(sizes))) if sizes.any() else rows  # of the usual row's value
        level /= len(dataset) / rows
    rows /= run_length_of(dataset.order)
    class_shares = np.bincount(dataset.labels, minlength=len(dataset.classes)) / len(dataset)

    def counted(promise: Promise) -> float:
        name = promise.class_name
        return rows * (1 if name is None else class_shares[dataset.classes.index(name)])

    sets = [each for each in targets.promises if not each.is_bound and each.class_name is None]
    least = max([(conformal.fewest_rows(each.bound) + 1) / rows for each in sets], default=0)
    loss = np.zeros(len(shares))
    for promise in targets.bounds:
        trials = np.maximum(counted(promise) * shares * (_ANSWERED if promise.counts_answers else 1) - 1, 1)
        allowed = binomial.failures_allowed(trials, promise.failure_rate, level)
        if (
            allowed[-1] < 0
            and binomial.fewest_rows(promise.failure_rate, level) < counted(promise) * _MOST_SHARE
        ):
            return _MOST_SHARE
        # The rate of failures at which the test passes half the time, beside the bound's.
        reached = betaincinv(allowed.clip(0) + 1, trials - allowed.clip(0), 0.5) / promise.failure_rate
        loss = np.maximum(loss, np.where(allowed < 0, np.inf, -np.log(reached)))
    loss = loss - _LEARNING * np.log(1 - shares + fitted_anyway)
    is_possible = targets.bounds and np.isfinite(loss).any()
    return min(max(float(shares[loss.argmin()]) if is_possible else _USUAL_SHARE, least), _MOST_SHARE)
