"""Demur's own classifier, whose vacuity rises with strange input, disagreement and ambiguity."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.manifest import Source
from demur_model.nn.classifier import Classifier, Judgement
from demur_model.nn.doubt import Familiarity, Gate, Quorum
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Dempster
from demur_model.nn.gaussians import Gaussians
from demur_model.nn.heads import network
from demur_model.nn.opinion import Opinion
from demur_model.nn.reliance import Reliance
from demur_model.nn.scaling import Scaled

# However strange a row is, its likeliest class keeps a trace of belief, and so stays the label.
_LEAST_CREDIT = 0.01
# The smooth networks see only a column's commonest categories. The blend's learners see all.
_MOST_FLAGS = 12


class Readings(NamedTuple):
    """What the learners and the Gaussians make of some rows, before any of it is weighed."""

    scores: Tensor  # [N, S, K]
    strangeness: Tensor  # [N, V, K]
    present: Tensor  # [N, V]: the encoders' trust
    trust: Tensor  # [N, V]: after the gate
    heeded: Tensor  # [N, V]: the same, but for unseen categories, beside the most trusted view's
    cells: Tensor  # [N, D]: the features as they came, and NaN in a view that isn't heeded


class Weights(nn.Module):
    """How much each source counts. Held-out rows set these, because networks overrate themselves."""

    def __init__(self, sources: int, prior: Tensor) -> None:
        super().__init__()
        self.sharpness: Tensor = nn.Buffer(torch.ones(sources, 1))
        self.strength: Tensor = nn.Buffer(torch.ones(sources, 1))
        self.fused_sharpness: Tensor = nn.Buffer(torch.ones(1))
        self.log_prior = nn.Buffer(prior.log())
        self.floor: Tensor | None
        self.register_buffer("floor", None)

    def evidence(self, scores: Tensor) -> Tensor:
        """[N, S, K]. Bounded, so that no source can veto a class, and less from a source that is torn."""
        shares = (self.sharpness * scores).softmax(2)
        return shares * (self.strength * shares.amax(2, keepdim=True))

    def logits(self, fused: Opinion) -> Tensor:
        """[N, K]. The sources know nothing of the classes' prior, so that it counts only once, here."""
        return (fused.belief + fused.vacuity).clamp(min=1e-30).log() * self.fused_sharpness + self.log_prior

    def probability(self, shares: Tensor) -> Tensor:
        """[N, K]. A class that sometimes comes without a sign is never less probable than its `floor`."""
        return shares if self.floor is None else shares * (1 - self.floor.sum()) + self.floor


class Blend(nn.Module):
    """Other learners, weighed against the smooth network that sees the same views."""

    def __init__(self, learners: dict[str, nn.Module], weights: dict[str, float]) -> None:
        super().__init__()
        self.learners, self.weights = nn.ModuleDict(learners), weights

    def forward(self, smooth: Tensor, cells: Tensor) -> Tensor:
        others = (learner(cells) * self.weights[name] for name, learner in self.learners.items())
        return sum(others, smooth * self.weights["smooth"])


def soften(values: Tensor) -> Tensor:
    """Nearly the identity around 0, and a square root far out, so that one cell can't outweigh a view."""
    return values / (values.abs() * 0.5 + 1).sqrt()


class Robust(Classifier):
    """A smooth network for each source, of `hidden` units. A `blend` joins the last, which sees all views."""

    def __init__(
        self,
        layout: FeatureLayout,
        sources: list[Source],
        hidden: list[int],
        prior: Tensor,
        rank: int,
        caution: float,
    ) -> None:
        super().__init__(layout, sources, Dempster(), prior_weight=1, most_flags=_MOST_FLAGS)
        views, widths = len(layout.views), [*self.layout.widths, sum(self.layout.widths)]
        self.heads = nn.ModuleList(
            network(width, units, len(prior)) for width, units in zip(widths, hidden, strict=False)
        )
        self.caution = caution
        self.view_of = nn.Buffer(layout.view_of())
        self.gaussians = Gaussians(self.layout, len(prior), rank)
        self.gate, self.familiarity, self.quorum = Gate(views), Familiarity(views), Quorum()
        self.weights = Weights(len(sources), prior)
        self.blend: Blend | None = None
        self.reliance: Reliance | None = None

    def judge(self, scaled: Scaled) -> Judgement:
        """Dempster's rule leaves almost no vacuity, so the fused opinion is discounted once more."""
        readings = self.read(scaled)
        sources, _, fused, *_ = self.combine(readings)
        logits = self.weights.logits(fused)
        shares = logits.softmax(1)  # [N, K]
        credit = self.familiarity(readings.strangeness, readings.trust, shares)  # [N, 1]
        credit = credit * self.quorum(readings.trust, readings.present)
        if self.reliance is not None:
            ignored = scaled.features.trust * (1 - self._passed(scaled, readings.strangeness))
            credit = self.reliance(
                credit, ignored, self.scaler.one_hot.unseen(readings.cells), logits, shares
            )
        reliability = (
            (1 - fused.vacuity) * readings.trust.amax(1, keepdim=True) * credit.clamp(min=_LEAST_CREDIT)
        )
        # As in the answer, the prior counts in what each source is shown to believe.
        alone = len(self.sources) == 1
        probability = self.weights.probability(shares)
        own = probability[:, None] if alone else (readings.scores + self.weights.log_prior).softmax(2)
        return Judgement(
            Opinion(own * (1 - sources.vacuity), sources.vacuity),
            self.source_trust(readings.trust),
            Opinion(reliability * probability, 1 - reliability),
            probability,
        )

    def read(self, scaled: Scaled) -> Readings:
        values = soften(scaled.values)
        strangeness = self.gaussians(values, scaled.observed)
        passed = self._passed(scaled, strangeness)
        # Discounted evidence is capped, and a large prior would outweigh it. So the most trusted view is
        # fused at full strength, and its doubt is applied to the result.
        heeded = scaled.features.trust * passed
        heeded = heeded / heeded.amax(1, keepdim=True).clamp(min=1e-12)
        inputs, cells = list(values.split(self.layout.widths, 1)), scaled.features.values
        if len(self.heads) > len(inputs):
            inputs.append(values * (heeded @ self.scaler.membership.T))
            cells = torch.where((heeded > 0.5).index_select(1, self.view_of), cells, torch.nan)
        parts = [head(part) for head, part in zip(self.heads, inputs, strict=True)]
        if self.blend is not None:
            parts[-1] = self.blend(parts[-1], cells)
        scores = torch.cat(parts, 1).unflatten(1, (len(parts), -1))
        return Readings(scores, strangeness, scaled.trust, scaled.trust * passed, heeded, cells)

    def combine(self, readings: Readings) -> Judgement:
        evidence = self.weights.evidence(readings.scores) * (self.source_trust(readings.present) > 0)
        return self.fuse(evidence, self.source_trust(readings.heeded))

    def _passed(self, scaled: Scaled, strangeness: Tensor) -> Tensor:
        """[N, V]: the gate's trust, and none in a view with a cell that is too large to compute with."""
        passed: Tensor = self.gate(strangeness) * (scaled.trust > 0)
        return passed
