"""Training the encoders end to end, through the fusion, starting from heads fitted on frozen features."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot
from torch.nn.modules.batchnorm import _BatchNorm
from torch.optim.lr_scheduler import LambdaLR

from demur_model.errors import SettingsError, TrainingError
from demur_model.nn.encoders import Encoders
from demur_training.data.dataset import Indices
from demur_training.data.splits import hold_out
from demur_training.fit.encoders.features import compute_features, encode_rows
from demur_training.fit.job import Fitted, Job, Recipe
from demur_training.fit.loop import batch_count
from demur_training.fit.recipes import choose_recipe
from demur_training.fit.recipes.validated import ValidatedRecipe

# The share of rows that fit a recipe which can't itself be trained end to end.
_UNSEEN_SHARE = 1 / 3
_WARM_UP_SHARE = 0.1
_LARGEST_GRADIENT = 1.0
_CHOSEN_EPOCH = "chosen_fine_tune_epoch"


def fine_tune(encoders: Encoders, job: Job, recipe: Recipe[Any]) -> tuple[Job, Fitted]:
    """Changes the encoders. Returns the job, with the new features, that `Fitted`'s rows refer to."""
    if not any(weight.requires_grad for weight in encoders.parameters()):
        raise SettingsError("fine_tune is set, but no encoder has a weight that can be trained.")
    if isinstance(recipe, ValidatedRecipe):
        fitted = _tune(encoders, job, recipe, recipe)
        return _with_new_features(encoders, job) if fitted.chosen[_CHOSEN_EPOCH] else job, fitted
    # Such a recipe measures what is usual and how often it is right. On rows that an encoder has learned
    # by heart both would mislead, so the encoders are tuned under other heads, on other rows.
    seen, unseen = hold_out(job.dataset, _UNSEEN_SHARE, recipe.settings.seed)
    labels = job.dataset.labels
    unseen = np.union1d(
        unseen, np.flatnonzero(np.bincount(labels[unseen], minlength=job.classes)[labels] < 2)
    )
    heads = choose_recipe({"recipe": "mp-enn", "fusion": "dempster", "seed": recipe.settings.seed})
    assert isinstance(heads, ValidatedRecipe)
    if epoch := _tune(encoders, _part(job, seen), heads, recipe).chosen[_CHOSEN_EPOCH]:
        job = _with_new_features(encoders, _part(job, unseen))
    fitted = recipe.fit(job)
    return job, fitted._replace(chosen=fitted.chosen | {_CHOSEN_EPOCH: epoch})


def _tune(encoders: Encoders, job: Job, heads: ValidatedRecipe[Any], recipe: Recipe[Any]) -> Fitted:
    """Keep the epoch with the least loss on the heads' validation rows. Epoch 0 has the frozen weights."""
    settings, fitted = recipe.settings, heads.fit(job)
    classifier, held = fitted.folds[0].classifier, fitted.folds[0].rows.cpu().numpy()
    kept = np.setdiff1d(np.arange(len(job.dataset)), held)
    whole = nn.ModuleList([encoders, classifier])
    batches = batch_count(len(kept), settings.fine_tune_batch_size)
    steps = settings.fine_tune_epochs * batches
    optimiser = torch.optim.AdamW(whole.parameters(), settings.fine_tune_learning_rate)
    schedule = LambdaLR(optimiser, lambda step: min((step + 1) / (_WARM_UP_SHARE * steps), 1 - step / steps))

    def losses(rows: Indices) -> Tensor:
        judgement = classifier(encode_rows(encoders, job.dataset, rows, job.device))
        truth = one_hot(job.labels[job.rows(rows)], job.classes)
        return heads.loss(judgement, truth, heads.first_eligible_epoch)

    @torch.no_grad()
    def validation_loss() -> float:
        whole.eval()
        parts = np.array_split(held, batch_count(len(held), settings.fine_tune_batch_size))
        return sum(float(losses(rows).sum()) for rows in parts) / len(held)

    best_loss, best_epoch, best_weights = validation_loss(), 0, copy.deepcopy(whole.state_dict())
    for epoch in range(1, settings.fine_tune_epochs + 1):
        _start_training(whole)
        shuffled = np.array_split(kept[torch.randperm(len(kept)).numpy()], batches)
        for rows in job.reporter.progress(shuffled, f"Fine-tuning, epoch {epoch}"):
            optimiser.zero_grad()
            losses(rows).mean().backward()
            if not nn.utils.clip_grad_norm_(whole.parameters(), _LARGEST_GRADIENT).isfinite():
                raise TrainingError("Fine-tuning diverged. Try a lower fine_tune_learning_rate.")
            optimiser.step()
            schedule.step()
        if (loss := validation_loss()) < best_loss:
            best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(whole.state_dict())
    whole.load_state_dict(best_weights)
    whole.zero_grad()
    if not best_epoch:
        job.reporter.warn(
            f"No epoch of fine-tuning lowered the validation loss of {best_loss:.3g}, so the encoders keep "
            "their frozen weights. Try another fine_tune_learning_rate."
        )
    return fitted._replace(chosen=fitted.chosen | {_CHOSEN_EPOCH: best_epoch})


def _start_training(module: nn.Module) -> None:
    """Batch statistics stay fixed: the heads are scaled to them, and blank rows would skew them."""
    module.train()
    for layer in module.modules():
        if isinstance(layer, _BatchNorm):
            layer.eval()


def _part(job: Job, rows: Indices) -> Job:
    chosen = job.rows(rows)
    return replace(
        job, dataset=job.dataset.take(rows), features=job.features.take(chosen), labels=job.labels[chosen]
    )


def _with_new_features(encoders: Encoders, job: Job) -> Job:
    return replace(job, features=compute_features(encoders, job.dataset, job.device, job.reporter))
