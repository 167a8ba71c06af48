"""Fitting what Demur adds to a user's model: its calibration, and the limits of usual input."""

import math
from collections.abc import Callable, Sequence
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
from demur_model.nn.wrapped import GapCorrection, Recalibration, Wrapped, faded
from demur_model.views import Column, TableView, View
from demur_training.certify.sample import ways_to_count
from demur_training.data.dataset import Dataset
from demur_training.data.splits import folds
from demur_training.fit.devices import CPU, seeded
from demur_training.fit.encoders.features import build_encoders, compute_features
from demur_training.fit.job import Fitted, Fold, Job
from demur_training.fit.pipeline import Trained
from demur_training.fit.recipes.robust.smooth import examples_of
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter
from demur_training.wrap.user_model import Prepared

CAUTION = 1.75

_FITTED_SHARE, _WANTED_ROWS, _FEWEST_ROWS, _MOST_ROWS = 0.15, 30, 20, 20_000
_FOLDS, _RANK, _RIDGE, _ROWS_TO_PLACE_A_CLASS = 4, 64, 0.05, 4
_QUANTILE = 0.99  # a healthy row often lies far from its class
_FLOORS = (math.log(1e-7), math.log(0.1))
_SHARPNESS_PENALTY, _USUAL_BIAS = 0.5, 0.25
_USUAL_GAPS = 0.005
_BLANKED_ROWS, _BLANKED_CELLS = 1000, 20_000_000


def share_to_certify(dataset: Dataset) -> float:
    """So little is fitted that nearly all labels can certify."""
    return 1 - min(0.5, max(_FITTED_SHARE, _WANTED_ROWS / len(ways_to_count(dataset)[0])))


def fit(dataset: Dataset, prepared: Prepared, seed: int, reporter: Reporter) -> Trained:
    with seeded(seed), torch_threads():
        if len(dataset) > _MOST_ROWS:
            dataset = dataset.take(np.sort(torch.randperm(len(dataset))[:_MOST_ROWS].numpy()))
        dataset = replace(dataset, classes=dataset.classes[: prepared.model.classes])
        as_given = replace(dataset, views=tuple(_without(view, "sentinel") for view in dataset.views))
        encoders = build_encoders(as_given, prepared.networks)
        features = compute_features(encoders, dataset, CPU, reporter)
        # The model brought its categories, so that a fold has none to hide from its held-out rows.
        as_numbers = replace(dataset, views=tuple(_without(view, "categories") for view in dataset.views))
        job = Job(as_numbers, encoders.layout, features, torch.tensor(dataset.labels), reporter)
        with torch_threads(1):
            fitted = _cross_fit(job, prepared, _sentinels(dataset.views, encoders), seed)
        return Trained(dataset, encoders, job, fitted)


def _without(view: View, field: str) -> View:
    if not isinstance(view, TableView):
        return view
    columns = tuple(Column(**each.model_dump(exclude={field})) for each in view.columns)
    return TableView(name=view.name, columns=columns)


def _sentinels(views: Sequence[View], encoders: Encoders) -> list[float | None]:
    """For each feature."""
    found: list[float | None] = []
    for view, encoder, width in zip(views, encoders.each, encoders.layout.widths, strict=True):
        if isinstance(view, TableView) and isinstance(encoder, TableEncoder):
            by_name = {column.name: column.sentinel for column in view.columns}
            found += [by_name[column.name] for column in encoder.columns]
        else:
            found += [None] * width
    return found


@torch.no_grad()
def _cross_fit(job: Job, prepared: Prepared, sentinels: list[float | None], seed: int) -> Fitted:
    """As in `robust`, rows that the Gaussians weren't fitted on set the limits."""
    model, views = prepared.model, job.layout.views
    reads = [view not in prepared.unread for view in views]
    watches = [view not in prepared.unwatched for view in views]

    def untrained() -> Wrapped:
        return Wrapped(job.layout, model, model.classes, sentinels, _RANK, reads=reads, watches=watches)

    final = untrained()
    answer = final.ask(job.features)
    usable = (answer.is_given[:, 0] > 0) & (job.labels < model.classes) & job.features.trust.any(1)
    if job.dataset.outside_sample is not None:
        usable &= ~torch.from_numpy(job.dataset.outside_sample)
    if usable.sum() < _FEWEST_ROWS:
        raise DataError(
            f"Only {int(usable.sum())} rows are left to learn what usual input is like, and it takes "
            f"at least {_FEWEST_ROWS}. Give a few hundred labelled rows or more."
        )
    every = torch.nonzero(usable)[:, 0]
    model.temper(job.features.values[every])
    answer = final.ask(job.features)
    masked = replace(job, features=final.scaler.masked(job.features))

    def trained(classifier: Wrapped, rows: Tensor) -> Wrapped:
        rows = rows[usable[rows]] if usable[rows].any() else every
        classifier.gaussians.fit(*examples_of(classifier, masked, rows), _RIDGE)
        classifier.is_rare.copy_(job.labels[rows].bincount(minlength=model.classes) < _ROWS_TO_PLACE_A_CLASS)
        _recalibrate(classifier.recalibration, answer.probabilities[rows], job.labels[rows])
        classifier.gate, classifier.familiarity = final.gate, final.familiarity
        classifier.gap_correction, classifier.caution = final.gap_correction, CAUTION
        return classifier.eval()

    trained(final, every)
    final.gap_correction = _correct_gaps(final, job.features.take(every[:_BLANKED_ROWS]))
    splits = folds(job.dataset, _FOLDS, seed)
    tried = [Fold(trained(untrained(), job.rows(kept)), job.rows(held)) for kept, held in splits]
    if any(watches):
        readings = [_read(fold.classifier, job.features.take(fold.rows[usable[fold.rows]])) for fold in tried]
        _set_limits(final, *map(torch.cat, zip(*readings, strict=True)))
    return Fitted(final, tried, "cross-fit", {})


