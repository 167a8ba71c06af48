"""The guarantees count independent rows: choosing such rows, and noticing when they aren't."""

from collections.abc import Iterator

import numpy as np

from demur_training.data.dataset import Dataset, Indices
from demur_training.data.digest import Hashes

MOST_REPEATS = 0.1


def one_row_a_group(dataset: Dataset) -> Indices:
    """Every row if there are no groups. The draw is seeded, so a second run can't try its luck."""
    if dataset.groups is None:
        return np.arange(len(dataset))
    shuffled = np.random.default_rng(0).permutation(len(dataset))
    _, first = np.unique(dataset.groups[shuffled], return_index=True)
    return np.sort(shuffled[first])


def doubts_of_independence(sample: Dataset, row_hashes: Hashes) -> Iterator[str]:
    if sample.groups is not None:
        return
    if _comes_in_runs(sample):
        yield (
            "The labels come in runs, as readings of one patient or machine do. A guarantee needs "
            "independent rows: if these aren't, name the column that ties them with --group."
        )
    if (repeats := len(sample) - len(np.unique(row_hashes))) > MOST_REPEATS * len(sample):
        yield (
            f"{repeats:,} of the {len(sample):,} calibration rows repeat an earlier row. A guarantee counts "
            "each as fresh evidence: if they are copies and not new samples, remove them."
        )


def _comes_in_runs(dataset: Dataset) -> bool:
    """Whether labels repeat from row to row far more than by chance, without being merely sorted."""
    counts = np.bincount(dataset.labels)
    changes = np.count_nonzero(np.diff(dataset.labels))
    by_chance = len(dataset) - (counts**2).sum() / len(dataset)
    return bool(2 * np.count_nonzero(counts) <= changes < by_chance / 2)
