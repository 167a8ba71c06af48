"""How the papers' recipes are trained: Adam, with the epoch chosen on validation rows."""

import copy
from abc import abstractmethod
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from demur_model.nn.classifier import EvidentialClassifier, Judgement
from demur_training.data.splits import hold_out
from demur_training.fit.job import Fitted, Fold, Job, Recipe
from demur_training.fit.loop import CHUNK, run_epoch
from demur_training.fit.settings import Count, RecipeSettings, Share


class ValidatedSettings(RecipeSettings):
    validation_share: Share = 0.1
    patience: Count = 50


Validated = TypeVar("Validated", bound=ValidatedSettings)


class ValidatedRecipe(Recipe[Validated]):
    @abstractmethod
    def build(self, job: Job) -> EvidentialClassifier:
        """An untrained classifier."""

    @abstractmethod
    def loss(self, judgement: Judgement, truth: Tensor, epoch: int) -> Tensor:
        """Each row's loss in this epoch, counted from 1, for one-hot `truth`."""

    @property
    def first_eligible_epoch(self) -> int:
        return 1

    def fit(self, job: Job) -> Fitted:
        settings = self.settings
        kept, held = map(job.rows, hold_out(job.dataset, settings.validation_share, settings.seed))
        classifier = self.build(job).to(job.device)
        classifier.scaler.fit(job.features.take(kept), by="range")
        optimiser = torch.optim.Adam(
            classifier.parameters(), settings.learning_rate, weight_decay=settings.weight_decay, fused=True
        )
        best_loss, best_epoch, best_weights = torch.inf, 0, classifier.state_dict()
        for epoch in job.reporter.progress(range(1, settings.epochs + 1), "Training"):
            mean_loss = partial(self._mean_loss, job, classifier, epoch)
            run_epoch(classifier, kept, settings.batch_size, mean_loss, optimiser)
            if epoch < self.first_eligible_epoch:
                continue
            with torch.no_grad():
                loss = sum(float(mean_loss(rows)) * len(rows) for rows in held.split(CHUNK))
            if loss < best_loss:
                best_loss, best_epoch, best_weights = loss, epoch, copy.deepcopy(classifier.state_dict())
            elif epoch - best_epoch >= settings.patience:
                break
        classifier.load_state_dict(best_weights)
        return Fitted(classifier, [Fold(classifier, held)], "validation", {"chosen_epoch": best_epoch})

    def _mean_loss(self, job: Job, classifier: EvidentialClassifier, epoch: int, rows: Tensor) -> Tensor:
        truth = one_hot(job.labels[rows], job.classes)
        return self.loss(classifier(job.features.take(rows)), truth, epoch).mean()
