"""The exact test behind every bound: are these failures too few for a rate as high as the bound's?"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc


def p_value(passed: ArrayLike, failed: ArrayLike, rate: float) -> NDArray[np.float64]:
    """The chance of so few failures at this rate. Counts of rows that depend on each other are fractions."""
    return np.where(np.greater(passed, 0), betainc(np.maximum(passed, 1e-9), np.add(failed, 1), 1 - rate), 1)


def p_value_of_excess(passed: float, failed: float, rate: float) -> float:
    """The chance of so many."""
    return float(p_value(failed, passed, 1 - rate))


def fewest_rows(rate: float, level: float) -> int:
    """With fewer, even no failure at all would be too likely by luck."""
    return math.ceil(math.log(level) / math.log1p(-rate) - 1e-9)


def rows_needed(failures: ArrayLike, rate: float, level: float) -> NDArray[np.int64]:
    """The fewest rows among which each number of failures passes."""
    failed = np.asarray(failures, np.int64)
    low, high = failed, (failed + 1) * (fewest_rows(rate, level) + 1)
    while (high - low > 1).any():
        middle = (low + high) // 2
        passes = p_value(middle - failed, failed, rate) <= level
        low, high = np.where(passes, low, middle), np.where(passes, middle, high)
    return high


def failures_allowed(rows: ArrayLike, rate: float, level: float) -> NDArray[Any]:
    """The most that pass among each number of rows, or −1."""
    most = math.ceil(rate * np.max(rows))
    return np.asarray(np.searchsorted(rows_needed(np.arange(most + 1), rate, level), rows, "right") - 1)
