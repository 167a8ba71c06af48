"""The multi-perspective evidential network (Sulc, arXiv 2610.30173)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from demur_model.manifest import Source
from demur_model.nn.classifier import EvidentialClassifier, Judgement, view_sources
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Rule
from demur_model.nn.heads import network
from demur_model.nn.scaling import Scaled

SHARED_HEADS = 3
_DISCOUNT_HIDDEN = 32
_FIRST_LOGIT = 4.0


class LearnedDiscount(nn.Module):
    """Trust in each head after the first, from its evidence, the heads' mean and their difference."""

    def __init__(self, heads: int, classes: int) -> None:
        super().__init__()
        judges = [network(3 * classes, _DISCOUNT_HIDDEN, 1) for _ in range(heads - 1)]
        self.judges = nn.ModuleList(judges)
        # Untrained heads conflict, and a discount that starts at one half learns to silence them for good.
        for judge in judges:
            weight, bias = judge[-1].parameters()
            nn.init.zeros_(weight)
            nn.init.constant_(bias, _FIRST_LOGIT)

    def forward(self, evidence: Tensor, present: Tensor) -> Tensor:
        mean = evidence.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1)  # [N, 1, K]
        seen = torch.cat([evidence, mean.expand_as(evidence), evidence - mean], 2)  # [N, S, 3K]
        later = [judge(seen[:, head]).sigmoid() for head, judge in enumerate(self.judges, 1)]
        return torch.stack([torch.ones_like(later[0]), *later], 1)  # [N, S, 1]


class MpEnn(EvidentialClassifier):
    """Three heads on one view's shared encoder, or one head for each of several views."""

    def __init__(
        self,
        layout: FeatureLayout,
        classes: int,
        rule: Rule,
        hidden: int,
        dropout: float,
        prior_weight: float,
    ) -> None:
        if len(layout.views) == 1:
            names = [f"{layout.views[0]}/{head + 1}" for head in range(SHARED_HEADS)]
            sources = [Source(name=name, views=layout.views) for name in names]
        else:
            sources = view_sources(layout, joint=False)
        super().__init__(layout, sources, rule, prior_weight)
        # A view's heads are slices of its network's last layer.
        outputs = classes * len(sources) // len(layout.views)
        self.heads = nn.ModuleList(network(width, hidden, outputs, dropout) for width in self.layout.widths)
        self.discount = LearnedDiscount(len(sources), classes)

    def judge(self, scaled: Scaled) -> Judgement:
        inputs = scaled.values.split(self.layout.widths, 1)
        scores = torch.cat([head(values) for head, values in zip(self.heads, inputs, strict=True)], 1)
        trust = self.source_trust(scaled.trust)  # [N, S, 1]
        present = (trust > 0).float()
        evidence = softplus(scores.unflatten(1, (len(self.sources), -1))) * present  # [N, S, K]
        return self.fuse(evidence, trust * self.discount(evidence, present))
