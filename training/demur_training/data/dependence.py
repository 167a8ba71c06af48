"""How a file's rows hang together without saying so: as near copies, or in runs."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from demur_model.errors import DataError
from demur_model.manifest import Manifest
from demur_model.names import VIEWS_PRESENT
from demur_training.data.columns.times import read_times
from demur_training.data.copies import exact_copies
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.labels import read_groups
from demur_training.data.runs import find_runs
from demur_training.data.selection import ROW_ORDER

Points = NDArray[np.float64]

_MOST_COLUMNS = 64
_NEIGHBOURS = 64
_BLOCK_ROWS, _BATCH_ROWS = 2048, 64
# How much nearer a row's copies are than its next neighbour. The loosest that chance doesn't explain is used.
_GAPS = (0.5, 0.35, 0.2, 0.1, 0.03, 0.01)
_BY_CHANCE, _BEYOND_CHANCE, _LEAST_SHARE = 0.01, 4, 0.04


def with_dependence(dataset: Dataset) -> Dataset:
    """Fills in `first_copy` and `order`."""
    if dataset.first_copy is not None:
        return dataset
    points = _points(dataset)
    first, is_rare = exact_copies(dataset)
    distinct = np.flatnonzero(is_rare & (first == np.arange(len(dataset))))
    nearest = np.arange(len(dataset))
    nearest[distinct] = distinct[_near_copies(points[distinct], dataset.labels[distinct])]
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


def _near_copies(cells: NDArray[np.float32], labels: NDArray[np.int64]) -> Indices:
    """For each row, the first of those that lie far nearer to each other than to the rest."""
    random, alone = np.random.default_rng(0), np.arange(len(cells))
    if len(cells) < 12 or not cells.any():
        return alone
    if cells.shape[1] > _MOST_COLUMNS:
        cells = cells @ random.standard_normal((cells.shape[1], _MOST_COLUMNS), np.float32)
    points = cells.astype(np.float64)
    blocks = _blocks(points, alone, random)
    distances, _ = _neighbours(points[blocks[0]])
    # In few dimensions a near neighbour is no surprise: the chance of a gap is the gap to that power.
    growth = np.median(np.log2(distances[:, -1] / distances[:, distances.shape[1] // 2 - 1]))
    gaps = [
        gap
        for gap in _GAPS
        if gap <= _BY_CHANCE**growth and (_copies_each(distances, gap) > 0).mean() > _LEAST_SHARE
    ]
    if not gaps:
        return alone
    # Nor is it where categories leave a row few rivals. Shuffled columns keep that, and have no copies.
    shuffled, _ = _neighbours(random.permuted(points[blocks[0]], axis=0))
    found, by_chance = (
        [(_copies_each(each, gap) > 0).mean() for gap in gaps] for each in (distances, shuffled)
    )
    beyond = [
        gap for gap, real, luck in zip(gaps, found, by_chance, strict=True) if real > _BEYOND_CHANCE * luck
    ]
    if not beyond:
        return alone

    links = []
    for block in blocks if len(blocks) == 1 else blocks + _blocks(points, alone, random):
        distances, neighbours = _neighbours(points[block])
        row, rank = np.nonzero(np.arange(distances.shape[1]) < _copies_each(distances, beyond[0])[:, None])
        links.append([block[row], block[neighbours[row, rank]]])
    ends = np.hstack(links)
    _, cluster = connected_components(coo_array((np.ones(ends.shape[1]), ends), (len(alone),) * 2))
    # Most of a class in one spot is just that class.
    _, pair, sizes = np.unique(cluster * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    is_class = np.isin(cluster, cluster[(2 * sizes[pair] > np.bincount(labels)[labels]) & (sizes[pair] > 3)])
    return np.where(is_class, alone, np.unique(cluster, return_index=True)[1][cluster])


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
