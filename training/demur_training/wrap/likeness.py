"""Telling a real difference from float32's rounding."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCE = 1e-3
# Shares of the rows. A tie, as between neighbours at one distance, may be broken another way on a rare one.
MOST_DIFFERING, MOST_RELABELLED = 0.005, 0.001
# More may differ where the original itself changes its answer with a number's seventh digit.
MOST_ROUNDED, MOST_RELABELLED_BY_ROUNDING = 0.03, 0.005


def differing(expected: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row."""
    return np.asarray(~np.isclose(actual, expected, TOLERANCE, TOLERANCE, equal_nan=True).all(1))
