"""The model run again with one view alone, missing, noisy, broken or frozen."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.names import JOINT, VIEWS_PRESENT
from demur_model.runtime import Model
from demur_model.views import View
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.certify.sample import Sample
from demur_training.data.dataset import Dataset
from demur_training.data.digest import Fingerprint
from demur_training.evaluate import metrics
from demur_training.evaluate.guarantee_checks import Promised
from demur_training.reporter import Reporter

MILD, BROKEN = 1.0, 10.0
"""Strengths of noise."""
MOST_ROWS, FEWEST_ROWS = 2000, 200
# Each view takes several runs of the whole model, so many views share this many rows between them.
ROWS_FOR_ALL_VIEWS = 16_000
FROZEN_READINGS = 5
ROWS_TO_JUDGE_A_CLASS = 20
# Of the share that each class would have if all were equally common.
RARE = 0.4
MOST_WATCHED = 3


@dataclass(frozen=True)
class Strain(Promised):
    """How one of the model's bounds fares in a trial, over all values of its `within` column."""

    rows: int
    failed: int

    @property
    def rate(self) -> float:
        return self.failed / max(self.rows, 1)

    @property
    def is_over(self) -> bool:
        return self.rate > self.promise.failure_rate


@dataclass(frozen=True)
class ClassTrial:
    name: str
    rows: int
    caught: float
    missed: float
    missed_intact: float
    """With every view as it was."""
    auc: float | None = None
    """Of its probability, against all other classes."""


