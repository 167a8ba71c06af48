"""`wrapped`: fitting what Demur adds to a user's model. As in `robust`, cross-fitting sets the limits."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor
from torch.nn.functional import cross_entropy

from demur_model.errors import DataError
from demur_model.nn.encoders import Encoders, TableEncoder
from demur_model.nn.features import Features
from demur_model.nn.wrapped import Recalibration, Wrapped
from demur_model.views import Column, TableView
from demur_training.data.dataset import Dataset
from demur_training.data.splits import folds
from demur_training.fit.devices import CPU, seeded
from demur_training.fit.encoders.features import compute_features
from demur_training.fit.job import Fitted, Fold, Job
from demur_training.fit.pipeline import Trained
from demur_training.fit.recipes.robust.settings import RobustSettings
from demur_training.fit.recipes.robust.smooth import examples_of
from demur_training.fit.settings import parse_settings
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter
from demur_training.wrap.conversion import Converted

NAME = "wrapped"
SETTINGS_USED = {
    "seed",
    "fusion",
    "calibration_share",
    "distance_ridge",
    "rank",
    "folds",
    "gate_quantile",
    "familiarity_quantile",
    "caution",
}

_FEWEST_ROWS, _MOST_ROWS = 20, 20_000
# Gaussian priors: with few rows, the probabilities stay near the model's own.
_SHARPNESS_PENALTY, _BIAS_PENALTY = 0.5, 2.0
_FLOORS = (math.log(1e-7), math.log(0.1))


def settings(seed: int) -> RobustSettings:
    """A healthy row often lies far from its class. So little is fitted that half the rows can certify."""
    values = {"seed": seed, "gate_quantile": 0.99, "familiarity_quantile": 0.99, "calibration_share": 0.5}
    return parse_settings(RobustSettings, values, NAME)


def fit(dataset: Dataset, model: Converted, settings: RobustSettings, reporter: Reporter) -> Trained:
    with seeded(settings.seed), torch_threads(1):
        if len(dataset) > _MOST_ROWS:
            dataset = dataset.take(np.sort(torch.randperm(len(dataset))[:_MOST_ROWS].numpy()))
        dataset = replace(dataset, classes=dataset.classes[: model.classes])
        tables = [view for view in dataset.views if isinstance(view, TableView)]
        encoders = Encoders({view.name: TableEncoder(_without(view, "sentinel")) for view in tables})
        features = compute_features(encoders, dataset, CPU, reporter)
        # The model brought its categories, so that a fold has none to hide from its held-out rows.
        as_numbers = replace(dataset, views=tuple(_without(view, "categories") for view in tables))
        job = Job(as_numbers, encoders.layout, features, torch.tensor(dataset.labels), reporter)
        sentinels = [column.sentinel for view in tables for column in view.columns]
        return Trained(dataset, encoders, job, _cross_fit(job, model, sentinels, settings))


def _without(view: TableView, field: str) -> TableView:
    return TableView(
        name=view.name, columns=tuple(Column(**each.model_dump(exclude={field})) for each in view.columns)
    )


@torch.no_grad()
def _cross_fit(job: Job, model: Converted, sentinels: list[float | None], settings: RobustSettings) -> Fitted:
    def untrained() -> Wrapped:
        return Wrapped(job.layout, model, model.classes, sentinels, settings.rank)

    final = untrained()
    probabilities, label, has_answer = final.ask(job.features)
    usable = (has_answer[:, 0] > 0) & (job.labels < model.classes) & job.features.trust.any(1)
    if job.dataset.picked is not None:
        usable &= ~torch.from_numpy(job.dataset.picked)
    if usable.sum() < _FEWEST_ROWS:
        raise DataError(
            f"Only {int(usable.sum())} rows are left to learn what usual input is like, and it takes "
            f"at least {_FEWEST_ROWS}. Give a few hundred labelled rows or more."
        )
    masked = replace(job, features=final.scaler.masked(job.features))

    def trained(classifier: Wrapped, rows: Tensor) -> Wrapped:
        rows = rows[usable[rows]] if usable[rows].any() else torch.nonzero(usable)[:, 0]
        classifier.gaussians.fit(*examples_of(classifier, masked, rows), settings.distance_ridge)
        _recalibrate(classifier.recalibration, probabilities[rows], job.labels[rows])
        classifier.gate, classifier.familiarity, classifier.caution = (
            final.gate,
            final.familiarity,
            settings.caution,
        )
        return classifier.eval()

    trained(final, torch.arange(len(usable)))
    splits = folds(job.dataset, settings.folds, settings.seed)
    tried = [Fold(trained(untrained(), job.rows(kept)), job.rows(held)) for kept, held in splits]
    readings = [_read(fold, job.features, probabilities, label, usable) for fold in tried]
    strangeness, present, shares = map(torch.cat, zip(*readings, strict=True))
    final.gate.fit(strangeness, present > 0, settings.gate_quantile)
    final.familiarity.fit(
        strangeness, present * final.gate(strangeness), shares, settings.familiarity_quantile
    )
    return Fitted(final, tried, "cross-fit", {})


def _read(
    fold: Fold, features: Features, probabilities: Tensor, label: Tensor, usable: Tensor
) -> tuple[Tensor, ...]:
    classifier, rows = fold.classifier, fold.rows[usable[fold.rows]]
    assert isinstance(classifier, Wrapped)
    scaled = classifier.scaler(features.take(rows))
    return (
        classifier.strangeness(scaled),
        scaled.trust,
        classifier.recalibration(probabilities[rows], label[rows]),
    )


def _recalibrate(recalibration: Recalibration, probabilities: Tensor, labels: Tensor) -> None:
    def assign(numbers: Tensor) -> None:
        recalibration.floor, recalibration.sharpness = numbers[:2].exp().split(1)
        recalibration.bias = numbers[2:]

    @torch.enable_grad()
    def loss_and_gradient(given: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        assign(numbers := torch.tensor(given, requires_grad=True))
        logits = recalibration.logits(probabilities.double())
        # Platt's smoothing: N rows without an error don't show that there will never be one.
        loss = cross_entropy(logits, labels, reduction="sum", label_smoothing=1 / (len(labels) + 2))
        loss = loss + _SHARPNESS_PENALTY * numbers[1] ** 2 + _BIAS_PENALTY * numbers[2:].square().sum()
        return loss.item(), torch.autograd.grad(loss, numbers)[0].numpy()

    classes = probabilities.shape[1]
    start, bounds = [math.log(1e-3), *[0.0] * (1 + classes)], [_FLOORS, (-4, 4), *[(None, None)] * classes]
    assign(torch.tensor(minimize(loss_and_gradient, start, jac=True, bounds=bounds).x).float())
