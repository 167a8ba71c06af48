"""The values that a number can't have: those that the user states, and those that the rows rule out."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import SettingsError
from demur_model.quoting import listed, quoted, stated_range
from demur_model.views import Column, TableView, tables_of
from demur_model.views.column import FLOAT32_MAX, rounded_range
from demur_model.views.words import tidy
from demur_training.data.dataset import Dataset, Indices

Valid = Mapping[str, tuple[float | None, float | None]]
Numbers = NDArray[np.float64]

# The share of healthy rows that each of the two rules may cost, over all columns.
_BUDGET = 0.002
_ROWS_FOR_A_SIGN = 300
_TAIL, _SHORTEST_TAIL = 20, 5


def with_limits(dataset: Dataset, rows: Indices | None, valid: Valid) -> Dataset:
    """Limits are learned from `rows`, if any. An end that is stated takes the place of the learned one."""
    numbers = {
        column.name: (column, cells[:, place])
        for view in tables_of(dataset.views)
        for cells in [dataset.inputs[view.name][np.arange(len(dataset))]]
        for place, column in enumerate(view.columns)
        if column.kind == "number"
    }
    limits = {} if rows is None else _learn({name: _filled(*pair, rows) for name, pair in numbers.items()})
    changes: dict[str, dict[str, object]] = {name: {"limits": ends} for name, ends in limits.items()}
    for given, ends in valid.items():
        if (name := tidy(given)) not in numbers:
            known = listed(list(numbers)) or "none"
            raise SettingsError(
                f"--valid takes a column of numbers, not {quoted(name)}. The model has {known}."
            )
        changes.setdefault(name, {})["valid"] = stated = _checked(name, ends)
        _refuse_rows_outside(dataset, *numbers[name], stated)
    views = (
        TableView(
            name=view.name, columns=tuple(c.model_copy(update=changes.get(c.name)) for c in view.columns)
        )
        if isinstance(view, TableView)
        else view
        for view in dataset.views
    )
    return replace(dataset, views=tuple(views))


def _filled(column: Column, cells: NDArray[np.float32], rows: Indices) -> Numbers:
    """In ascending order."""
    own = cells[rows]
    return np.sort(own[~np.isnan(own) & (own != np.float32(column.sentinel or np.nan))]).astype(np.float64)


def _learn(columns: dict[str, Numbers]) -> dict[str, tuple[float | None, float | None]]:
    rows, limits = max(map(len, columns.values()), default=0), {}
    # A new row passes the most extreme one about once in `rows`. Only this share of those may pass a limit.
    allowed = _BUDGET * rows / max(1, 2 * len(columns))
    # Left out, a column's only negative row would have been declined. Many of those show that signs mislead.
    lone = sum(len(values) > 1 and values[0] < 0 <= values[1] for values in columns.values())
    for name, values in columns.items():
        low, high = -_far_beyond(-values[::-1], allowed), _far_beyond(values, allowed)
        if len(values) >= _ROWS_FOR_A_SIGN and values[0] >= 0:
            lowest = values[: _TAIL + 1]
            is_clear = values[1] == 0 or values[0] > -math.log(allowed) * (lowest[-1] - lowest[:-1]).mean()
            low = max(low, 0.0) if is_clear or lone <= _BUDGET * rows else low
        ends = rounded_range(low, high) if high - low < FLOAT32_MAX else (low, high)
        limits[name] = (ends[0] if low > -FLOAT32_MAX else None, ends[1] if high < FLOAT32_MAX else None)
    return limits


def _far_beyond(values: Numbers, allowed: float) -> float:
    """A whole range above the largest, or as much further as a heavy tail needs, by Hill's estimate of it."""
    reach = values[values > values[:1].sum()][-2 * _TAIL :] - values[:1].sum()
    if len(reach) < 2 * _SHORTEST_TAIL:
        return math.inf
    tail = np.log(reach[len(reach) // 2 - 1 :])
    # This form allows for the estimate's own error, which counts when there are many columns.
    further = (tail - tail[0]).sum() * (allowed ** (-1 / (len(tail) - 1)) - 1)
    return float(values[0] + reach[-1] * max(2, math.exp(min(80, further))))


def _checked(name: str, ends: tuple[float | None, float | None]) -> tuple[float | None, float | None]:
    low, high = (None if end is None or abs(end) > FLOAT32_MAX else float(end) for end in ends)
    if not (-math.inf if ends[0] is None else ends[0]) <= (math.inf if ends[1] is None else ends[1]):
        raise SettingsError(
            f"The valid range of {quoted(name)} must run from low to high, unlike {stated_range(ends)}."
        )
    return low, high


def _refuse_rows_outside(
    dataset: Dataset, column: Column, cells: NDArray[np.float32], ends: tuple[float | None, float | None]
) -> None:
    low, high, gap = np.array([*ends, column.sentinel], np.float32)
    if len(outside := np.flatnonzero(((cells < low) | (cells > high)) & (cells != gap))):
        more = f", and so are {len(outside) - 1:,} more" * (len(outside) > 1)
        cause = f"{cells[outside[0]]:.7g} is outside its valid range {stated_range(ends)}{more}"
        raise dataset.fault(outside[0], column.name, f"{cause}. Mend or remove such rows, or widen --valid.")
