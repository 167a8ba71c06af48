"""Runs: neighbours that are alike, as the windows of one recording are."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_training.data.dataset import Dataset, Indices, RowOrder

# Labels or columns that are this alike from row to row stand in for errors, which are too few to show a run.
_ALIKE = 0.15
_DEVIATIONS = 4.5
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 20, 200_000, 20_000_000
_FEWEST_RUNS, _MOST_CLASSES = 10, 64
_ROWS_TO_UNTANGLE, _COLUMNS_TO_UNTANGLE = 16_000, 24
_MOST_NAMING_COLUMNS, _ROWS_A_MACHINE = 100, 10

Cells = NDArray[np.float32]
"""[N, C]: the rows' columns, standardised."""


@dataclass(frozen=True)
class Rearranged(RowOrder):
    """Runs that show best in another order than the file's or, with times, than theirs."""

    places: Indices
    """In that order, of each row of the whole file."""


def run_length_of(order: RowOrder | None) -> float:
    """Rows in groups have no order to go by."""
    return order.run_length if order else 1


def in_sequence(dataset: Dataset, rows: Indices) -> Indices:
    """These rows, in the order in which their runs show."""
    places = dataset.times
    if isinstance(dataset.order, Rearranged):
        places = dataset.order.places[dataset.first_copy]
    return rows if places is None else rows[np.argsort(places[rows], kind="stable")]


def find_runs(dataset: Dataset, points: Cells, rows: Indices) -> RowOrder:
    """Among these `rows`: by time, by their place in the file, or with each machine's rows together."""
    sequences = [in_sequence(dataset, rows), *[rows] * (dataset.times is not None)]
    for sequence in list(sequences):
        if (machines := _machines(points, dataset.labels, sequence)) is not None:
            sequences.append(sequence[np.argsort(machines, kind="stable")])
    firsts = (each[: min(_MOST_ROWS, _MOST_CELLS // points.shape[1])] for each in sequences)
    orders = [_row_order(points[each], dataset.labels[each]) for each in firsts]
    if not (best := int(np.argmax([order.run_length for order in orders]))):
        return orders[0]
    places = np.zeros(len(dataset), np.intp)
    places[sequences[best]] = np.arange(len(rows))
    return Rearranged(**vars(orders[best]), places=places)


def _machines(points: Cells, labels: NDArray[np.int64], rows: Indices) -> NDArray[Any] | None:
    """Each row's machine, if several take turns: in a fixed order, or as one of the columns names them."""
    if len(first := rows[:_ROWS_TO_UNTANGLE]) < 2 * _FEWEST_ROWS or not (cells := points[first]).any():
        return None
    varying = np.flatnonzero(cells.any(0))
    spread_out = varying[:: math.ceil(len(varying) / _COLUMNS_TO_UNTANGLE)]
    ranks = np.column_stack([np.searchsorted(np.sort(column), column) for column in cells.T[spread_out]])
    least = max(_ALIKE, _DEVIATIONS / math.sqrt(len(first)))

    # Classes may take turns, and their rows be independent.
    by_lag = np.median(_correlations(_centred(ranks, labels[first])), 1)
    if (gains := by_lag - by_lag[0]).max() > least:
        period = 1 + int(np.argmax(gains > 0.8 * gains.max()))  # and not a multiple of it
        return np.arange(len(rows)) % period
    for column in varying[:_MOST_NAMING_COLUMNS]:
        names, machine = np.unique(cells[:, column], return_inverse=True)
        if len(names) * _ROWS_A_MACHINE <= len(first):
            # A category's independent rows are alike too, but no more so for being next to each other.
            mixed, far = _centred(ranks, machine), max(2, len(first) // len(names) // _ROWS_A_MACHINE)
            together = mixed[np.argsort(machine, kind="stable")]
            near, *others = (
                (each[lag:] * each[:-lag]).sum(0) / np.square(mixed).sum(0).clip(1e-9)
                for each, lag in ((together, 1), (together, far), (mixed, 1))
            )
            if np.median(near - np.max(others, 0)) > least:
                return np.asarray(points[rows, column])
    return None


def _centred(values: NDArray[Any], kinds: NDArray[Any]) -> NDArray[np.float64]:
    """[N, C], less the mean of each row's kind."""
    sums = np.column_stack([np.bincount(kinds, column) for column in values.T])
    return np.asarray(values - sums[kinds] / np.bincount(kinds)[kinds, None])


def _correlations(centred: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of each row with the next, the one after that, and so on to half of them."""
    spectrum = np.fft.rfft(centred, 2 * len(centred), 0)
    sums = np.fft.irfft(np.abs(spectrum) ** 2, axis=0)
    return np.asarray(sums[1 : len(centred) // 2 + 1] / np.maximum(sums[0], 1e-9))


def _row_order(points: Cells, labels: NDArray[np.int64]) -> RowOrder:
    """Sorting makes neighbours alike too, and leaves them independent."""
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
    series, labels = series[:_MOST_ROWS], labels[:_MOST_ROWS]
    if (rows := len(series)) < _FEWEST_ROWS:
        return 1.0
    series = _centred(series[:, None], labels * order.by_label)[:, 0]
    if (total := series @ series) < 1e-9 * rows or (least and series[1:] @ series[:-1] < least * total):
        return 1.0
    if order.by_column:  # a trend is as strong a little way off as next door, and a run is not
        far = max(2, rows // 25)
        near, apart = (np.square(series[lag:] - series[:-lag]).mean() for lag in (1, far))
        if (apart - near) / 2 < max(least, _DEVIATIONS / np.sqrt(rows)) * total / rows:
            return 1.0
    sums = _correlations(series)[:-1].cumsum()
    # A few rare events side by side are no run, however far they lift the sum.
    events = total**2 / np.power(series, 4).sum()
    deviations = (sums - 2 / events) / np.sqrt(np.arange(1, len(sums) + 1) / rows)
    if deviations[reach := int(deviations.argmax())] < _DEVIATIONS:
        return 1.0
    return float(1 + 2 * sums[: 2 * reach + 2].max())
