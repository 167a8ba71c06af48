"""Each fitted row's probabilities, from a model that never saw its label."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.nn.decision import decide
from demur_training.data.splits import folds
from demur_training.fit.devices import full_precision, seeded
from demur_training.fit.job import Fold, Job, Recipe
from demur_training.fit.loop import CHUNK
from demur_training.fit.pipeline import Trained
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter

Probabilities = NDArray[np.float32]
"""[N, K], with NaN for a row that no model has judged."""

_EXTRA_FOLDS = 3
# A label this much less probable than is usual in its class would only mislead the further models.
_DOUBTFUL = 0.3


def cross_fitted(trained: Trained, recipe: Recipe[Any] | None = None) -> Probabilities:
    """From the fit's own folds. With its `recipe`, further models judge every row too."""
    job = trained.job
    found, again = (np.full((len(job.labels), job.classes), np.nan, np.float32) for _ in range(2))
    for fold in trained.fitted.folds:
        _judge(job, fold, found)
    if recipe is None:
        return found
    labels, is_doubtful = job.dataset.labels, np.zeros(len(found), np.bool_)
    own = found[np.arange(len(found)), labels]
    for label in np.unique(labels[judged := ~np.isnan(own)]):
        is_doubtful |= (labels == label) & (own < _DOUBTFUL * np.median(own[judged & (labels == label)]))
    parts = folds(replace(job.dataset, times=None), _EXTRA_FOLDS, recipe.settings.seed)
    for kept, held in job.reporter.progress(parts, "Checking labels"):
        rows = job.rows(kept := kept[~is_doubtful[kept]])
        others = replace(
            job,
            dataset=job.dataset.take(kept),
            features=job.features.take(rows),
            labels=job.labels[rows],
            reporter=Reporter(quiet=True),
        )
        # A very few rows can't be split again.
        with (
            suppress(DataError),
            seeded(recipe.settings.seed, job.device),
            full_precision(),
            torch_threads(1),
        ):
            _judge(job, Fold(recipe.fit(others).classifier, job.rows(held)), again)
    return np.asarray((np.fmin(found, again) + np.fmax(found, again)) / 2, np.float32)


@torch.no_grad()
def _judge(job: Job, fold: Fold, found: Probabilities) -> None:
    for rows in fold.rows.split(CHUNK) if len(fold.rows) else ():
        outputs = decide(fold.classifier, job.features.take(rows))
        found[rows.cpu().numpy()] = outputs["probability"].cpu().numpy()
