"""How a file's rows hang together without saying so: as near copies, or in runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from demur_model.errors import DataError
from demur_model.manifest import Manifest
from demur_model.names import VIEWS_PRESENT
from demur_training.data.columns.times import read_times
from demur_training.data.copies import exact_copies, rounding_step, scores_alone
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.labels import read_groups
from demur_training.data.runs import find_runs
from demur_training.data.selection import ROW_ORDER

Points = NDArray[np.float64]

_MOST_COLUMNS = 64
# The logarithm of a probability of fewer steps would be mostly rounding.
_LEAST_STEPS = 5
_NEIGHBOURS = 64
_BLOCK_ROWS, _BATCH_ROWS = 2048, 64
# How much nearer a row's copies are than its next neighbour. The loosest that chance doesn't explain is used.
_GAPS = (0.5, 0.35, 0.2, 0.1, 0.03, 0.01)
_BY_CHANCE, _BEYOND_CHANCE, _LEAST_SHARE = 0.01, 4, 0.04
# With more, copies do leave a gap, and independent rows often crowd.
_FEW_COLUMNS = 10
# As shares of the way to a row's last neighbour.
_REACHES = np.geomspace(0.01, 0.6, 24)
# Within its reach, a row has this many neighbours more than by chance, and this many times as many. Their
# labels differ from its own at most this share as often as those of all its neighbours.
_LEAST_EXCESS, _CROWDED, _MOST_DISSENT = 0.5, 2.2, 0.25


def with_dependence(dataset: Dataset) -> Dataset:
    """Fills in `first_copy` and `order`."""
    if dataset.first_copy is not None:
        return dataset
    points = _points(dataset)
    first, is_rare = exact_copies(dataset)
    distinct = np.flatnonzero(is_rare & (first == np.arange(len(dataset))))
    nearest = np.arange(len(dataset))
    placed = points if (scores := scores_alone(dataset)) is None else _placed(scores)
    nearest[distinct] = distinct[_near_copies(placed[distinct], dataset.labels[distinct])]
    dataset = replace(dataset, first_copy=(first := nearest[first]))
    if dataset.groups is not None:
        return dataset
    rows = np.unique(first)
    if dataset.outside_sample is not None:
        rows = rows[~dataset.outside_sample[rows]]
    return replace(dataset, order=find_runs(dataset, points, rows))


def with_known_ties(dataset: Dataset, manifest: Manifest) -> Dataset:
    """Reads the model's time column, and the group that it was certified by, if the file has them."""
    assert dataset.origin is not None
    table, labelled = dataset.origin
    if dataset.groups is None and (group := manifest.certified_group) and table.has(group):
        groups = read_groups(labelled.whole(table, [column := table.single(group, "the group")]), column)
        return replace(dataset, groups=groups, group_column=group)
    if manifest.time not in (None, ROW_ORDER) and table.has(time := str(manifest.time)):
        with suppress(DataError):  # only training needs a time on every row
            times = read_times(labelled.whole(table, [time]), time, semicolons=table.semicolons)
            return replace(dataset, times=times)
    return dataset


