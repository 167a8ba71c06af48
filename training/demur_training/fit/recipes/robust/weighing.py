"""Fitting how much each source counts, on rows that its network never saw."""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from demur_model.nn.features import Features
from demur_model.nn.robust import Readings, Robust
from demur_training.fit.loop import minimise
from demur_training.fit.recipes.robust.held_out import HeldOutReadings

# Above this, float32's rounding of a trust just under 1 would show in the fused belief.
_MOST_STRENGTH = 300.0
_USUAL_SHARPNESS = 0.7
_TROUBLE_WEIGHT = 0.25
# Gaussian priors on the logarithms: with few rows, the sources stay alike and near the usual values.
_SHARED_PENALTY, _OWN_PENALTY = 0.5, 2.0
# All classes' floors together. With more, no row could be sure enough to answer.
_MOST_FLOORS = 0.25


def fit_weights(classifier: Robust, held_out: HeldOutReadings) -> None:
    weights, labels = classifier.weights, held_out.labels
    clean, troubled = held_out.read(), held_out.read(partial(_trouble, classifier.scaler.one_hot.membership))

    def assign(numbers: Tensor) -> Tensor:
        """Returns their penalty."""
        shared, own = numbers[:3], numbers[3:].view(2, -1, 1)
        sharpness, strength = own + shared[:2, None, None]
        weights.sharpness = sharpness.clamp(max=2).exp() * _USUAL_SHARPNESS
        weights.strength = (strength.sigmoid() * math.log(_MOST_STRENGTH)).exp()
        weights.fused_sharpness = shared[2:].clamp(max=2).exp()
        return _SHARED_PENALTY * shared.square().sum() + _OWN_PENALTY * own.square().sum()

    def log_loss(readings: Readings) -> Tensor:
        return _log_loss(classifier.logits(readings), labels)

    def objective(numbers: Tensor) -> Tensor:
        return assign(numbers) / len(labels) + log_loss(clean) + _TROUBLE_WEIGHT * log_loss(troubled)

    assign(minimise(objective, clean.scores.new_zeros(3 + 2 * len(classifier.sources))))


@torch.no_grad()
def fit_temperature(classifier: Robust, clean: Readings, labels: Tensor) -> None:
    """Calibrate `probability` on usual rows."""
    weights = classifier.weights
    support = classifier.logits(clean) - weights.log_prior
    factors = torch.logspace(-1.5, 1.5, 61, base=2, device=labels.device)
    losses = torch.stack([_log_loss(support * factor + weights.log_prior, labels) for factor in factors])
    weights.fused_sharpness = weights.fused_sharpness * factors[losses.argmin()]


@torch.no_grad()
def fit_floor(classifier: Robust, clean: Readings, labels: Tensor) -> None:
    """Calibrate the low end, which one temperature can't, if that passes Schwarz's criterion."""
    weights, rows = classifier.weights, len(labels)
    support = classifier.logits(clean) - weights.log_prior
    classes = support.shape[1]

    def objective(numbers: Tensor) -> Tensor:
        """A factor on the temperature, and each floor in per cent, so that their scales are alike."""
        weights.floor = numbers[1:] / 100
        probability = weights.probability((support * numbers[0] + weights.log_prior).softmax(1))
        return _log_loss(probability.clamp(min=1e-12).log(), labels)

    without = support.new_tensor([1] + [0] * classes)
    best = minimise(objective, without, [(0.5, 3)] + [(0, 100 * _MOST_FLOORS / classes)] * classes)
    if rows * (objective(without) - objective(best)) > classes / 2 * math.log(rows):
        weights.fused_sharpness = weights.fused_sharpness * best[0]
    else:
        weights.floor = None


def _log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    # Platt's smoothing: N rows without an error don't show that there will never be one.
    return cross_entropy(logits, labels, label_smoothing=1 / (len(labels) + 2))


def _trouble(membership: Tensor, features: Features) -> Features:
    """In each row one view goes missing or, where the others could outvote it, comes from another row."""
    (rows, views), device = features.trust.shape, features.trust.device
    chosen = one_hot(torch.randint(views, (rows,), device=device), views).bool() & (views > 1)
    swaps = (torch.rand(rows, 1, device=device) < 0.5) & (views > 2)
    other = features.take(torch.randperm(rows, device=device))
    return Features(
        torch.where(chosen[:, membership.argmax(1)], other.values, features.values),
        torch.where(chosen, other.trust * swaps, features.trust),
    )
