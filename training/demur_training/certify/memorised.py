"""Noticing rows that a wrapped model was trained on, from its file alone.

Such a model bends around each row. Where cells can move a little, it is surest exactly on the row, as it
can't be on one that it never met. Elsewhere, it is right on a row more often than between the row and a
neighbour. So is an excellent model of an intricate task, which a test that reads no label tells apart.
"""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import CertificationError
from demur_model.names import SCORES, VIEWS_PRESENT
from demur_model.runtime import Model
from demur_model.views import tables_of
from demur_training.data.dataset import Dataset

WRAPPED = "wrapped"

_FEWEST_ROWS, _MOST_ROWS, _ROWS_AT_ONCE = 40, 2000, 256
_NEIGHBOURS = (0, 0, 1, 1, 2, 2, 3, 4)  # by their rank in distance, one for each probe
# A point between two rows is a little unlike any real one, and may be this much harder.
_HARDER = 1.1
_LEAST_GAP, _LEAST_ODDNESS = 2.5, 2.5  # in standard errors
_STEP = 0.1  # of the way to a neighbour
# Rows that resemble a training row make a slight peak too, of up to this share of the model's doubt.
_SLIGHT_PEAK = 0.015
# Doubts are compared by their rank, to this power: only hard rows get memorised, and a booster has no
# large doubt left even about those.
_FOCUS = 10
_PLAIN_PEAK, _FAINT_PEAK = 3.0, 1.5  # in standard errors
_COMMON_VALUE = 0.06
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")

Cells = NDArray[np.float32]


def refuse_memorised(model: Model, dataset: Dataset) -> None:
    """Only a model of tables can be tried between its rows. A model of Demur's knows its rows by a sketch."""
    manifest = model.manifest
    if manifest.recipe != WRAPPED or manifest.settings.get("model") == SCORES:
        return
    if any(view.costly for view in manifest.views) or len(dataset) < _FEWEST_ROWS:
        return
    probe = _Probe(model, dataset)
    peak = probe.peak()
    if peak < _PLAIN_PEAK:
        if peak < _FAINT_PEAK and probe.moves.mean() > 0.5:
            return
        if (
            _standard_errors(probe.error_gap()) < _LEAST_GAP
            or _standard_errors(probe.oddness()) < _LEAST_ODDNESS
        ):
            return
    raise CertificationError(
        f"{manifest.settings.get('model')} seems to have been trained on these rows, or on many of them: it "
        "does better exactly on them than on points close by. New rows will be harder, so no figure or "
        "guarantee from these would hold. Give rows that it never trained on. If you know that these are "
        "such rows, say so with --unseen."
    )


