"""Which rows `train` keeps from the fit, to certify on."""

import numpy as np

from demur_training.certify.targets import Targets
from demur_training.data.copies import independent_rows
from demur_training.data.dataset import Dataset
from demur_training.data.splits import Split, hold_out

# More calibration rows than this barely tighten a bound.
_MOST_ROWS = 10_000


def set_aside(dataset: Dataset, targets: Targets, share: float, seed: int) -> Split:
    if not targets:
        return np.arange(len(dataset)), np.arange(0)
    return hold_out(dataset, min(share, _MOST_ROWS / len(independent_rows(dataset))), seed)
