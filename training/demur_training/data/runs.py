"""Runs in a file's order: neighbours that are alike, as the windows of one recording are."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_training.data.dataset import RowOrder

# Labels or columns that are this alike from row to row stand in for errors, which are too few to show a run.
_ALIKE = 0.15
_DEVIATIONS = 4.5
_FEWEST_ROWS, _MOST_ROWS = 20, 200_000
_FEWEST_RUNS, _MOST_CLASSES = 10, 64


def row_order(points: NDArray[np.float32], labels: NDArray[np.int64]) -> RowOrder:
    """`points` are the rows' columns. Sorting makes neighbours alike too, and leaves them independent."""
    points, labels = points[:_MOST_ROWS], labels[:_MOST_ROWS]
    if len(labels) < _FEWEST_ROWS:
        return RowOrder(1.0, by_label=False, by_column=False)
    counts, steps = np.bincount(labels), np.sign(np.diff(points, axis=0))
    changes = np.count_nonzero(steps, axis=0)
    is_sorted = (np.abs(steps.sum(0)) > 0.8 * changes) & (changes >= _FEWEST_RUNS)
    is_sorted |= (changes > 0) & (changes < min(_FEWEST_RUNS, len(labels) / 20))
    by_label = bool(np.count_nonzero(np.diff(labels)) < 2 * np.count_nonzero(counts))
    order = RowOrder(1.0, by_label=by_label, by_column=bool(is_sorted.any()))

    # A random number for each class makes one series of any number of classes.
    numbers = np.random.default_rng(0).normal(size=(min(len(counts) - 1, _MOST_CLASSES), len(counts)))
    lengths = [
        float(np.median([run_length(each[labels], labels, order, _ALIKE) for each in numbers[:5]] or 1))
    ]
    if len(varying := np.flatnonzero(~is_sorted & (changes > 0))):
        own = [run_length(points[:, column], labels, order, _ALIKE) for column in varying]
        lengths.append(float(np.quantile(own, 0.5, method="lower")))
        # One column is enough if it stands still, and then takes a value of its own: it tells the runs.
        for column, length in zip(varying, own, strict=True):
            if length > 1 and changes[column] < min(len(labels) / 5, 2 * len(np.unique(points[:, column]))):
                lengths.append(length)
    return replace(order, run_length=max(lengths))


def run_length(series: NDArray[Any], labels: NDArray[np.int64], order: RowOrder, least: float = 0) -> float:
    """How many neighbours tell as much as one independent row: the integrated autocorrelation time.

    It is 1 unless the correlation of neighbours is over `least`, and beyond chance.
    """
    series, labels = series[:_MOST_ROWS].astype(np.float64), labels[:_MOST_ROWS]
    if (rows := len(series)) < _FEWEST_ROWS:
        return 1.0
    centres = labels if order.by_label else np.zeros_like(labels)
    series -= (np.bincount(centres, series) / np.maximum(np.bincount(centres), 1))[centres]
    if (total := series @ series) < 1e-9 * rows or (least and series[1:] @ series[:-1] < least * total):
        return 1.0
    spectrum = np.fft.rfft(series, 2 * rows)
    correlations = np.fft.irfft(np.abs(spectrum) ** 2)[1 : rows // 2] / total
    if order.by_column:  # a trend is as strong a little way off as next door, and a run is not
        far = max(2, rows // 25)
        near, apart = (np.square(series[lag:] - series[:-lag]).mean() for lag in (1, far))
        if (apart - near) / 2 < max(least, _DEVIATIONS / np.sqrt(rows)) * total / rows:
            return 1.0
    sums = correlations.cumsum()
    # A few rare events side by side are no run, however far they lift the sum.
    events = total**2 / np.power(series, 4).sum()
    deviations = (sums - 2 / events) / np.sqrt(np.arange(1, len(sums) + 1) / rows)
    if deviations[reach := int(deviations.argmax())] < _DEVIATIONS:
        return 1.0
    return float(1 + 2 * sums[: 2 * reach + 2].max())
