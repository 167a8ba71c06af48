"""Demur's own classifier, whose vacuity rises with strange input, disagreement and ambiguity."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.manifest import Source
from demur_model.nn.classifier import Discounts, EvidentialClassifier, Judgement
from demur_model.nn.doubt import Familiarity, Gate, Quorum
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Dempster
from demur_model.nn.gaussians import Gaussians
from demur_model.nn.heads import network
from demur_model.nn.opinion import Opinion
from demur_model.nn.reliance import Lacks, Reliance
from demur_model.nn.scaling import Scaled
from demur_model.nn.scrambling import LEAST_ODDS, Scrambling

# The smooth networks see only a column's commonest categories. The blend's learners see all.
_MOST_FLAGS = 12


class Readings(NamedTuple):
    """What the learners and the Gaussians make of some rows, before any of it is weighed."""

    scores: Tensor  # [N, S, K]
    strangeness: Tensor  # [N, V, K]
    present: Tensor  # [N, V]: the encoders' trust
    trust: Tensor  # [N, V]: after the gate
    say: Tensor  # [N, S]: the same by source, but for unseen categories, and relative to the best view's
    cells: Tensor  # [N, D]: the features as they came, and NaN in a view that has little say
    lacks: Lacks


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

    def evidence(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """Its shares [N, S, K], and 1 over its amount [N, S]. A source that is torn gives less.

        It is bounded, so that no source can veto a class.
        """
        shares = (self.sharpness * scores).softmax(2)
        return shares, self.strength.squeeze(1).reciprocal() / shares.amax(2)

    def support(self, fused: Opinion) -> Tensor:
        """[N, K]: logits without the prior. The sources know nothing of it, so that it counts only once."""
        return (fused.belief + fused.vacuity).clamp(min=1e-30).log() * self.fused_sharpness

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


class Robust(EvidentialClassifier):
    """A smooth network for each source, of `hidden` units. A `blend` joins the last, which sees all views."""

    def __init__(
        self,
        layout: FeatureLayout,
        sources: list[Source],
        hidden: list[int],
        prior: Tensor,
        rank: int,
        caution: float,
        scrambling: Scrambling,
    ) -> None:
        super().__init__(layout, sources, Dempster(), prior_weight=1, most_flags=_MOST_FLAGS)
        views, widths = len(layout.views), [*self.layout.widths, sum(self.layout.widths)]
        self.heads = nn.ModuleList(
            network(width, units, len(prior)) for width, units in zip(widths, hidden, strict=False)
        )
        self.caution = caution
        self.gaussians = Gaussians(self.layout, len(prior), rank)
        self.gate, self.familiarity, self.quorum = Gate(views), Familiarity(views), Quorum()
        self.scrambling, self.scrambling_gate = scrambling, Gate(views, LEAST_ODDS)
        self.weights = Weights(len(sources), prior)
        self.reliance = Reliance(sum(layout.widths), views, prior.log())
        self.blend: Blend | None = None

    def judge(self, scaled: Scaled) -> Judgement:
        """Dempster's rule leaves almost no vacuity, so most of it comes from the discounts."""
        readings = self.read(scaled)
        committed, fused = self.combine(readings)
        logits = self.logits(readings, fused)
        shares = logits.softmax(1)  # [N, K]
        trust = readings.trust.amax(1, keepdim=True)
        if len(self.layout.views) > 2:
            trust = trust * self.quorum(readings.trust, readings.present)
        discounts = Discounts(
            self.reliance.trust(trust, readings.lacks, logits, shares),
            self.familiarity(readings.strangeness, readings.trust, shares),
            self.reliance.completeness(readings.lacks, shares),
        )
        # As in the answer, the prior counts in what each source is shown to believe.
        alone = len(self.sources) == 1
        probability = self.weights.probability(shares)
        own = probability[:, None] if alone else (readings.scores + self.weights.log_prior).softmax(2)
        return Judgement(
            Opinion(own * committed[..., None], (1 - committed)[..., None]),
            self.source_trust(readings.trust),
            Opinion(probability * (1 - fused.vacuity), fused.vacuity),
            probability,
            discounts,
        )

    def read(self, scaled: Scaled) -> Readings:
        values, cells = soften(scaled.values), scaled.features.values
        strangeness = self.gaussians(values, scaled.gaps)
        passed = self.gate(strangeness)
        if len(self.scrambling.columns):
            passed = passed * self.scrambling_gate(self.scrambling(cells))
        # Discounted evidence is capped, and a large prior would outweigh it. So the most trusted view is
        # fused at full strength, and its doubt is applied to the result.
        trusted = scaled.usable * passed
        best = trusted.amax(1, keepdim=True).clamp(min=1e-12)
        say, source_say = trusted / best, self.by_source(trusted) / best
        say_by_cell = say if say.shape[1] == 1 else say @ self.scaler.one_hot.membership.T
        lacks = Lacks(
            gaps=cells.isnan() * say_by_cell,
            unseen=self.scaler.one_hot.unseen(cells) * say_by_cell,
            unheard=1 - say,
            missing=(scaled.present == 0).float(),
            ignored=scaled.present - trusted,
        )
        inputs = list(values.split(self.layout.widths, 1))
        if len(self.heads) > len(inputs):
            inputs.append(values * (say @ self.scaler.membership.T))
            cells = torch.where(say_by_cell > 0.5, cells, torch.nan)
        parts = [head(part) for head, part in zip(self.heads, inputs, strict=True)]
        if self.blend is not None:
            parts[-1] = self.blend(parts[-1], cells)
        scores = torch.cat(parts, 1).unflatten(1, (len(parts), -1))
        return Readings(scores, strangeness, scaled.trust, scaled.trust * passed, source_say, cells, lacks)

    def combine(self, readings: Readings) -> tuple[Tensor, Opinion]:
        """Each source's whole belief [N, S], and the fusion."""
        shares, scarcity = self.weights.evidence(readings.scores)
        committed = self.by_source(readings.present).sign() / (scarcity + 1)
        # Dempster's rule reads only belief over vacuity, which is t / (1/e + 1 − t) after discounting by t.
        odds = readings.say / (scarcity + (1 - readings.say))
        return committed, self.rule(Opinion(shares * odds[..., None], odds.new_ones(1)))

    def logits(self, readings: Readings, fused: Opinion | None = None) -> Tensor:
        support = self.weights.support(fused or self.combine(readings)[1])
        return self.reliance.temper(support, readings.lacks) + self.weights.log_prior
