"""The guarantees count independent rows: choosing such rows, and noticing when they aren't."""

import numpy as np

from demur_training.data.copies import independent_rows
from demur_training.data.dataset import Dataset
from demur_training.reporter import Reporter


def independent_sample(dataset: Dataset, reporter: Reporter) -> Dataset:
    sample = dataset.take(independent_rows(dataset))
    if dataset.groups is None and (copies := len(dataset) - len(sample)):
        reporter.note(f"{copies:,} of the {len(dataset):,} calibration rows are copies, and don't count.")
    if dataset.groups is None and comes_in_runs(sample):
        reporter.warn(
            "The labels come in runs, as readings of one patient or machine do. A guarantee needs "
            "independent rows: if these aren't, name the column that ties them with --group."
        )
    return sample


def comes_in_runs(dataset: Dataset) -> bool:
    """Whether labels repeat from row to row far more than by chance, without being merely sorted."""
    counts = np.bincount(dataset.labels)
    changes = np.count_nonzero(np.diff(dataset.labels))
    by_chance = len(dataset) - (counts**2).sum() / len(dataset)
    return bool(2 * np.count_nonzero(counts) <= changes < by_chance / 2)
