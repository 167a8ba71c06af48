"""Noticing a signal that was given as a table, and windows that overlap."""

import shlex
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.views import SignalView, TableView
from demur_model.views.signal import SHORTEST
from demur_training.data.column_names import quoted
from demur_training.data.dataset import Dataset
from demur_training.data.signals.columns import numbered_series

_SAMPLED_ROWS, _SAMPLED_COLUMNS, _FEWEST_ROWS = 300, 512, 12
# A vibration may be unrelated to its next reading, and the opposite of the one after.
_LAGS = range(1, 5)
_TOGETHER, _CLOSELY = 0.4, 0.8
_PROBES, _PROBE_READINGS, _SEARCHED_READINGS = 20, 12, 4_000_000


def signal_advice(dataset: Dataset) -> Iterator[str]:
    alike = [
        found for view in dataset.views if isinstance(view, TableView) for found in _alike(dataset, view)
    ]
    if alike:
        (names, option), more = alike[0], len(alike) - 1
        yield (
            f"The {len(names):,} columns from {quoted(names[0])} to {quoted(names[-1])} move together like a "
            f"signal's readings{f', as do {more} more runs of columns' * bool(more)}. If they are in time "
            f"order, try --signal {shlex.quote(option)}: as columns, a shift by one reading is a new pattern."
        )
    if dataset.groups is None and dataset.times is None:
        for view in dataset.views:
            if isinstance(view, SignalView) and _overlaps(dataset, view):
                yield (
                    f"The windows of {quoted(view.name)} overlap, so the held-out figures will be too good. "
                    "Name each window's recording with --group, or give --time."
                )
                return


def _alike(dataset: Dataset, view: TableView) -> Iterator[tuple[list[str], str]]:
    """Runs of columns that look like a signal, each with the option that would make it one."""
    place = {column.name: index for index, column in enumerate(view.columns) if column.kind == "number"}
    if len(place) < SHORTEST or len(dataset) < _FEWEST_ROWS:
        return
    cells = dataset.inputs[view.name][np.arange(0, len(dataset), -(-len(dataset) // _SAMPLED_ROWS))]
    numbered = numbered_series(list(place))
    for names in numbered or [list(place)]:
        scores = _standard_scores(cells[:, [place[name] for name in names[:_SAMPLED_COLUMNS]]])
        *near, far = (
            abs(np.median((scores[:, lag:] * scores[:, :-lag]).mean(0)))
            for lag in (*_LAGS, scores.shape[1] // 2)
        )
        if max(near) >= _TOGETHER if numbered else max(near) >= max(_CLOSELY, far + 0.1):
            start = commonprefix(names)  # noqa: RUF071 (these are no paths)
            glob = f"{start}*" if start else "*[0-9]*" if numbered else "COLS"
            yield names, f"{start.rstrip('_-. ') if start[:1].isalpha() else 'signal'}={glob}"


def _standard_scores(cells: NDArray[Any]) -> NDArray[Any]:
    known = np.ma.masked_invalid(cells.astype(np.float64))
    return np.asarray(((known - known.mean(0)) / known.std(0)).filled(0))


def _overlaps(dataset: Dataset, view: SignalView) -> bool:
    """Whether several windows begin with readings that another has further on."""
    rows = np.arange(min(len(dataset), max(2, _SEARCHED_READINGS // (view.channels * view.length))))
    windows = dataset.inputs[view.name][rows][:, 0]
    later, probed, found = windows[:, 1:].tobytes(), windows[:: -(-len(rows) // _PROBES)], 0
    for window in probed:
        start = window[:_PROBE_READINGS]
        # Coarse readings repeat by chance, and a pure tone repeats itself.
        if len(np.unique(start)) > _PROBE_READINGS // 2 and start.tobytes() not in window[1:].tobytes():
            found += start.tobytes() in later
    return found >= max(2, len(probed) // 4)
