"""Which rows `train` keeps from the fit, to certify on."""

import numpy as np

from demur_training.certify import misses
from demur_training.certify.targets import Targets
from demur_training.data.copies import independent_rows, originals
from demur_training.data.dataset import Dataset
from demur_training.data.splits import Split, hold_out

# More calibration rows than this barely tighten a bound.
_MOST_ROWS = 10_000
_MOST_SHARE = 0.75


def set_aside(dataset: Dataset, targets: Targets, share: float, seed: int) -> Split:
    """About `share` of the rows, or as many more as hold enough of each class whose misses are bounded.

    Every class gives the same share, so that both sides stay like the rows to come.
    """
    every = np.arange(len(dataset))
    usable = every if dataset.picked is None else np.flatnonzero(~dataset.picked)
    if not targets.has_guarantee or len(usable) < min(len(dataset), len(dataset.classes) + 1):
        return every, every[:0]
    if len(usable) == len(dataset):
        return _enough(dataset, targets, share, seed)
    # The picked rows can only be fitted, so more of the others can be spared.
    share = max(share, min(share * len(dataset) / len(usable), _MOST_SHARE))
    held = usable[_enough(dataset.take(usable), targets, share, seed)[1]]
    ties = [each for each in (originals(dataset), dataset.groups) if each is not None]
    return np.flatnonzero(~np.any([np.isin(each, each[held]) for each in ties], 0)), held


def _enough(dataset: Dataset, targets: Targets, share: float, seed: int) -> Split:
    share = min(share, _MOST_ROWS / len(independent_rows(dataset)))
    needed = np.zeros(len(dataset.classes))
    for name, max_miss in (targets.max_miss or {}).items():
        needed[dataset.classes.index(name)] = misses.fewest_rows(max_miss, targets.level)
    usual = split = hold_out(dataset, share, seed)
    while True:
        held = dataset.take(split[1])
        counts = np.bincount(held.labels[independent_rows(held)], minlength=len(needed))
        if (counts >= needed).all():
            return split
        if share >= _MOST_SHARE:
            return usual
        split = hold_out(dataset, share := min(share * 1.05, _MOST_SHARE), seed)