def _read(classifier: Any, features: Features) -> tuple[Tensor, Tensor, Tensor]:
    scaled = classifier.scaler(features)
    shares = classifier.shares(classifier.ask(features), features)
    return classifier.strangeness(scaled), scaled.trust * classifier.is_watched, shares


def _set_limits(classifier: Wrapped, strangeness: Tensor, present: Tensor, shares: Tensor) -> None:
    gate, familiarity = classifier.gate, classifier.familiarity
    gate.fit(strangeness, present > 0, _QUANTILE)
    familiarity.fit(strangeness, present * gate(strangeness), shares, _QUANTILE)


def _recalibrate(recalibration: Recalibration, probabilities: Tensor, labels: Tensor) -> None:
    def loss(numbers: Tensor) -> Tensor:
        recalibration.floor, recalibration.sharpness = numbers[:2].exp().split(1)
        recalibration.bias = numbers[2:]
        logits = recalibration(probabilities)
        # Platt's smoothing: N rows without an error don't show that there will never be one.
        misfit = cross_entropy(logits, labels, reduction="sum", label_smoothing=1 / (len(labels) + 2))
        # A Cauchy prior: few rows leave a sound model alone, and still undo the large bias of class weights.
        bias = (numbers[2:] / _USUAL_BIAS).square().log1p().sum()
        return misfit + _SHARPNESS_PENALTY * numbers[1] ** 2 + bias

    classes = probabilities.shape[1]
    start, bounds = [math.log(1e-3), *[0.0] * (1 + classes)], [_FLOORS, (-4, 4), *[(None, None)] * classes]
    loss(_minimised(loss, start, bounds))


def _correct_gaps(classifier: Wrapped, features: Features) -> GapCorrection | None:
    """Blank each column and each view in turn, and bring the answers in line with those to the whole rows.

    A gap that is usual is left alone: the model has met it, and it may mean something.
    """
    view_of, views = classifier.view_of, features.trust.shape[1]
    is_table = ~torch.tensor(classifier.layout.embeddings)
    can_lack = torch.cat([(is_table & classifier.is_read)[view_of], classifier.is_read & (views > 1)])
    places = torch.nonzero(can_lack & (classifier.gaps(features).mean(0) < _USUAL_GAPS))[:, 0]
    if not len(places):
        return None
    count = max(_WANTED_ROWS, _BLANKED_CELLS // (len(places) * len(view_of)))
    features = features.take(torch.randperm(len(features.values))[:count])
    whole = classifier.shares(classifier.ask(features), features).double()
    answers = []
    for place in places:
        is_blank, is_missing = (torch.arange(len(can_lack)) == place).split([len(view_of), views])
        values = features.values.masked_fill(is_blank, torch.nan)
        answers.append(classifier.ask(Features(values, features.trust * ~is_missing)))
    probabilities, _, is_given = map(torch.stack, zip(*answers, strict=True))  # [G, N, ·]
    if not is_given.any():
        return None
    logits, log_prior = classifier.recalibration(probabilities), whole.mean(0).clamp(min=1e-9).log()

    def loss(numbers: Tensor) -> Tensor:
        each = numbers.view(len(places), 1, -1)
        corrected = faded(logits, log_prior, each[..., :1], each[..., 1:]).log_softmax(2)
        return -(corrected * whole * is_given).sum() + 0.01 * numbers.square().sum()

    bounds = [(-6.0, 0.0), *[(None, None)] * len(log_prior)] * len(places)
    found = torch.zeros(len(can_lack), 1 + len(log_prior))
    found[places] = _minimised(loss, [0.0] * len(bounds), bounds).view(len(places), -1)
    return GapCorrection(log_prior.float(), found[:, :1].clone(), found[:, 1:].clone())


def _minimised(loss: Callable[[Tensor], Tensor], start: list[float], bounds: Sequence[Any]) -> Tensor:
    @torch.enable_grad()
    def with_gradient(given: NDArray[Any]) -> tuple[float, NDArray[Any]]:
        value = loss(numbers := torch.tensor(given, requires_grad=True))
        return value.item(), torch.autograd.grad(value, numbers)[0].numpy()

    return torch.tensor(
        minimize(with_gradient, start, jac=True, bounds=bounds, options={"maxiter": 200}).x
    ).float()
