"""Telling copies of a row from rows that repeat by chance.

Copies are one piece of evidence, and must stay on one side of a split. Rows that repeat by chance are
independent, and dropping them would certify another distribution than the one that the model will meet.
"""

from collections import deque

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from demur_model.names import SCORES, VIEWS_PRESENT
from demur_model.views import tables_of
from demur_training.data.dataset import Dataset, Indices

# From this many on, it is no accident: that a row keeps coming back, or that all counts share a factor.
_MANY = 10
_SELDOM = 0.01
_TOP_SCORES, _NEAR_SCORES, _NEAR_STEPS = 4, 6, 3.5


def first_copies(dataset: Dataset) -> Indices:
    """For each row, a number that it shares with its copies."""
    return exact_copies(dataset)[0] if dataset.first_copy is None else dataset.first_copy


def exact_copies(dataset: Dataset) -> tuple[Indices, NDArray[np.bool_]]:
    """For each row, the first that it is a copy of, or itself; and whether chance would hardly repeat it.

    Only what the model reads is compared.
    """
    _, first, pattern, counts = np.unique(
        _hashes(dataset), return_index=True, return_inverse=True, return_counts=True
    )
    if len(first) == len(dataset):
        return np.arange(len(dataset)), np.ones(len(dataset), np.bool_)
    _, case, sizes = np.unique(pattern * len(dataset.classes) + dataset.labels, False, True, True)
    scores = scores_alone(dataset)
    expected = (
        _expected_counts(dataset, first, counts) if scores is None else _expected_ties(scores[first], counts)
    )
    if scores is None and np.median(expected) < 1 and counts.max() >= _MANY:
        # Where most rows are one of a kind, a flood of one row must not vouch for its own values.
        by_others = _expected_counts(dataset, first, counts, own=counts - 1)
        expected[(counts >= _MANY) & (counts > _MANY * by_others)] = 0
    expected[_is_commonplace(dataset, first, counts, np.bincount(pattern[np.unique(case, True)[1]]))] = np.inf
    # The more of the rarest rows repeat, the likelier a copy is than chance for the less rare ones too.
    rarest = expected <= min(1, np.sort(expected)[len(expected) // 4])
    rare = expected <= max(_SELDOM, (counts[rarest] > 1).sum() / (rarest.sum() + _MANY) / 2)

    # The rare rows show how often the file copies a row, and it will have copied the common ones as often.
    factor = (counts[rare].sum() + _MANY) / (rare.sum() + _MANY)
    factor = max(factor, np.gcd.reduce(sizes) if len(sizes) >= _MANY else 1)
    order, starts = np.argsort(case, kind="stable"), (sizes.cumsum() - sizes).repeat(sizes)
    run = sizes.repeat(sizes) / np.maximum(1, np.round(sizes / factor)).repeat(sizes)
    found = np.empty_like(order)
    found[order] = order[starts + np.ceil((np.arange(len(order)) - starts) // run * run).astype(np.intp)]
    return np.where(rare[pattern], first[pattern], found), rare[pattern]


def scores_alone(dataset: Dataset) -> NDArray[np.float64] | None:
    """Another model's scores, if the rows have nothing else. Different rows may well get the same."""
    if [view.name for view in dataset.views] != [SCORES] or not tables_of(dataset.views):
        return None
    return np.asarray(np.nan_to_num(dataset.inputs[SCORES][np.arange(len(dataset))]), np.float64)


def rounding_step(scores: NDArray[np.float64]) -> float:
    """The least that two rows' top scores differ by."""
    return float(np.diff(np.unique(scores.max(1))).min(initial=1))


def one_of_each_group(dataset: Dataset) -> Indices:
    """Every row, without groups. The draw is seeded, so a second run can't try its luck."""
    if dataset.groups is None:
        return np.arange(len(dataset))
    shuffled = np.random.default_rng(0).permutation(len(dataset))
    return np.sort(shuffled[np.unique(dataset.groups[shuffled], return_index=True)[1]])


def _hashes(dataset: Dataset) -> NDArray[np.int64]:
    hashes = []
    for batch in dataset.batches():
        present = batch.pop(VIEWS_PRESENT)
        # There are many NaNs, and two zeros.
        views = [
            np.where(view != view, np.nan, view + 0) for view in batch.values() if view.dtype.kind == "f"
        ]
        views += [view for view in batch.values() if view.dtype.kind != "f"]
        hashes += [
            hash(b"".join(part.tobytes() for part in row)) for row in zip(present, *views, strict=True)
        ]
    return np.array(hashes, np.int64)


def _expected_counts(
    dataset: Dataset, rows: Indices, counts: Indices, own: Indices | int = 0
) -> NDArray[np.float64]:
    """How often chance would give each of these distinct rows. It gives no image or text twice.

    A cell is as likely as its value is in the column or, since columns may depend on each other, as it is
    among the other rows that agree with this one so far, or in one of the last few columns.
    """
    expected, alike = np.full(len(rows), float(len(dataset))), np.zeros(len(rows), np.intp)
    recent: deque[Indices] = deque(maxlen=_MANY)
    for view, present in zip(dataset.views, dataset.present[rows].T, strict=True):
        if view.costly:
            expected[present] = 0
            continue
        for cells in dataset.inputs[view.name][rows].T:
            if expected.max() < _SELDOM:
                break
            value = np.unique(cells, return_inverse=True)[1]
            chance = (np.bincount(value, counts)[value] - own) / len(dataset)
            for known in (*recent, alike):
                both = np.unique(known * len(rows) + value, return_inverse=True)[1]
                chance = np.maximum(chance, (np.bincount(both)[both] - 1) / np.bincount(known)[known])
            expected, alike = expected * chance, both
            recent.append(value)
    return expected


def _expected_ties(scores: NDArray[np.float64], counts: Indices) -> NDArray[np.float64]:
    """Chance gives each of these distinct scores about as often as those a few steps of rounding away."""
    points = np.sort(scores)[:, -_TOP_SCORES:] / rounding_step(scores)
    points = np.c_[points, scores.argmax(1) * 2 * _NEAR_STEPS]
    _, near = KDTree(points).query(points, 1 + _NEAR_SCORES, p=np.inf, distance_upper_bound=_NEAR_STEPS)
    return np.asarray(np.r_[counts, 0][near[:, 1:]].sum(1), np.float64)


def _is_commonplace(dataset: Dataset, rows: Indices, counts: Indices, labels: Indices) -> NDArray[np.bool_]:
    """Rows that keep coming back by nature: with different labels, or as an idle machine's zeros do."""
    classes = dataset.labels[rows]
    usual = np.bincount(classes, np.log(counts)) / np.maximum(1, np.bincount(classes))
    idle = counts >= _MANY * np.exp(usual[classes])
    if any(view.costly for view in dataset.views):
        idle[:] = False
    elif idle.any():
        cells = np.nan_to_num(
            np.hstack(
                [dataset.inputs[view.name][rows[idle]].reshape(idle.sum(), -1) for view in dataset.views]
            )
        )
        idle[idle] = ~(cells % 1 > 0).any(1) & ((cells == 0).mean(1) >= 0.5)
    return idle | ((counts >= _MANY) & (labels > 1))