@dataclass(frozen=True)
class Trial:
    rows: int
    accuracy: float
    share_answered: float
    error_among_answered: float | None
    wrong_answers: float
    """As a share of all rows."""
    trust: float | None
    """The view's mean trust on the rows that have it, if it has a source of its own."""
    guarantees: tuple[Strain, ...]
    most_harmed: ClassTrial | None
    """The class whose misses rose most, of those with enough rows."""
    watched: tuple[ClassTrial, ...]
    """The classes that a bound names, or else the rarest, if it is rare."""

    @property
    def harm(self) -> tuple[float, float]:
        """A bound that is passed counts before anything else."""
        over = [each.rate / each.promise.failure_rate for each in self.guarantees if each.is_over]
        rise = self.most_harmed.missed - self.most_harmed.missed_intact if self.most_harmed else 0
        return max(over, default=0), self.wrong_answers + rise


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
    """Trials on a sample of the rows, which their content chooses, and never their order.

    A watched class brings more of its rows, which count only in the figures of that class.
    """

    def __init__(self, model: Model, dataset: Dataset) -> None:
        self._model, self._random, manifest = model, np.random.default_rng(0), model.manifest
        self._is_costly = any(view.costly for view in dataset.views)
        affordable = 0 if self._is_costly else ROWS_FOR_ALL_VIEWS // len(dataset.views)
        size = min(max(affordable, FEWEST_ROWS), MOST_ROWS)
        bounds = (each.promise for each in manifest.guarantees if each.promise.is_bound)
        self._bounds = list(dict.fromkeys(replace(promise, within=None) for promise in bounds))
        counts = np.bincount(dataset.labels, minlength=len(classes := manifest.classes))[: len(classes)]
        named = np.flatnonzero([any(each.class_name == name for each in self._bounds) for name in classes])
        rare = [int(i) for i in counts.argsort(kind="stable") if 0 < counts[i] < RARE * counts.mean()]
        self._watched = named[counts[named] > 0][:MOST_WATCHED].tolist() or rare[:1]

        ordered = np.argsort(Fingerprint.of(dataset).row_hashes, kind="stable")
        fair, rest = np.split(ordered[self._random.permutation(len(dataset))], [size])
        more = [rest[dataset.labels[rest] == index][: size // 4] for index in self._watched]
        self._sample, self._fair = dataset.take(np.concatenate([fair, *more])), np.arange(len(fair))
        self._intact = Outcomes.of(model, self._sample, classes=self._watched)

    def faults(self, reporter: Reporter) -> tuple[ViewFaults, ...]:
        views = range(len(self._sample.views))
        return tuple(map(self._faults, reporter.progress(views, "Trying a fault in each view")))

    def worth(self, reporter: Reporter) -> tuple[ViewWorth, ...]:
        views = range(len(self._sample.views))
        return tuple(map(self._worth, reporter.progress(views, "Trying each view alone")))

    def _faults(self, index: int) -> ViewFaults:
        view, intact = self._sample.views[index], self._trial(index)
        rows = np.flatnonzero(self._sample.present[:, index])
        readings = self._sample.inputs[view.name][rows[: 1 if self._is_costly else FROZEN_READINGS]]
        frozen = [self._trial(index, partial(_freezing, view, reading)) for reading in readings]
        return ViewFaults(
            name=view.name,
            intact=intact,
            noisy=self._trial(index, partial(_spoiling, view, MILD, self._random)),
            broken=self._trial(index, partial(_spoiling, view, BROKEN, self._random)),
            frozen=max(frozen, key=lambda trial: trial.harm, default=intact),
        )

    def _worth(self, index: int) -> ViewWorth:
        only = np.arange(len(self._sample.views)) == index
        return ViewWorth(
            name=self._sample.views[index].name,
            share_present=float(self._sample.present[self._fair, index].mean()),
            intact=self._trial(index),
            alone=self._trial(index, partial(_keeping, only)),
            missing=self._trial(index, partial(_keeping, ~only)),
        )

    def _trial(self, index: int, change: Callable[[Tensors], Tensors] | None = None) -> Trial:
        every = self._intact
        if change is not None:
            every = Outcomes.of(self._model, self._sample, change, classes=self._watched)
        fair, name = every.take(self._fair), self._sample.views[index].name
        own = [source.views == (name,) and source.name != JOINT for source in self._model.manifest.sources]
        trusts = fair.source_trust[np.outer(self._sample.present[self._fair, index], own)]
        judged = np.flatnonzero(np.bincount(every.truth) >= ROWS_TO_JUDGE_A_CLASS).tolist()
        classes = [self._class_trial(every, each) for each in judged]
        return Trial(
            rows=len(fair),
            accuracy=float(fair.correct.mean()),
            share_answered=float(fair.answered.mean()),
            error_among_answered=metrics.error_among_answered(fair.correct, fair.answered),
            wrong_answers=float((fair.answered & ~fair.correct).mean()),
            trust=float(trusts.mean()) if trusts.size else None,
            guarantees=tuple(self._strains(fair, every)),
            most_harmed=max(classes, key=lambda each: each.missed - each.missed_intact, default=None),
            watched=tuple(self._class_trial(every, each) for each in self._watched),
        )

    def _strains(self, fair: Outcomes, every: Outcomes) -> list[Strain]:
        found = []
        for promise in self._bounds:
            sample = Sample.of(every if promise.lever == "miss" else fair, self._sample.classes)
            passed, failed = (int(flags.sum()) for flags in sample.trials(promise))
            found.append(Strain(kind=promise.kind, **vars(promise), rows=passed + failed, failed=failed))
        return found

    def _class_trial(self, outcomes: Outcomes, index: int) -> ClassTrial:
        is_own, auc = outcomes.truth == index, None
        if index in self._watched and not is_own.all():
            auc = metrics.auroc(*(outcomes.probability_of(index)[rows] for rows in (is_own, ~is_own)))
        missed, before = ((each.answered & ~each.correct)[is_own].mean() for each in (outcomes, self._intact))
        caught = (outcomes.answered & outcomes.correct)[is_own].mean()
        shares = float(caught), float(missed), float(before)
        return ClassTrial(self._sample.classes[index], int(is_own.sum()), *shares, auc)


def _keeping(views: Flags, batch: Tensors) -> Tensors:
    return batch | {VIEWS_PRESENT: batch[VIEWS_PRESENT] & views}


def _spoiling(view: View, strength: float, random: np.random.Generator, batch: Tensors) -> Tensors:
    return batch | {view.name: view.with_noise(batch[view.name], strength, random)}


def _freezing(view: View, reading: NDArray[Any], batch: Tensors) -> Tensors:
    return batch | {view.name: np.repeat(reading[None], len(batch[view.name]), 0)}
