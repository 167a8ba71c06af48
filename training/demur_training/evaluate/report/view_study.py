"""What each view adds: the model run again with that view alone, missing, noisy and broken."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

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
MOST_ROWS = 2000
MOST_ROWS_WITH_ENCODERS = 300


@dataclass(frozen=True)
class Trial:
    accuracy: float
    share_answered: float
    error_among_answered: float | None
    wrong_answers: float
    """As a share of all rows."""
    trust: float | None
    """The view's mean trust on the rows that have it, if it has a source of its own."""


@dataclass(frozen=True)
class ViewFindings:
    name: str
    share_present: float
    intact: Trial
    alone: Trial
    missing: Trial
    noisy: Trial
    broken: Trial

    @property
    def adds(self) -> float:
        """The accuracy that is lost without it."""
        return self.intact.accuracy - self.missing.accuracy


@dataclass(frozen=True)
class ViewStudy:
    rows: int
    views: tuple[ViewFindings, ...]


def study(model: Model, dataset: Dataset, outcomes: Outcomes, reporter: Reporter) -> ViewStudy:
    rng = np.random.default_rng(0)
    most = MOST_ROWS_WITH_ENCODERS if any(view.costly for view in dataset.views) else MOST_ROWS
    rows = np.sort(rng.permutation(len(dataset))[:most])
    sample, intact = dataset.take(rows), outcomes.take(rows)

    def run(change: Callable[[Tensors], Tensors]) -> Outcomes:
        return Outcomes.of(model, sample, change)

    findings = []
    for index in reporter.progress(range(len(sample.views)), "Trying each view"):
        view, only = sample.views[index], np.arange(len(sample.views)) == index
        own = [s.views == (view.name,) and s.name != JOINT for s in model.manifest.sources]
        trial = partial(_trial, cells=np.outer(sample.present[:, index], own))
        findings.append(
            ViewFindings(
                name=view.name,
                share_present=float(sample.present[:, index].mean()),
                intact=trial(intact),
                alone=trial(run(partial(_keeping, only))),
                missing=trial(run(partial(_keeping, ~only))),
                noisy=trial(run(partial(_spoiling, view, MILD, rng))),
                broken=trial(run(partial(_spoiling, view, BROKEN, rng))),
            )
        )
    return ViewStudy(len(sample), tuple(findings))


def _keeping(views: Flags, batch: Tensors) -> Tensors:
    return batch | {VIEWS_PRESENT: batch[VIEWS_PRESENT] & views}


def _spoiling(view: View, strength: float, rng: np.random.Generator, batch: Tensors) -> Tensors:
    return batch | {view.name: view.with_noise(batch[view.name], strength, rng)}


def _trial(outcomes: Outcomes, cells: Flags) -> Trial:
    """`cells` picks the view's trusts out of [N, S]."""
    return Trial(
        accuracy=metrics.accuracy(outcomes.correct),
        share_answered=float(outcomes.answered.mean()),
        error_among_answered=metrics.error_among_answered(outcomes.correct, outcomes.answered),
        wrong_answers=float((outcomes.answered & ~outcomes.correct).mean()),
        trust=float(outcomes.source_trust[cells].mean()) if cells.any() else None,
    )
