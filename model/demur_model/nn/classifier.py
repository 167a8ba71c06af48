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


class Discounts(NamedTuple):
    """The share [N, 1] of its belief that a row keeps after each doubt. None is all of it.

    The decision applies them, and exports them, so that an explanation can say why a row abstained.
    """

    trust: Tensor | None = None
    """Against views and values that are unlike the training rows."""
    familiarity: Tensor | None = None
    """Against a row that doesn't fit the class that it would get."""
    completeness: Tensor | None = None
    """Against the lack of a view or a cell that this answer rests on."""


class Judgement(NamedTuple):
    sources: Opinion  # [N, S, K], before trust
    trust: Tensor  # [N, S, 1]
    fused: Opinion  # [N, K], before the discounts
    base_rate: Tensor | None = None  # [N, K]: how `probability` shares out the vacuity; evenly if None
    discounts: Discounts = Discounts()


def view_sources(layout: FeatureLayout, *, joint: bool) -> list[Source]:
    """A source for each view, and `joint` last if it is wanted and there is something to join."""
    sources = [Source(name=view, views=(view,)) for view in layout.views]
    return [*sources, Source(name=JOINT, views=layout.views)] if joint and len(sources) > 1 else sources


class EvidentialClassifier(nn.Module, ABC):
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
        # Each source's view, or one past the last for all of them.
        own = [layout.views.index(s.views[0]) if len(s.views) == 1 else len(layout.views) for s in sources]
        self.view_of_source = nn.Buffer(torch.tensor(own))
        self._has_joint, self._in_order = len(layout.views) in own, own == list(range(len(own)))
        independent = torch.tensor([float(source.name != JOINT) for source in sources])
        self.pairs = nn.Buffer(independent.outer(independent).fill_diagonal_(0))  # [S, S]

    @abstractmethod
    def judge(self, scaled: Scaled) -> Judgement: ...

    def forward(self, features: Features) -> Judgement:
        return self.judge(self.scaler(features))

    def by_source(self, view_trust: Tensor) -> Tensor:
        """[N, V] to [N, S]: a source is trusted as far as the best view that it reads."""
        if self._has_joint:
            view_trust = torch.cat([view_trust, view_trust.amax(1, keepdim=True)], 1)
        return view_trust if self._in_order else view_trust.index_select(1, self.view_of_source)

    def source_trust(self, view_trust: Tensor) -> Tensor:
        """The same as [N, S, 1]."""
        return self.by_source(view_trust)[..., None]

    def fuse(self, evidence: Tensor, trust: Tensor) -> Judgement:
        sources = Opinion.from_evidence(evidence, self.prior_weight)
        return Judgement(sources, trust, self.rule(sources.discount(trust)))

    def conflict(self, judgement: Judgement) -> Tensor:
        if not self.pairs.any():
            return judgement.fused.vacuity.squeeze(1) * 0
        return conflict(judgement.sources.belief * judgement.trust, judgement.trust.squeeze(2), self.pairs)
