"""Training one small network for each view, and one for all views together."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.lr_scheduler import OneCycleLR

from demur_model.nn.features import FeatureLayout
from demur_model.nn.gaussians import Covariance, class_means
from demur_model.nn.heads import network
from demur_training.fit.loop import batch_count, run_epoch
from demur_training.fit.recipes.robust.settings import RobustSettings

# The settings are for data of this size. Fewer rows, and wider views, need more restraint.
_USUAL_WIDTH, _USUAL_ROWS = 64, 1500
_LARGEST_GAIN = 10.0


class Examples(NamedTuple):
    values: Tensor  # [N, D], scaled and softened
    present: Tensor  # [N, V], bool
    labels: Tensor  # [N]


class Whitening:
    """Evens out a view's variance within classes, so that a network learns from its faint directions too."""

    def __init__(self, values: Tensor, labels: Tensor, classes: int, settings: RobustSettings) -> None:
        self.ridge, self.gain = settings.whitening_ridge, 1.0
        self.covariance = Covariance.of(values - class_means(values, labels, classes)[labels], settings.rank)
        self.gain = 1 / max(float(self(values).square().mean().sqrt()), 1 / _LARGEST_GAIN)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.gain * self.covariance.power(rows, -0.5, self.ridge)


def build_networks(layout: FeatureLayout, classes: int, settings: RobustSettings) -> nn.ModuleList:
    shapes = [(width, settings.hidden) for width in layout.widths]
    if settings.joint_hidden:
        joint = (sum(layout.widths), settings.joint_hidden)
        shapes = [*shapes, joint] if len(shapes) > 1 else [joint]
    return nn.ModuleList(network(width, hidden, classes, settings.dropout) for width, hidden in shapes)


def train_networks(
    heads: nn.ModuleList,
    layout: FeatureLayout,
    examples: Examples,
    log_prior: Tensor,
    settings: RobustSettings,
) -> None:
    """Overwrites the examples' values."""
    values, present, labels = examples
    views, membership = len(layout.widths), layout.membership().T.to(values.device)
    whitenings = {}
    for view, part in enumerate(values.split(layout.widths, 1)):
        if (rows := present[:, view]).any():
            whitenings[view] = Whitening(part[rows], labels[rows], len(log_prior), settings)
            part.copy_(whitenings[view](part))

    restraint = (membership.sum(1) @ membership / _USUAL_WIDTH) ** 0.25 * (_USUAL_ROWS / len(labels)) ** 0.2
    noise_range = settings.noise * 12**0.5 * restraint.clamp(max=2)  # [D]

    def loss_of(rows: Tensor) -> Tensor:
        noisy, there = values[rows], present[rows].float()
        noisy += (torch.rand_like(noisy) - 0.5) * noise_range
        inputs = list(noisy.split(layout.widths, 1))
        if len(heads) > views:
            inputs.append(noisy * (there @ membership))
            there = torch.cat([there, there.amax(1, keepdim=True)], 1)
        scores = torch.stack([head(part) for head, part in zip(heads, inputs, strict=True)], 2)  # [N, K, S]
        # With the prior added here, the networks needn't learn it.
        losses = cross_entropy(
            scores + log_prior[:, None], labels[rows, None].expand_as(there), reduction="none"
        )
        return (losses * there).sum(1).mean()

    _descend(heads, torch.arange(len(labels), device=labels.device), loss_of, settings)
    # Whitening is linear and symmetric, so it moves into the first layers and costs nothing when serving.
    first = [next(head.parameters()).detach() for head in heads]
    for view, whitening in whitenings.items():
        for weight in (first[view], *(joint.split(layout.widths, 1)[view] for joint in first[views:])):
            weight.copy_(whitening(weight))


def _descend(
    heads: nn.ModuleList, rows: Tensor, loss_of: Callable[[Tensor], Tensor], settings: RobustSettings
) -> None:
    batches = batch_count(len(rows), settings.batch_size)
    epochs = max(settings.epochs, batch_count(settings.least_steps, batches))
    layers = [layer for layer in heads.modules() if isinstance(layer, nn.Linear)]
    # Adam moves every weight equally far, so a layer with many inputs needs a lower rate.
    rates = [settings.learning_rate * min(1, _USUAL_WIDTH / layer.in_features) ** 0.5 for layer in layers]
    groups = [{"params": layer.parameters()} for layer in layers]
    decay = settings.weight_decay * min(4, _USUAL_ROWS / len(rows))
    optimiser = torch.optim.AdamW(groups, weight_decay=decay, fused=True)
    # The schedule divides by the length of its warm-up, which needs at least two steps.
    schedule = OneCycleLR(optimiser, rates, max(20, epochs * batches), pct_start=0.1, cycle_momentum=False)
    for _ in range(epochs):
        run_epoch(heads, rows, settings.batch_size, loss_of, optimiser, schedule)
