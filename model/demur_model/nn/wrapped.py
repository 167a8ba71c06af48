"""A user's own model, with calibrated probabilities, and doubt about strange input around it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from demur_model.nn.classifier import Classifier, Judgement, view_sources
from demur_model.nn.doubt import Familiarity, Gate
from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.fusion import Dempster
from demur_model.nn.gaussians import Gaussians
from demur_model.nn.opinion import Opinion
from demur_model.nn.robust import soften
from demur_model.nn.scaling import Scaled, Scaler

# However strange a row is, the model's label keeps a trace of belief, and so stays the label.
_LEAST_CREDIT = 0.01
_OWN_VACUITY = 1e-4  # Dempster's rule needs some
_LEAD = 1e-3  # of the label's logit over any other, so that rounding can't overturn it


class Recalibration(nn.Module):
    """A temperature and a bias for each class. The floor is for models that give a probability of 0."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.floor: Tensor = nn.Buffer(torch.full((1,), 1e-6))
        self.sharpness: Tensor = nn.Buffer(torch.ones(1))
        self.bias: Tensor = nn.Buffer(torch.zeros(classes))

    def logits(self, probabilities: Tensor) -> Tensor:
        return (probabilities.clamp(min=0) + self.floor).log() * self.sharpness + self.bias

    def forward(self, probabilities: Tensor, label: Tensor) -> Tensor:
        """Where another class comes out likelier than the model's label, the two become a close call."""
        logits, is_label = self.logits(probabilities), label == torch.arange(len(self.bias))
        leading = torch.where(is_label, logits, logits + _LEAD).amax(1, keepdim=True)
        return torch.where(is_label, leading, logits).softmax(1)


class SentinelScaler(Scaler):
    """A sentinel is a gap to the gate, and reaches the user's model as it came."""

    def __init__(self, codes: FeatureLayout, sentinels: Sequence[float | None]) -> None:
        super().__init__(codes, most_flags=1)
        self.sentinels = nn.Buffer(torch.tensor([torch.nan if each is None else each for each in sentinels]))

    def masked(self, features: Features) -> Features:
        if not self.sentinels.isfinite().any():
            return features
        return Features(
            torch.where(features.values == self.sentinels, torch.nan, features.values), features.trust
        )

    def forward(self, features: Features) -> Scaled:
        return super().forward(self.masked(features))._replace(features=features)


class Wrapped(Classifier):
    """`model` turns cells into probabilities [N, K], a label [N, 1], and 1 or 0 [N, 1] for having an answer.

    It reads every view, so it is the last source. The views' own sources hold no evidence, only their trust.
    """

    scaler: SentinelScaler

    def __init__(
        self,
        layout: FeatureLayout,
        model: nn.Module,
        classes: int,
        sentinels: Sequence[float | None],
        rank: int,
    ) -> None:
        super().__init__(layout, view_sources(layout, joint=True), Dempster(), prior_weight=1, most_flags=1)
        views = len(layout.views)
        self.scaler = SentinelScaler(layout, sentinels)
        self.model, self.recalibration = model, Recalibration(classes)
        self.gaussians = Gaussians(self.layout, classes, rank)
        self.gate, self.familiarity = Gate(views), Familiarity(views)
        self.view_of = nn.Buffer(layout.view_of())
        self.certainty = nn.Buffer(torch.eye(len(self.sources))[:, -1:] * (1 - _OWN_VACUITY))  # [S, 1]

    def judge(self, scaled: Scaled) -> Judgement:
        probabilities, label, has_answer = self.ask(scaled.features)
        shares, strangeness = self.recalibration(probabilities, label), self.strangeness(scaled)
        trust = scaled.trust * self.gate(strangeness)  # [N, V]
        # The model can't ignore a view, so it is no better than its worst.
        weakest = trust.amin(1, keepdim=True)
        credit = (weakest * self.familiarity(strangeness, trust, shares)).clamp(min=_LEAST_CREDIT)
        has_view = scaled.features.trust.amax(1, keepdim=True) > 0
        certainty = self.certainty * (has_answer * has_view)[:, None]  # [N, S, 1]
        sources = Opinion(shares[:, None] * certainty, 1 - certainty)
        source_trust = trust if len(self.sources) == 1 else torch.cat([trust, weakest], 1)
        return Judgement(sources, source_trust[..., None], self.rule(sources).discount(credit), shares)

    def ask(self, features: Features) -> tuple[Tensor, Tensor, Tensor]:
        """Whatever fills a missing view, the model gets gaps."""
        present = features.trust > 0
        present = present if present.shape[1] == 1 else present.index_select(1, self.view_of)
        answer: tuple[Tensor, Tensor, Tensor] = self.model(torch.where(present, features.values, torch.nan))
        return answer

    def strangeness(self, scaled: Scaled) -> Tensor:
        strangeness: Tensor = self.gaussians(soften(scaled.values), scaled.observed)
        return strangeness
