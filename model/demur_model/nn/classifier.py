"""The path that every recipe's network follows: features → sources → trust → fusion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.manifest import Source
from demur_model.names import JOINT
from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.fusion import Rule
from demur_model.nn.opinion import Opinion, conflict
from demur_model.nn.scaling import Scaled, Scaler


class Judgement(NamedTuple):
    sources: Opinion  # [N, S, K], before trust
    trust: Tensor  # [N, S, 1]
    fused: Opinion  # [N, K]
    base_rate: Tensor | None = None  # [N, K]: how `probability` shares out the vacuity; evenly if None


def view_sources(layout: FeatureLayout, *, joint: bool) -> list[Source]:
    """A source for each view, and `joint` last if it is wanted and there is something to join."""
    sources = [Source(name=view, views=(view,)) for view in layout.views]
    return [*sources, Source(name=JOINT, views=layout.views)] if joint and len(sources) > 1 else sources


class Classifier(nn.Module, ABC):
    caution: float | None = None
    """If set, the fused belief must be in proportion to `base_rate`. The decision then discounts it by the
    largest of those to this power, which calibration may change."""

    def __init__(
        self,
        layout: FeatureLayout,
        sources: Sequence[Source],
        rule: Rule,
        prior_weight: float,
        most_flags: int | None = None,
    ) -> None:
        super().__init__()
        self.scaler = Scaler(layout, most_flags)
        self.layout = self.scaler.layout
        self.sources = tuple(sources)
        self.prior_weight = prior_weight
        self.rule = rule
        reads = [[float(view in source.views) for view in layout.views] for source in sources]
        self.reads = nn.Buffer(torch.tensor(reads))  # [S, V]
        self.independent_sources = sum(source.name != JOINT for source in sources)

    @abstractmethod
    def judge(self, scaled: Scaled) -> Judgement: ...

    def forward(self, features: Features) -> Judgement:
        return self.judge(self.scaler(features))

    def source_trust(self, view_trust: Tensor) -> Tensor:
        """[N, V] to [N, S, 1]: a source is trusted as far as the best view that it reads."""
        return (view_trust[:, None] * self.reads).amax(2, keepdim=True)

    def fuse(self, evidence: Tensor, trust: Tensor) -> Judgement:
        sources = Opinion.from_evidence(evidence, self.prior_weight)
        return Judgement(sources, trust, self.rule(sources.discount(trust)))

    def conflict(self, judgement: Judgement) -> Tensor:
        trust = judgement.trust[:, : self.independent_sources]
        return conflict(judgement.sources.belief[:, : self.independent_sources] * trust, trust)
