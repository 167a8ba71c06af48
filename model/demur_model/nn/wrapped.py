"""A user's own model, with calibrated probabilities, and doubt about strange input around it."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.nn.classifier import Discounts, EvidentialClassifier, Judgement, view_sources
from demur_model.nn.doubt import Familiarity, Gate
from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.fusion import Dempster
from demur_model.nn.gaussians import Gaussians
from demur_model.nn.opinion import Opinion
from demur_model.nn.robust import soften
from demur_model.nn.scaling import Scaled, Scaler

# However unlikely the label, it keeps a trace of belief, and so stays the label.
_LEAST_BELIEF = 1e-6
_OWN_VACUITY = 1e-4
_BEHIND = 0.999  # the most belief in another class, as a share of the label's


class OwnAnswer(NamedTuple):
    """A user's model's, as it gave it."""

    probabilities: Tensor  # [N, K]
    label: Tensor  # [N, 1]
    is_given: Tensor  # [N, 1], 0 or 1


class Recalibration(nn.Module):
    """A temperature and a bias for each class. The floor is for models that give a probability of 0."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.floor: Tensor = nn.Buffer(torch.full((1,), 1e-6))
        self.sharpness: Tensor = nn.Buffer(torch.ones(1))
        self.bias: Tensor = nn.Buffer(torch.zeros(classes))

    def forward(self, probabilities: Tensor) -> Tensor:
        """To logits."""
        return (probabilities.clamp(min=0) + self.floor).log() * self.sharpness + self.bias


class GapCorrection(nn.Module):
    """A model is as sure with a blank as with a value. Each of G gaps shifts its logits, and fades them."""

    def __init__(self, log_prior: Tensor, fading: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.log_prior = nn.Buffer(log_prior)  # [K]
        self.fading, self.shift = nn.Buffer(fading), nn.Buffer(shift)  # [G, 1], at most 0; [G, K]

    def forward(self, logits: Tensor, gaps: Tensor) -> Tensor:
        return faded(logits, self.log_prior, gaps @ self.fading, gaps @ self.shift)


def faded(logits: Tensor, log_prior: Tensor, fading: Tensor, shift: Tensor) -> Tensor:
    return log_prior + fading.exp() * (logits - log_prior + shift)


class SentinelScaler(Scaler):
    """A sentinel is a gap to the gate, and reaches the user's model as it came."""

    def __init__(self, codes: FeatureLayout, sentinels: Sequence[float | None]) -> None:
        super().__init__(codes, most_flags=1)
        self.sentinels = nn.Buffer(torch.tensor([torch.nan if each is None else each for each in sentinels]))

    def masked(self, features: Features) -> Features:
        if not self.sentinels.isfinite().any():
            return features
        return features._replace(
            values=torch.where(features.values == self.sentinels, torch.nan, features.values)
        )

    def forward(self, features: Features) -> Scaled:
        return super().forward(self.masked(features))._replace(features=features)


class Wrapped(EvidentialClassifier):
    """`model` turns all features into an `Answer`, so it is the last source. The others hold only trust.

    `reads` says for each view whether the model needs it, and `watches` whether it can be strange.
    """

    scaler: SentinelScaler

    def __init__(
        self,
        layout: FeatureLayout,
        model: nn.Module,
        classes: int,
        sentinels: Sequence[float | None],
        rank: int,
        *,
        reads: Sequence[bool],
        watches: Sequence[bool],
    ) -> None:
        super().__init__(layout, view_sources(layout, joint=True), Dempster(), prior_weight=1, most_flags=1)
        views = len(layout.views)
        self.scaler = SentinelScaler(layout, sentinels)
        self.model, self.recalibration = model, Recalibration(classes)
        self.gap_correction: GapCorrection | None = None
        self.gaussians = Gaussians(self.layout, classes, rank)
        self.gate, self.familiarity = Gate(views), Familiarity(views)
        self.is_read, self.is_watched = nn.Buffer(torch.tensor(reads)), nn.Buffer(torch.tensor(watches))
        self.is_rare = nn.Buffer(torch.zeros(classes, dtype=torch.bool))
        self.view_of = nn.Buffer(layout.view_of())
        self.is_model = nn.Buffer(torch.eye(len(self.sources))[:, -1:] * (1 - _OWN_VACUITY))  # [S, 1]

    def judge(self, scaled: Scaled) -> Judgement:
        answer = self.ask(scaled.features)
        shares = self.shares(answer, scaled.features)
        trust, discounts = self._doubt(scaled, shares)
        has_view = (scaled.features.trust * self.is_read).amax(1, keepdim=True) > 0
        belief = _led_by(answer.label, shares) * (answer.is_given * has_view)
        by_source = belief[:, None] * self.is_model  # [N, S, K]
        sources = Opinion(by_source, 1 - by_source.sum(2, keepdim=True))
        fused = Opinion(sources.belief[:, -1], sources.vacuity[:, -1])
        return Judgement(sources, trust[..., None], fused, shares, discounts)

    def ask(self, features: Features) -> OwnAnswer:
        """Whatever fills a missing view, the model gets gaps."""
        return OwnAnswer(*self.model(torch.where(self._present(features), features.values, torch.nan)))

    def shares(self, answer: OwnAnswer, features: Features) -> Tensor:
        logits: Tensor = self.recalibration(answer.probabilities)
        if self.gap_correction is not None:
            logits = self.gap_correction(logits, self.gaps(features))
        return logits.softmax(1)

    def gaps(self, features: Features) -> Tensor:
        """[N, D + V]: each blank in a view that is present, then each view that isn't."""
        return torch.cat([features.values.isnan() & self._present(features), features.trust == 0], 1).float()

    def strangeness(self, scaled: Scaled) -> Tensor:
        """A class that had too few rows to place it is as near as the nearest."""
        strangeness: Tensor = self.gaussians(soften(scaled.values), scaled.gaps)
        if self.is_rare.any():
            return torch.where(self.is_rare, strangeness.amin(2, keepdim=True), strangeness)
        return strangeness

    def _doubt(self, scaled: Scaled, shares: Tensor) -> tuple[Tensor, Discounts]:
        """Each source's trust [N, S], and the row's discounts."""
        trust, familiarity = scaled.trust, None
        if self.is_watched.any():
            strangeness = self.strangeness(scaled)
            trust = trust * torch.where(self.is_watched, self.gate(strangeness), 1)
            familiarity = self.familiarity(strangeness, trust * self.is_watched, shares)
        # The model can't ignore a view, so it is no better than its worst. One that it doesn't read may lack.
        weakest = torch.where(self.is_read | (scaled.features.trust > 0), trust, 1).amin(1, keepdim=True)
        by_source = trust if len(self.sources) == 1 else torch.cat([trust, weakest], 1)
        return by_source, Discounts(weakest, familiarity)

    def _present(self, features: Features) -> Tensor:
        present = features.trust > 0
        return present if present.shape[1] == 1 else present.index_select(1, self.view_of)


def _led_by(label: Tensor, shares: Tensor) -> Tensor:
    """Belief [N, K]. What a class has beyond the model's own label becomes vacuity."""
    is_label = label == torch.arange(shares.shape[1])
    own = (shares * is_label).sum(1, keepdim=True).clamp(min=_LEAST_BELIEF)
    return torch.where(is_label, own, torch.minimum(shares, own * _BEHIND))