def _points(dataset: Dataset) -> NDArray[np.float32]:
    """Each row as numbers of like spread. An image, a text or a signal is projected at random."""
    random, parts, hashing = np.random.default_rng(0), [], {}
    for batch in dataset.batches(_BATCH_ROWS if any(view.costly for view in dataset.views) else _BLOCK_ROWS):
        present, columns = batch.pop(VIEWS_PRESENT), []
        for place, (name, tensor) in enumerate(batch.items()):
            if tensor.dtype == np.int64:  # a text is the bag of its tokens
                tensor = np.array([np.bincount(ids[ids > 0] % 509, minlength=509) for ids in tensor[:, 0]])
            cells = tensor.reshape(len(tensor), -1)
            if dataset.views[place].costly or tensor.ndim > 2:
                cells = np.nan_to_num(cells[:, :: max(1, cells.shape[1] // 2048) | 1].astype(np.float32))
                if name not in hashing:
                    hashing[name] = random.normal(size=(cells.shape[1], _MOST_COLUMNS // 2))
                cells = cells @ hashing[name]
            columns.append(np.where(present[:, [place]], cells, np.nan).astype(np.float32))
        parts.append(np.hstack(columns))
    cells = np.concatenate(parts)
    for column in cells.T:
        known = column[is_known := np.isfinite(column)].astype(np.float64)
        column[:] = 0
        if len(known) and (spread := known.std()):
            column[is_known] = (known - known.mean()) / spread
    return cells


def _placed(scores: Points) -> NDArray[np.float32]:
    """Probabilities crowd their corners, and rounded scores their steps, as copies would. Logits don't."""
    step, random = rounding_step(scores), np.random.default_rng(0)
    unrounded = scores + step * random.uniform(-0.5, 0.5, scores.shape)
    return (np.log(unrounded + _LEAST_STEPS * step) if (scores >= 0).all() else unrounded).astype(np.float32)


def _near_copies(cells: NDArray[np.float32], labels: NDArray[np.int64]) -> Indices:
    """For each row, the first of those that lie nearer to each other than chance explains."""
    random, alone = np.random.default_rng(0), np.arange(len(cells))
    if len(cells) < 12 or not cells.any():
        return alone
    if cells.shape[1] > _MOST_COLUMNS:
        cells = cells @ random.standard_normal((cells.shape[1], _MOST_COLUMNS), np.float32)
    points = cells.astype(np.float64)
    blocks = _blocks(points, alone, random)
    distances, neighbours = _neighbours(first := points[blocks[0]])
    # Categories leave a row few rivals, and near ones. Shuffled columns keep that, and have no copies.
    shuffled = cache(lambda: _neighbours(random.permuted(first, axis=0))[0])
    growth = float(np.median(np.log2(distances[:, -1] / distances[:, distances.shape[1] // 2 - 1])))
    gap = _telling_gap(distances, shuffled, growth)
    reach = 0.0
    if cells.any(0).sum() <= _FEW_COLUMNS:
        dissent = labels[blocks[0]][neighbours] != labels[blocks[0], None]
        reach = _crowded_reach(distances, shuffled, growth, dissent, _copies_each(distances, gap).mean())
    if not (gap or reach):
        return alone

    links = []
    for block in blocks if len(blocks) == 1 else blocks + _blocks(points, alone, random):
        distances, neighbours = _neighbours(points[block])
        before_gap = np.arange(distances.shape[1]) < _copies_each(distances, gap)[:, None]
        row, rank = np.nonzero(before_gap | (_relative(distances) < reach))
        links.append([block[row], block[neighbours[row, rank]]])
    ends = np.hstack(links)
    _, cluster = connected_components(coo_array((np.ones(ends.shape[1]), ends), (len(alone),) * 2))
    # Most of a class in one spot is just that class.
    _, pair, sizes = np.unique(cluster * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    is_class = np.isin(cluster, cluster[(2 * sizes[pair] > np.bincount(labels)[labels]) & (sizes[pair] > 3)])
    return np.where(is_class, alone, np.unique(cluster, return_index=True)[1][cluster])


def _telling_gap(distances: Points, shuffled: Callable[[], Points], growth: float) -> float:
    """Or 0. In few dimensions a near neighbour is no surprise: a gap's chance is the gap to that power."""
    for gap in (gap for gap in _GAPS if gap <= _BY_CHANCE**growth):
        share = (_copies_each(distances, gap) > 0).mean()
        if share > _LEAST_SHARE and share > _BEYOND_CHANCE * (_copies_each(shuffled(), gap) > 0).mean():
            return gap
    return 0


def _crowded_reach(
    distances: Points, shuffled: Callable[[], Points], growth: float, dissent: NDArray[np.bool_], known: float
) -> float:
    """Or 0. Copies that leave no gap still crowd a row, and have its label. `known` a row do leave one."""

    def crowd(each: Points) -> Points:
        return np.asarray(np.searchsorted(np.sort(_relative(each), None), _REACHES) / len(each))

    found, by_chance = crowd(distances), distances.shape[1] * _REACHES ** (1 / max(growth, 1e-3))
    least = max(_LEAST_EXCESS, 1.25 * known)
    beyond = (dissent - _MOST_DISSENT * dissent.mean(1, keepdims=True)).ravel()
    relative = _relative(distances).ravel()
    agree = np.array([beyond @ (relative < reach) < 0 for reach in _REACHES])
    if not (agree & (found - by_chance > least)).any():
        return 0
    by_chance = np.maximum(by_chance, crowd(shuffled()))
    excess = (found - by_chance) * (agree & (found > _CROWDED * by_chance))
    return float(_REACHES[np.argmax(excess > 0.95 * excess.max())]) if excess.max() > least else 0


def _relative(distances: Points) -> Points:
    """As a share of the way to the last neighbour, which counts as no further off than a usual row's."""
    return np.asarray(distances / np.minimum(distances[:, -1:], np.median(distances[:, -1])))


def _blocks(points: Points, rows: Indices, random: np.random.Generator) -> list[Indices]:
    """Halved along random directions, so that the search grows with the rows and not with their square."""
    if len(rows) <= _BLOCK_ROWS:
        return [rows]
    halves = np.array_split(rows[np.argsort(points[rows] @ random.normal(size=points.shape[1]))], 2)
    return [block for half in halves for block in _blocks(points, half, random)]


def _neighbours(points: Points) -> tuple[Points, Indices]:
    """Each row's nearest others, in order."""
    norms, count = np.square(points).sum(1), min(_NEIGHBOURS, len(points) // 3)
    squares = norms[:, None] + norms - 2 * points @ points.T
    np.fill_diagonal(squares, np.inf)
    nearest = np.argpartition(squares, count, axis=1)[:, :count]
    nearest = np.take_along_axis(nearest, np.take_along_axis(squares, nearest, 1).argsort(1), 1)
    return np.sqrt(np.take_along_axis(squares, nearest, 1).clip(1e-12)), nearest


def _copies_each(distances: Points, gap: float) -> Indices:
    """How many neighbours come before the first gap. Far from all other rows, a gap shows nothing."""
    is_gap = distances[:, :-1] < gap * np.minimum(distances[:, 1:], np.median(distances[:, -1]))
    return np.where(is_gap.any(1), is_gap.argmax(1) + 1, 0)
