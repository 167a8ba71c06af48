"""Demur's own classifier, whose vacuity rises with strange input, disagreement and ambiguity."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.nn.classifier import Classifier, Judgement, view_sources
from demur_model.nn.doubt import Familiarity, Gate, Quorum
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Dempster
from demur_model.nn.gaussians import Gaussians
from demur_model.nn.opinion import Opinion
from demur_model.nn.scaling import Scaled

# However strange a row is, its likeliest class keeps a trace of belief, and so stays the label.
_LEAST_CREDIT = 0.01


class Readings(NamedTuple):
    """What the networks and the Gaussians make of some rows, before any of it is weighed."""

    scores: Tensor  # [N, S, K]
    strangeness: Tensor  # [N, V, K]
    present: Tensor  # [N, V]: the encoders' trust
    trust: Tensor  # [N, V]: after the gate


class Weights(nn.Module):
    """How much each source counts. Held-out rows set these, because networks overrate themselves."""

    def __init__(self, sources: int, prior: Tensor) -> None:
        super().__init__()
        self.sharpness: Tensor = nn.Buffer(torch.ones(sources, 1))
        self.strength: Tensor = nn.Buffer(torch.ones(sources, 1))
        self.fused_sharpness: Tensor = nn.Buffer(torch.ones(1))
        self.log_prior = nn.Buffer(prior.log())

    def evidence(self, scores: Tensor) -> Tensor:
        """[N, S, K]. Bounded, so that no source can veto a class, and less from a source that is torn."""
        shares = (self.sharpness * scores).softmax(2)
        return shares * (self.strength * shares.amax(2, keepdim=True))

    def logits(self, fused: Opinion) -> Tensor:
        """[N, K]. The sources know nothing of the classes' prior, so that it counts only once, here."""
        return (fused.belief + fused.vacuity).clamp(min=1e-30).log() * self.fused_sharpness + self.log_prior


def soften(values: Tensor) -> Tensor:
    """Nearly the identity around 0, and a square root far out, so that one cell can't outweigh a view."""
    return values / (values.abs() * 0.5 + 1).sqrt()


class Robust(Classifier):
    """`heads` has a network for each view, and may end with one for `joint`."""

    def __init__(
        self, layout: FeatureLayout, heads: nn.ModuleList, prior: Tensor, rank: int, caution: float
    ) -> None:
        views = len(layout.views)
        super().__init__(layout, view_sources(layout, joint=len(heads) > views), Dempster(), prior_weight=1)
        self.heads, self.caution = heads, caution
        self.gaussians = Gaussians(layout, len(prior), rank)
        self.gate, self.familiarity, self.quorum = Gate(views), Familiarity(views), Quorum()
        self.weights = Weights(len(heads), prior)

    def judge(self, scaled: Scaled) -> Judgement:
        """Dempster's rule leaves almost no vacuity, so the fused opinion is discounted once more."""
        readings = self.read(scaled)
        judgement = self.combine(readings)
        shares = self.weights.logits(judgement.fused).softmax(1)  # [N, K]
        familiar = self.familiarity(readings.strangeness, readings.trust, shares)  # [N, 1]
        credit = (familiar * self.quorum(readings.trust, readings.present)).clamp(min=_LEAST_CREDIT)
        reliability = (1 - judgement.fused.vacuity) * credit
        return judgement._replace(fused=Opinion(reliability * shares, 1 - reliability), base_rate=shares)

    def read(self, scaled: Scaled) -> Readings:
        values = soften(scaled.values)
        strangeness = self.gaussians(values, scaled.observed)
        trust = scaled.trust * self.gate(strangeness)
        inputs = list(values.split(self.layout.widths, 1))
        if len(self.heads) > len(inputs):
            inputs.append(values * (trust @ self.scaler.membership.T))
        scores = torch.cat([head(part) for head, part in zip(self.heads, inputs, strict=True)], 1)
        return Readings(scores.unflatten(1, (len(inputs), -1)), strangeness, scaled.trust, trust)

    def combine(self, readings: Readings) -> Judgement:
        evidence = self.weights.evidence(readings.scores) * (self.source_trust(readings.present) > 0)
        return self.fuse(evidence, self.source_trust(readings.trust))
