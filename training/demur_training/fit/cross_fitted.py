"""Each fitted row's probabilities, from a model that never saw its label."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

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


def cross_fitted(trained: Trained, recipe: Recipe[Any] | None = None) -> Probabilities:
    """From the fit's own folds. With its `recipe`, further models judge the rows that those leave out."""
    job = trained.job
    found = np.full((len(job.labels), job.classes), np.nan, np.float32)
    for fold in trained.fitted.folds:
        _judge(job, fold, found)
    if recipe is not None and (left := np.isnan(found[:, 0])).any():
        parts = folds(replace(job.dataset, times=None), _EXTRA_FOLDS, recipe.settings.seed)
        for kept, held in job.reporter.progress(parts, "Checking labels"):
            rows, quiet = job.rows(kept), Reporter(quiet=True)
            others = Job(
                job.dataset.take(kept),
                job.layout,
                job.features.take(rows),
                job.labels[rows],
                quiet,
                job.encoders,
            )
            with seeded(recipe.settings.seed, job.device), full_precision(), torch_threads(1):
                _judge(job, Fold(recipe.fit(others).classifier, job.rows(held[left[held]])), found)
    return found


@torch.no_grad()
def _judge(job: Job, fold: Fold, found: Probabilities) -> None:
    for rows in fold.rows.split(CHUNK) if len(fold.rows) else ():
        outputs = decide(fold.classifier, job.features.take(rows))
        found[rows.cpu().numpy()] = outputs["probability"].cpu().numpy()
