"""Trusted multi-view classification (Han et al., arXiv 2204.11423) and its one-source baseline."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn.functional import softplus

from demur_model.manifest import Source
from demur_model.names import JOINT
from demur_model.nn.classifier import EvidentialClassifier, Judgement
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Rule
from demur_model.nn.heads import network
from demur_model.nn.scaling import Scaled


class Tmc(EvidentialClassifier):
    def __init__(
        self,
        layout: FeatureLayout,
        sources: Sequence[Source],
        classes: int,
        rule: Rule,
        hidden: int,
        dropout: float,
    ) -> None:
        super().__init__(layout, sources, rule, prior_weight=classes)
        width = {**dict(zip(layout.views, self.layout.widths, strict=True)), JOINT: sum(self.layout.widths)}
        self.heads = nn.ModuleList(network(width[s.name], hidden, classes, dropout) for s in sources)

    def judge(self, scaled: Scaled) -> Judgement:
        joined = scaled.values * (scaled.trust @ self.scaler.membership.T)  # [N, D]
        inputs = dict(zip(self.layout.views, scaled.values.split(self.layout.widths, 1), strict=True))
        scores = [head(inputs.get(s.name, joined)) for head, s in zip(self.heads, self.sources, strict=True)]
        trust = self.source_trust(scaled.trust)  # [N, S, 1]
        evidence = softplus(torch.stack(scores, 1)) * (trust > 0)  # [N, S, K]
        return self.fuse(evidence, trust)
