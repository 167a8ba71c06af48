"""Fitting `robust` to one text alone. With many classes and few rows of each, a kernel beats a network."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from demur_model.nn.text_kernel import Space, TextKernel, VoteCalibration, curvature, linear_features, unit
from demur_model.views import TextView
from demur_training.fit.encoders.features import encode_texts
from demur_training.fit.job import Fitted, Fold, Job
from demur_training.fit.loop import CHUNK, minimise
from demur_training.fit.recipes.robust.settings import RobustSettings

# Tried in turn while held-out rows gain. Intents want the first, and noisy labels a later one.
_RIDGES = (0.2, 1.0, 5.0, 25.0)
# In mean variances within a class. Only the few largest directions are damped.
_WHITENING_RIDGE = 8.0
_LEAST_VARIANCE = 1e-5
_JITTER = 0.01
# A text could be recovered from its embedding, so the file holds only means of this many.
_POOLED_ROWS = 2
# A class of n rows has its votes raised by this over n, or its neighbours would take its texts.
_SMALL_CLASS_BOOST = 2.0
# Texts are familiar if they are as near a training text as all but this share of held-out ones, or this near.
_UNFAMILIAR_SHARE, _ALWAYS_FAMILIAR, _NEVER_FAMILIAR = 0.03, 0.6, 0.05
# Power, log floor, slope and prior weight: where few rows leave them, and their ranges.
_USUAL_LINK, _LINK_BOUNDS = (1.5, -3.5, 1.0, 0.0), [(0, 8), (-4.5, 0), (0.1, 30), (-1, 1)]
_LINK_PENALTY = 0.3

_COURTEOUS_ROWS, _COURTESY_WEIGHT = 256, 5.0
_GREETINGS = "|Hi!|Hello there.|Good afternoon.|Dear Sir or Madam,|Hey,|Hi team,|Dear customer service,"
_CLOSINGS = (
    "|Thanks.|Many thanks,|Regards,|Sincerely,|Best wishes,|Thanks in advance,|Thank you for your help."
)
_NAMES = "|Anna|David Miller|Wei Chen|Fatima|Carlos|Mrs Okafor|Emily R.|Raj Patel|John"


def is_one_text(job: Job) -> bool:
    [view, *others] = job.dataset.views
    return (
        isinstance(view, TextView)
        and len(view.columns) == 1
        and not others
        and bool(job.features.trust.any())
    )


def fit_text_kernel(job: Job, splits: list[tuple[Tensor, Tensor]], settings: RobustSettings) -> Fitted:
    prior = (job.labels.bincount(minlength=job.classes) + 1) / (len(job.labels) + job.classes)
    fitter = _Fitter(
        job, *_class_names(job), _courtesy_covariance(job), VoteCalibration(prior.log()), settings
    )
    (kept, held), *others = splits
    ridge, best, least_loss = _RIDGES[0], None, math.inf
    for tried, classifier in zip(_RIDGES, fitter.classifiers(kept, _RIDGES), strict=True):
        if (loss := _calibrate(job, [Fold(classifier, held)])) >= least_loss:
            break
        ridge, best, least_loss = tried, classifier, loss
    assert best is not None
    folds = [
        Fold(best, held),
        *(Fold(next(fitter.classifiers(kept, [ridge])), held) for kept, held in others),
    ]
    _calibrate(job, folds)
    final = next(fitter.classifiers(torch.arange(len(job.labels), device=job.device), [ridge]))
    return Fitted(final, folds, "cross-fit", {"chosen_kernel_ridge": ridge})


@dataclass(frozen=True)
class _Fitter:
    job: Job
    names: Tensor
    name_labels: Tensor
    courtesy: Tensor
    calibration: VoteCalibration
    settings: RobustSettings

    def classifiers(self, rows: Tensor, ridges: Sequence[float]) -> Iterator[TextKernel]:
        """One for each ridge, fitted only when it is asked for."""
        job, rows = self.job, rows[self.job.features.trust[rows, 0] > 0]
        embeddings = torch.cat([job.features.values[rows], self.names])
        truth = one_hot(torch.cat([job.labels[rows], self.name_labels]), job.classes).float()
        space = _space(unit(embeddings), truth, self.courtesy)
        points = space(embeddings)
        pooled = _pooled(points[: len(rows)], truth[: len(rows)], self.settings.text_centres)
        centres = torch.cat([pooled, points[len(rows) :]])
        if not len(centres):  # too few rows for any: such a model declines everything
            centres = points.new_zeros(1, points.shape[1])
        targets = truth * (1 + _SMALL_CLASS_BOOST / truth.sum(0).clamp(min=1))
        for coefficients in _regress(points, targets, centres, ridges):
            parts = space, centres.T.contiguous(), coefficients, self.calibration
            yield TextKernel(job.layout, *parts, self.settings.caution).to(job.device).eval()


def _space(embeddings: Tensor, truth: Tensor, courtesy: Tensor) -> Space:
    residuals = embeddings - truth @ (truth.T @ embeddings / truth.sum(0).clamp(min=1)[:, None])
    within = residuals.T @ residuals / max(1, len(residuals))
    ridge = _WHITENING_RIDGE * within.diagonal().mean().clamp(min=_LEAST_VARIANCE)
    variances, axes = torch.linalg.eigh((within + _COURTESY_WEIGHT * courtesy).double())
    return Space(embeddings.mean(0).nan_to_num(), (axes * (variances + ridge).rsqrt()).float())


def _pooled(points: Tensor, truth: Tensor, most: int) -> Tensor:
    """Means of neighbours within a class. No point is in two of them, so none can be worked out again.

    Small classes go first, and points near another class, where the detail is needed.
    """
    different = np.unique(points.cpu().numpy().round(3), axis=0, return_index=True)[1].tolist()
    points, truth = points[different], truth[different]
    likeness = points @ unit(truth.T @ points).T  # [N, K]
    margin = (likeness * truth).sum(1) - (likeness - 2 * truth).amax(1)
    rank = margin.argsort().argsort() / len(points) + torch.rand_like(margin)
    members = [column.nonzero()[:, 0] for column in truth.T]
    of_class, labels = [points[rows] for rows in members], truth.argmax(1).tolist()
    free, means = torch.ones_like(margin, dtype=torch.bool), [points[:0]]
    for row in (rank * (truth @ truth.sum(0)).sqrt()).argsort().tolist():
        own = members[labels[row]]
        if len(means) <= most and free[row] and free[own].sum() >= _POOLED_ROWS:
            nearest = own[
                torch.where(free[own], of_class[labels[row]] @ points[row], -2).topk(_POOLED_ROWS)[1]
            ]
            free[nearest] = False
            means.append(points[nearest].mean(0, keepdim=True))
    return unit(torch.cat(means))


def _regress(points: Tensor, targets: Tensor, centres: Tensor, ridges: Sequence[float]) -> Iterator[Tensor]:
    """Kernel ridge regression in time linear in the points, by Nyström's method for the curvature.

    The linear part is exact, since the few centres of a small file span only a part of the space.
    """
    among = curvature(centres @ centres.T)
    among.diagonal().add_(_JITTER)
    basis, width = torch.linalg.cholesky(among), sum(centres.shape) + 1
    gram, moments = points.new_zeros(width, width), points.new_zeros(width, targets.shape[1])
    for part, wanted in zip(points.split(CHUNK), targets.split(CHUNK), strict=True):
        curved = torch.linalg.solve_triangular(basis, curvature(centres @ part.T), upper=False)
        features = torch.cat([curved, linear_features(part).T])
        gram.addmm_(features, features.T)
        moments.addmm_(features, wanted)
    identity = torch.eye(width, device=points.device)
    for ridge in ridges:
        weights = torch.cholesky_solve(moments, torch.linalg.cholesky(gram + ridge * identity))
        weights[: len(basis)] = torch.linalg.solve_triangular(basis.T, weights[: len(basis)], upper=True)
        yield weights


def _calibrate(job: Job, folds: list[Fold]) -> float:
    """Sets the calibration that the folds share. Returns their loss under it."""
    readings, answers = [], []
    for classifier, held in folds:
        assert isinstance(classifier, TextKernel)
        rows, calibration = held[job.features.trust[held, 0] > 0], classifier.calibration
        readings += [classifier.read(job.features.values[part]) for part in rows.split(CHUNK)]
        answers.append(job.labels[rows])
    (votes, likeness), labels = map(torch.cat, zip(*readings, strict=True)), torch.cat(answers)
    usual = votes.new_tensor(_USUAL_LINK)

    def loss(numbers: Tensor) -> Tensor:
        calibration.power, log_floor, calibration.slope, calibration.prior_weight = numbers.split(1)
        calibration.floor = log_floor.exp()
        # Platt's smoothing: N rows without an error don't show that there will never be one.
        smoothing = 1 / (len(labels) + 2)
        total = cross_entropy(calibration.logits(votes), labels, reduction="sum", label_smoothing=smoothing)
        return (total + _LINK_PENALTY * (numbers - usual).square().sum()) / max(1, len(labels))

    least = likeness.quantile(_UNFAMILIAR_SHARE) if len(labels) else usual.new_ones(())
    calibration.least_likeness = least.clamp(_NEVER_FAMILIAR, _ALWAYS_FAMILIAR)[None]
    return float(loss(minimise(loss, usual, _LINK_BOUNDS)))


def _class_names(job: Job) -> tuple[Tensor, Tensor]:
    """A name such as `card_arrival` is one more text of its class. Returns their embeddings and labels."""
    spaced = (re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name) for name in job.dataset.classes)
    named = {label: name for label, name in enumerate(spaced) if re.search(r"[^\W\d]{3}", name)}
    embeddings, trust = encode_texts(job, list(named.values()))
    known = trust[:, 0] > 0
    return embeddings[known], job.labels.new_tensor(list(named))[known]


def _courtesy_covariance(job: Job) -> Tensor:
    """How a greeting and a signature move an embedding. Real messages have them, and examples seldom do."""
    [view], random = job.dataset.views, Random(0)
    rows = job.features.trust[:, 0].nonzero()[:, 0]
    rows = rows[torch.randperm(len(rows))[: min(_COURTEOUS_ROWS, len(rows) // 4 + 1)]]
    courteous = []
    for text in map(view.from_row, job.dataset.inputs[view.name][rows.cpu().numpy()]):
        greeting, closing, name = (random.choice(each.split("|")) for each in (_GREETINGS, _CLOSINGS, _NAMES))
        courteous.append(f"{greeting} {text} {closing} {name}")
    plain = unit(job.features.values[rows])
    moves = unit(encode_texts(job, courteous).values) - plain
    # They also thin out the text's own meaning, which must not be damped.
    meaning = unit(plain - plain.mean(0))
    moves -= (moves * meaning).sum(1, keepdim=True) * meaning
    return moves.T @ moves / len(moves)
