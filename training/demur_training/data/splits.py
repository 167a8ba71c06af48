"""Splitting rows: groups and copies stay whole, the latest rows are held out, and classes stay even."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from demur_model.errors import DataError
from demur_training.data.copies import first_copies
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.runs import in_sequence, run_length_of

_RUNS_A_STRETCH, _FEWEST_STRETCHES = 12, 8

Split = tuple[Indices, Indices]
"""The rows that are kept, and those held out."""


def hold_out(dataset: Dataset, share: float, seed: int, may_lose: Sequence[int] = ()) -> Split:
    """About `share` of the rows. Without times, every class keeps a row, unless it `may_lose` all."""
    dataset = replace(dataset, first_copy=first_copies(dataset))
    if dataset.times is not None:
        return _latest(dataset, dataset.times, share)
    units, position, _ = _positions(dataset, seed)
    held = position < share
    for label in np.setdiff1d(dataset.labels, [*dataset.labels[~held[units]], *may_lose]):
        candidates = units[dataset.labels == label]
        held[candidates[position[candidates].argmax()]] = False
    if not held.any():
        held[_spare_unit(dataset, units, position)] = True
    return _usable([_sides(dataset, held[units])])[0]


def hold_out_to_certify(dataset: Dataset, share: float, seed: int) -> Split:
    """Rows that stand for new ones. Of runs, long stretches, less the rows within a run of a kept one."""
    lone = lone_classes(dataset)
    if (run_length := run_length_of(dataset.order)) == 1:
        return hold_out(dataset, share, seed, lone)
    reach, rows = math.ceil(min(run_length, len(dataset) / 25)), len(dataset)
    in_order = in_sequence(dataset, np.arange(rows))
    stretches = np.argsort(in_order) // max(1, min(_RUNS_A_STRETCH * reach, rows // _FEWEST_STRETCHES))
    try:
        grouped = dataset if dataset.times is not None else replace(dataset, groups=stretches)
        kept, held = hold_out(grouped, share, seed, lone)
    except DataError:  # each class is one run, so that nothing here can count for much
        return hold_out(dataset, share, seed, lone)
    near_kept = np.empty(rows, np.bool_)
    near_kept[in_order] = maximum_filter1d(np.isin(in_order, kept), 2 * reach + 1)
    return kept, held[~near_kept[held]] if not near_kept[held].all() else held


def lone_classes(dataset: Dataset) -> list[int]:
    """Those of a single row. New rows are as often of a class that the whole file lacks (Good and Turing)."""
    sizes = np.bincount(dataset.labels[np.unique(first_copies(dataset), return_index=True)[1]])
    return [int(label) for label in np.flatnonzero(sizes == 1)] if (sizes > 1).sum() > 1 else []


def folds(dataset: Dataset, count: int, seed: int) -> list[Split]:
    """Up to `count` splits whose held-out rows don't overlap. With times there is one: the latest rows."""
    dataset = replace(dataset, first_copy=first_copies(dataset))
    if dataset.times is not None:
        return [_latest(dataset, dataset.times, 1 / count)]
    units, _, order = _positions(dataset, seed)
    if len(order) < 2:
        raise _too_few(dataset)
    fold = np.empty_like(order)
    fold[order] = np.arange(len(order)) % count
    return _usable([_sides(dataset, fold[units] == index) for index in range(min(count, len(order)))])


def _units(dataset: Dataset) -> Indices:
    """For each row, the number of the unit that moves as one: its group, or itself with its copies."""
    return np.unique(
        first_copies(dataset) if dataset.groups is None else dataset.groups, return_inverse=True
    )[1]


def _positions(dataset: Dataset, seed: int) -> tuple[Indices, NDArray[np.float64], Indices]:
    """Shuffle the units within their classes.

    Returns each row's unit, each unit's evenly spaced place in [0, 1) among its class, and their order.
    """
    random = np.random.default_rng(seed)
    units = _units(dataset)
    # A group of mixed labels counts as its rarest class, which has the most to lose.
    by_rarity = np.argsort(np.bincount(dataset.labels)[dataset.labels], kind="stable")
    stratum = dataset.labels[by_rarity[np.unique(units[by_rarity], return_index=True)[1]]]
    order = np.lexsort((random.random(len(stratum)), stratum))
    sizes = np.bincount(stratum)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - (sizes.cumsum() - sizes)[stratum[order]]
    # A random offset for each class rounds its share up or down without bias.
    return units, (rank + random.random(len(sizes))[stratum]) / sizes[stratum], order


def _spare_unit(dataset: Dataset, units: Indices, position: NDArray[np.float64]) -> int:
    """The first unit whose classes all occur elsewhere too."""
    pairs = np.unique(np.stack([units, dataset.labels], 1), axis=0)
    needed = pairs[np.bincount(pairs[:, 1])[pairs[:, 1]] == 1, 0]
    spare = np.setdiff1d(units, needed)
    if not len(spare):
        raise _too_few(dataset)
    return int(spare[position[spare].argmin()])


def _latest(dataset: Dataset, times: NDArray[np.int64], share: float) -> Split:
    units = _units(dataset)
    if dataset.groups is None:  # a copy is as early as its original
        first = np.full(units.max() + 1, times.max())
        np.minimum.at(first, units, times)
        times = first[units]
    end = np.full(units.max() + 1, times.min())
    np.maximum.at(end, units, times)  # a group is as late as its last row
    moments, counts = np.unique(end[units], return_counts=True)
    if len(moments) < 2:
        raise DataError(
            f"No rows can be held out by time: {dataset.time_column!r} doesn't put any "
            f"{'row' if dataset.groups is None else 'group'} after another."
        )
    later = 1 - counts.cumsum()[:-1] / len(dataset)
    return _usable([_sides(dataset, end[units] > moments[np.abs(later - share).argmin()])])[0]


def _sides(dataset: Dataset, held: NDArray[np.bool_]) -> Split:
    """A held-out group may have copies of a kept one's rows. Those go to neither side."""
    original = first_copies(dataset)
    return np.flatnonzero(~held), np.flatnonzero(held & ~np.isin(original, original[~held]))


def _usable(splits: list[Split]) -> list[Split]:
    if usable := [split for split in splits if len(split[1])]:
        return usable
    raise DataError("No rows can be held out: they are copies of other groups' rows. Remove the copies.")


def _too_few(dataset: Dataset) -> DataError:
    unit = "different rows" if dataset.groups is None else f"groups in {dataset.group_column!r}"
    return DataError(f"There are too few {unit} to hold any out: some class needs at least two.")
