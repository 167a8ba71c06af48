"""The guarantees count independent rows: choosing such rows, and noticing when they aren't."""

import numpy as np

from demur_training.data.dataset import Dataset, Indices


def one_row_a_group(dataset: Dataset) -> Indices:
    """Every row if there are no groups. The draw is seeded, so a second run can't try its luck."""
    if dataset.groups is None:
        return np.arange(len(dataset))
    shuffled = np.random.default_rng(0).permutation(len(dataset))
    _, first = np.unique(dataset.groups[shuffled], return_index=True)
    return np.sort(shuffled[first])


def comes_in_runs(dataset: Dataset) -> bool:
    """Whether labels repeat from row to row far more than by chance, without being merely sorted."""
    counts = np.bincount(dataset.labels)
    changes = np.count_nonzero(np.diff(dataset.labels))
    by_chance = len(dataset) - (counts**2).sum() / len(dataset)
    return bool(2 * np.count_nonzero(counts) <= changes < by_chance / 2)
