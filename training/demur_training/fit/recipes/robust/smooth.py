"""Training one smooth network for each view, and one for all views together."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim import AdamW
from torch.optim.lr_scheduler import LambdaLR

from demur_model.nn.classifier import EvidentialClassifier, view_sources
from demur_model.nn.features import FeatureLayout
from demur_model.nn.gaussians import Covariance, class_means
from demur_model.nn.robust import Robust, soften
from demur_model.nn.scrambling import Scrambling
from demur_training.fit.job import Job
from demur_training.fit.loop import CHUNK, QuickDropout, batch_count, run_epoch
from demur_training.fit.recipes.robust.settings import RobustSettings

# The settings are for data of this size. Fewer rows, and wider views, need more restraint.
_USUAL_WIDTH, _USUAL_ROWS = 64, 1500
_LARGEST_GAIN = 10.0
_WARM_UP = 0.1
# In softened units: about thirty standard deviations.
_FURTHEST_FROM_CLASS = 8.0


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


def train_smooth(job: Job, rows: Tensor, settings: RobustSettings) -> Robust:
    """A classifier with its scaler, Gaussians and smooth networks fitted to these rows."""
    prior = (job.labels.bincount(minlength=job.classes) + 1) / (len(job.labels) + job.classes)
    sources = view_sources(job.layout, joint=settings.joint_hidden > 0)
    hidden = [*[settings.hidden] * (len(sources) - 1), settings.joint_hidden or settings.hidden]
    scrambling = Scrambling(job.layout, job.features.values[rows])
    classifier = Robust(job.layout, sources, hidden, prior, settings.rank, settings.caution, scrambling)
    examples = examples_of(classifier.to(job.device), job, rows)
    classifier.gaussians.fit(*examples, settings.distance_ridge)
    # Held-out rows set the gate again, unless none of them has the view.
    values, present = (each[:: -(-len(rows) // CHUNK)] for each in (examples.values, examples.present))
    classifier.gate.fit(classifier.gaussians(values, torch.zeros_like(values)), present, quantile=1)
    _train_networks(classifier.heads, classifier.layout, examples, prior.log(), settings)
    return classifier.eval()


def examples_of(classifier: EvidentialClassifier, job: Job, rows: Tensor) -> Examples:
    """Fits the scaler. A glitch is pulled in towards its class, or it would decide a whole covariance."""
    features, labels = job.features.take(rows), job.labels[rows]
    classifier.scaler.fit(features, by="deviation")
    values = features.values.new_empty(len(rows), sum(classifier.layout.widths))
    present = torch.empty_like(features.trust, dtype=torch.bool)
    for label in range(job.classes):
        if len(members := torch.nonzero(labels == label)[:, 0]):
            scaled = classifier.scaler(features.take(members))
            softened = soften(scaled.values)
            usual = torch.where(scaled.gaps > 0, torch.nan, softened).nanmedian(0).values.nan_to_num()
            values[members] = softened.clamp(usual - _FURTHEST_FROM_CLASS, usual + _FURTHEST_FROM_CLASS)
            present[members] = scaled.trust > 0
    return Examples(values, present, labels)


def _train_networks(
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
    widest = max(1, settings.hidden, settings.joint_hidden)
    dropout = QuickDropout(settings.dropout, min(len(labels), settings.batch_size) * widest, values.device)
    layers = [list(head.children()) for head in heads]

    def score(head: list[nn.Module], part: Tensor) -> Tensor:
        *hidden, last = head
        for layer in hidden:
            part = layer(part)
        scores: Tensor = last(dropout(part) if hidden else part)
        return scores

    def loss_of(rows: Tensor) -> Tensor:
        noisy, there = values[rows], present[rows].float()
        noisy += (torch.rand_like(noisy) - 0.5) * noise_range
        inputs = list(noisy.split(layout.widths, 1))
        if len(heads) > views:
            inputs.append(noisy * (there @ membership))
            there = torch.cat([there, there.amax(1, keepdim=True)], 1)
        scores = torch.stack([score(*each) for each in zip(layers, inputs, strict=True)], 2)  # [N, K, S]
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
    batches, epochs = batch_count(len(rows), settings.batch_size), settings.epochs_for(len(rows))
    # Adam moves every weight equally far, so a layer with many inputs needs a lower rate.
    by_rate: dict[float, list[Tensor]] = defaultdict(list)
    for layer in heads.modules():
        if isinstance(layer, nn.Linear):
            by_rate[settings.learning_rate * min(1, _USUAL_WIDTH / layer.in_features) ** 0.5] += (
                layer.parameters()
            )
    decay = settings.weight_decay * min(4, _USUAL_ROWS / len(rows))
    groups = [{"params": weights, "lr": rate} for rate, weights in by_rate.items()]
    optimiser = AdamW(groups, weight_decay=decay, fused=True)
    schedule = LambdaLR(optimiser, lambda step: _one_cycle(step / (epochs * batches)))
    for _ in range(epochs):
        run_epoch(heads, rows, settings.batch_size, loss_of, optimiser, schedule)


def _one_cycle(progress: float) -> float:
    """The share of the full rate: up and then down, each along half a cosine."""
    if progress < _WARM_UP:
        return 0.52 - 0.48 * math.cos(math.pi * progress / _WARM_UP)
    return 0.5 + 0.5 * math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))
