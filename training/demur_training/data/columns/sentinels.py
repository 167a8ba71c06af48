"""Numbers such as -999 that a program wrote for a gap."""

import numpy as np
from numpy.typing import NDArray

_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 99999999, 999999999)
_NEGATIVE = (99, 99.9, 99.99, 999.25, 32767, 32768, 2**31, 1e30, 3.4028235e38, *_NINES)
_POSITIVE = (32767, 65535, 2**31 - 1, 1e20, 1e30, 9.96921e36, 3.4028235e38, *_NINES)
_CODES = {float(np.float32(code)): float(code) for code in (*(-code for code in _NEGATIVE), *_POSITIVE)}


def find_sentinel(values: NDArray[np.float64]) -> float | None:
    """A customary code that lies far beyond all other values. A positive one might be a price or a cap, so
    it must recur, and lie further out."""
    for end in (values.min(), values.max()):
        if end in _CODES and len(others := values[values != end]):
            low, high = others.min(), others.max()
            if end < 0:
                is_apart = low >= 0 or low - end > high - low
            else:
                is_apart = len(others) < len(values) - 1 and end - high > 3 * (high - low)
            if is_apart and low < high:
                return _CODES[end]
    return None