class _Probe:
    """Asks the model about points near some of the rows. N rows have P probes each, of C cells."""

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model, self._views, self._random = model, tables_of(dataset.views), np.random.default_rng(0)
        rows = self._random.permutation(len(dataset))[:_MOST_ROWS]
        cells = np.column_stack([dataset.inputs[view.name][rows] for view in self._views])
        columns = [column for view in self._views for column in view.columns]
        self._is_number = np.array([column.kind == "number" for column in columns])
        self._sentinels = np.array([column.sentinel for column in columns], np.float32)
        comparable = np.nan_to_num(cells, nan=-np.inf)
        once = np.sort(np.unique(comparable, axis=0, return_index=True)[1])
        self._cells, self._labels = cells[once, None], dataset.labels[rows[once], None]  # [N, 1, C], [N, 1]
        low, high = (
            np.column_stack([np.searchsorted(np.sort(each), each, side) for each in comparable[once].T])
            for side in _SIDES
        )
        self._distances = _distances(low + high, self._is_number)
        self._nearest = _nearest(self._distances)
        self._others = self._cells[self._nearest, 0]  # [N, P, C]
        is_common = (high - low > _COMMON_VALUE * len(once))[:, None]
        self.moves = self._is_measured(self._cells) & self._is_measured(self._others) & ~is_common
        self._answers = self._ask(self._cells)

    def peak(self) -> float:
        """In standard errors: how much more a first small step from a row costs than a second one.

        Around a new row, the two cost the same on average, in sureness, however intricate the model is. The
        label's probability must agree, since only that makes a figure wrong.
        """
        if not self.moves.any():
            return 0
        way = np.where(self.moves, self._others - self._cells, 0)
        # A whole number must reach the next one, or no tree would notice.
        first = np.sign(way) * np.maximum(abs(way) * _STEP, [*map(_spacing, self._cells[:, 0].T)])
        first = np.concatenate([first, -first], 1)
        second = np.roll(first, 3, 1) * self._random.choice([-1, 1], first.shape[:2])[..., None]
        doubts = [self._doubts(self._cells + steps) for steps in (0, first, first + second)]
        peaks = []
        for kind in zip(*doubts, strict=True):
            usual = np.sort(kind[1], None)
            own, one, two = (((usual.searchsorted(each) / len(usual)) ** _FOCUS).mean(1) for each in kind)
            peaks.append(_standard_errors((one - own) - (two - one) - _SLIGHT_PEAK * own))
        return min(peaks)

    def error_gap(self) -> NDArray[np.float64]:
        """[N]: how much more often the model is wrong halfway to the nearest rows of a row's class."""
        of_class = np.where(self._labels == self._labels.T, self._distances, np.inf)
        own, others = self._cells, self._cells[_nearest(of_class), 0]
        either = np.where(self._random.random(others.shape) < 0.5, own, others)
        halfway = np.where(self._is_measured(own) & self._is_measured(others), own / 2 + others / 2, either)
        between = self._ask(halfway)
        counts = (self._answers >= 0) & (between >= 0)
        on_rows, between = ((counts & (each != self._labels)).mean(1) for each in (self._answers, between))
        return np.asarray(between - _HARDER * on_rows)

    def oddness(self) -> NDArray[np.float64]:
        """[N]: two neighbours swap half of their cells. How much more often a real row is the odd one out.

        It is 0 on average where the swapped rows are as likely as real ones, however intricate the model is.
        """
        own, others = self._cells, self._others
        swapped = self._random.random(others.shape) < 0.5
        real = self._answers, self._answers[self._nearest, 0]
        mixed = self._ask(np.where(swapped, others, own)), self._ask(np.where(swapped, own, others))
        odd_real, odd_mixed = (
            np.sum([(each != rest[0]) & (each != rest[1]) for each in pair], 0)
            for pair, rest in ((real, mixed), (mixed, real))
        )
        return np.asarray((odd_real - odd_mixed).mean(1))

    def _doubts(self, points: NDArray[np.floating]) -> list[Cells]:
        """[N, P] each: the probability against the likeliest class, and against the label."""
        probability = self._ask(points, "probability")
        classes = np.arange(probability.shape[2])
        return [
            (probability * (classes != own[..., None])).sum(2)
            for own in (probability.argmax(2), self._labels)
        ]

    def _is_measured(self, cells: Cells) -> NDArray[np.bool_]:
        return np.asarray(self._is_number & np.isfinite(cells) & (cells != self._sentinels))

    def _ask(self, points: NDArray[np.floating], output: str = "label_index") -> NDArray[Any]:
        """[N, P, C] to [N, P, …]. A label is −1 where the model has none."""
        cells, found = points.reshape(-1, points.shape[2]).astype(np.float32), []
        ends = np.cumsum([len(view.columns) for view in self._views])[:-1]
        for start in range(0, len(cells), _ROWS_AT_ONCE):
            parts = [np.ascontiguousarray(each) for each in np.split(cells[start:][:_ROWS_AT_ONCE], ends, 1)]
            inputs = {view.name: part for view, part in zip(self._views, parts, strict=True)}
            present = np.column_stack([~np.isnan(part).all(1) for part in parts])
            found.append(self._model.run({**inputs, VIEWS_PRESENT: present})[output])
        return np.concatenate(found).reshape(*points.shape[:2], *found[0].shape[1:])


def _distances(ranks: NDArray[np.floating], is_number: NDArray[np.bool_]) -> NDArray[np.float32]:
    """[N, N], squared. Another category is about as far off as another row's number is."""
    numbers = ranks[:, is_number] - ranks[:, is_number].mean(0)
    numbers = (numbers / numbers.std(0).clip(1e-9)).astype(np.float32)
    lengths = np.square(numbers).sum(1)
    distances = lengths[:, None] + lengths - 2 * numbers @ numbers.T
    for codes in ranks[:, ~is_number].T:
        distances += np.float32(3) * (codes[:, None] != codes)
    np.fill_diagonal(distances, np.inf)
    return np.asarray(distances)


def _spacing(column: Cells) -> float:
    gaps = np.diff(np.unique(column[np.isfinite(column)]))
    return float(np.median(gaps)) if len(gaps) else 0


def _nearest(distances: NDArray[np.float32]) -> NDArray[np.intp]:
    """[N, P]. A row that has too few neighbours stands in for them."""
    ranks = np.minimum(_NEIGHBOURS, len(distances) - 1)
    nearest, rows = distances.argpartition(ranks, 1)[:, ranks], np.arange(len(distances))[:, None]
    return np.where(np.isfinite(distances[rows, nearest]), nearest, rows)


def _standard_errors(differences: NDArray[np.float64]) -> float:
    """How far their mean is above 0."""
    return float(differences.sum() / max(np.sqrt(np.square(differences).sum()), 1e-9))
