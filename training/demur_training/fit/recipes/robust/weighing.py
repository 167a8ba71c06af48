"""Fitting how much each source counts, on rows that its network never saw."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from demur_model.nn.robust import Readings, Robust

# Above this, float32's rounding of a trust just under 1 would show in the fused belief.
_MOST_STRENGTH = 300.0
_USUAL_SHARPNESS = 0.7
_TROUBLE_WEIGHT = 0.25
# Gaussian priors on the logarithms: with few rows, the sources stay alike and near the usual values.
_SHARED_PENALTY, _OWN_PENALTY = 0.5, 2.0


def fit_weights(classifier: Robust, clean: Readings, troubled: Readings, labels: Tensor) -> None:
    """`troubled` is the same rows, each with one view missing or wrong."""
    weights, rows = classifier.weights, len(labels)
    shared = torch.zeros(3, device=labels.device, requires_grad=True)
    own = torch.zeros(2, len(classifier.sources), 1, device=labels.device, requires_grad=True)
    optimiser = torch.optim.LBFGS([shared, own], max_iter=30, line_search_fn="strong_wolfe")

    def assign() -> None:
        sharpness, strength = own + shared[:2, None, None]
        weights.sharpness = sharpness.clamp(max=2).exp() * _USUAL_SHARPNESS
        weights.strength = (strength.sigmoid() * math.log(_MOST_STRENGTH)).exp()
        weights.fused_sharpness = shared[2:].clamp(max=2).exp()

    def log_loss(readings: Readings) -> Tensor:
        return _log_loss(weights.logits(classifier.combine(readings).fused), labels)

    def objective() -> Tensor:
        optimiser.zero_grad()
        assign()
        penalty = _SHARED_PENALTY * shared.square().sum() + _OWN_PENALTY * own.square().sum()
        loss = log_loss(clean) + _TROUBLE_WEIGHT * log_loss(troubled) + penalty / rows
        loss.backward()
        return loss

    optimiser.step(objective)
    with torch.no_grad():
        assign()


@torch.no_grad()
def fit_temperature(classifier: Robust, clean: Readings, labels: Tensor) -> None:
    """Calibrate `probability` on usual rows."""
    weights = classifier.weights
    support = weights.logits(classifier.combine(clean).fused) - weights.log_prior
    factors = torch.logspace(-1.5, 1.5, 61, base=2, device=labels.device)
    losses = torch.stack([_log_loss(support * factor + weights.log_prior, labels) for factor in factors])
    weights.fused_sharpness = weights.fused_sharpness * factors[losses.argmin()]


def _log_loss(logits: Tensor, labels: Tensor) -> Tensor:
    # Platt's smoothing: N rows without an error don't show that there will never be one.
    return cross_entropy(logits, labels, label_smoothing=1 / (len(labels) + 2))
