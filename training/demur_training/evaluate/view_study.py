"""The model run again with one view alone, missing, noisy, broken or frozen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.names import JOINT, VIEWS_PRESENT
from demur_model.runtime import Model
from demur_model.views import View
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.data.dataset import Dataset
from demur_training.evaluate import metrics
from demur_training.reporter import Reporter

MILD, BROKEN = 1.0, 10.0
"""Strengths of noise."""
MOST_ROWS, FEWEST_ROWS = 2000, 200
# Each view takes several runs of the whole model, so many views share this many rows between them.
ROWS_FOR_ALL_VIEWS = 16_000
FROZEN_READINGS = 5
ROWS_TO_JUDGE_A_CLASS = 20


@dataclass(frozen=True)
class Trial:
    rows: int
    accuracy: float
    share_answered: float
    error_among_answered: float | None
    wrong_answers: float
    """As a share of all rows."""
    worst_miss: float
    """The largest share of one class's rows that got a wrong answer, among classes with enough rows."""
    trust: float | None
    """The view's mean trust on the rows that have it, if it has a source of its own."""


@dataclass(frozen=True)
class ViewFaults:
    name: str
    intact: Trial
    noisy: Trial
    broken: Trial
    frozen: Trial
    """Stuck at one row's reading: the worst of a few."""


@dataclass(frozen=True)
class ViewWorth:
    name: str
    share_present: float
    intact: Trial
    alone: Trial
    missing: Trial

    @property
    def adds(self) -> float:
        """The accuracy that is lost without it."""
        return self.intact.accuracy - self.missing.accuracy


class ViewStudy:
    """Trials on a seeded sample of the rows."""

    def __init__(self, model: Model, dataset: Dataset, outcomes: Outcomes) -> None:
        self._model, self._random = model, np.random.default_rng(0)
        self._is_costly = any(view.costly for view in dataset.views)
        affordable = 0 if self._is_costly else ROWS_FOR_ALL_VIEWS // len(dataset.views)
        size = min(max(affordable, FEWEST_ROWS), MOST_ROWS)
        rows = np.sort(self._random.permutation(len(dataset))[:size])
        self._sample, self._intact = dataset.take(rows), outcomes.take(rows)

    def faults(self, reporter: Reporter) -> tuple[ViewFaults, ...]:
        views = range(len(self._sample.views))
        return tuple(map(self._faults, reporter.progress(views, "Trying a fault in each view")))

    def worth(self, reporter: Reporter) -> tuple[ViewWorth, ...]:
        views = range(len(self._sample.views))
        return tuple(map(self._worth, reporter.progress(views, "Trying each view alone")))

    def _faults(self, index: int) -> ViewFaults:
        view, intact = self._sample.views[index], self._trial(index)
        rows = self._random.permutation(np.flatnonzero(self._sample.present[:, index]))
        readings = self._sample.inputs[view.name][rows[: 1 if self._is_costly else FROZEN_READINGS]]
        frozen = [self._trial(index, partial(_freezing, view, reading)) for reading in readings]
        return ViewFaults(
            name=view.name,
            intact=intact,
            noisy=self._trial(index, partial(_spoiling, view, MILD, self._random)),
            broken=self._trial(index, partial(_spoiling, view, BROKEN, self._random)),
            frozen=max(frozen, key=lambda trial: trial.wrong_answers + trial.worst_miss, default=intact),
        )

    def _worth(self, index: int) -> ViewWorth:
        only = np.arange(len(self._sample.views)) == index
        return ViewWorth(
            name=self._sample.views[index].name,
            share_present=float(self._sample.present[:, index].mean()),
            intact=self._trial(index),
            alone=self._trial(index, partial(_keeping, only)),
            missing=self._trial(index, partial(_keeping, ~only)),
        )

    def _trial(self, index: int, change: Callable[[Tensors], Tensors] | None = None) -> Trial:
        outcomes = self._intact if change is None else Outcomes.of(self._model, self._sample, change)
        name = self._sample.views[index].name
        own = [source.views == (name,) and source.name != JOINT for source in self._model.manifest.sources]
        trusts = outcomes.source_trust[np.outer(self._sample.present[:, index], own)]
        wrong, class_rows = outcomes.answered & ~outcomes.correct, np.bincount(outcomes.truth)
        judged = class_rows >= ROWS_TO_JUDGE_A_CLASS
        return Trial(
            rows=len(outcomes),
            accuracy=metrics.accuracy(outcomes.correct),
            share_answered=float(outcomes.answered.mean()),
            error_among_answered=metrics.error_among_answered(outcomes.correct, outcomes.answered),
            wrong_answers=float(wrong.mean()),
            worst_miss=float(
                (np.bincount(outcomes.truth, wrong)[judged] / class_rows[judged]).max(initial=0)
            ),
            trust=float(trusts.mean()) if trusts.size else None,
        )


def _keeping(views: Flags, batch: Tensors) -> Tensors:
    return batch | {VIEWS_PRESENT: batch[VIEWS_PRESENT] & views}


def _spoiling(view: View, strength: float, random: np.random.Generator, batch: Tensors) -> Tensors:
    return batch | {view.name: view.with_noise(batch[view.name], strength, random)}


def _freezing(view: View, reading: NDArray[Any], batch: Tensors) -> Tensors:
    return batch | {view.name: np.repeat(reading[None], len(batch[view.name]), 0)}
