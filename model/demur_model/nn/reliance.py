"""What it costs a row to lack something: how much less sure it is, and which answers it can't be given.

A view may look strange because it shows a fault more plainly than training ever did. Ignoring it is safe
only where the other views would have shown that fault too.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from demur_model.nn.doubt import fall

# A needed view that has lost a seventh of its trust leaves half of the belief.
_STEEPNESS = 6.0
# With this many views ignored, the prior is more than cancelled: it counts half, and for the rarer class.
_MOST_IGNORED = 1.5
# Classes this close in size can't answer for a view.
_EVEN_ODDS = 0.4


class Lacks(NamedTuple):
    """How far rows lack each column [N, D] or view [N, V]. Cells count only in a view that is trusted."""

    gaps: Tensor
    unseen: Tensor
    unheard: Tensor
    """For whatever reason."""
    missing: Tensor
    ignored: Tensor
    """For being strange."""


class Costs(nn.Module):
    """A matrix for each kind of lack, whose rows add up."""

    def __init__(self, features: int, views: int, width: int) -> None:
        super().__init__()
        self.gaps: Tensor = nn.Buffer(torch.zeros(features, width))
        self.unseen: Tensor = nn.Buffer(torch.zeros(features, width))
        self.unheard: Tensor = nn.Buffer(torch.zeros(views, width))
        self.missing: Tensor = nn.Buffer(torch.zeros(views, width))
        self.ignored: Tensor = nn.Buffer(torch.zeros(views, width))

    def forward(self, total: Tensor, lacks: Lacks, kinds: Sequence[str] = Lacks._fields) -> Tensor:
        """Adds them to `total`. The graph is spared a kind that costs nothing."""
        for kind in kinds:
            if (cost := self.get_buffer(kind)).any():
                total = torch.addmm(total, getattr(lacks, kind), cost)
        return total


class Reliance(nn.Module):
    """A lack shrinks the logits by `fading` and moves them by `shift`. `needs` is 1 where a class needs it.

    A learner puts a usual value in a gap, and is as sure as with a real one. The first two undo that.
    """

    def __init__(self, features: int, views: int, log_prior: Tensor) -> None:
        super().__init__()
        self.fading = Costs(features, views, 1)
        self.shift, self.needs = (Costs(features, views, len(log_prior)) for _ in range(2))
        self.log_prior = nn.Buffer(log_prior)
        self.uneven = views > 1 and float(log_prior.max() - log_prior.min()) > _EVEN_ODDS

    def temper(self, support: Tensor, lacks: Lacks) -> Tensor:
        tempered: Tensor = self.shift(support / self.fading(support.new_ones(1), lacks), lacks)
        return tempered

    def completeness(self, lacks: Lacks, shares: Tensor) -> Tensor | None:
        return self._kept(lacks, shares, "gaps", "missing")

    def trust(self, trust: Tensor, lacks: Lacks, logits: Tensor, shares: Tensor) -> Tensor:
        """Lowers `trust` [N, 1] for unseen categories and ignored views."""
        if (kept := self._kept(lacks, shares, "unseen", "ignored")) is not None:
            trust = trust * kept
        if self.uneven:
            # Two views may each be spared, and not both. What is left must then speak without the prior.
            doubted = lacks.ignored.sum(1, keepdim=True).clamp(max=_MOST_IGNORED)
            wary = (logits - doubted * self.log_prior).softmax(1)
            kept = (wary * shares).sum(1, keepdim=True) / shares.square().sum(1, keepdim=True)
            trust = trust * kept.clamp(max=1) ** 3
        return trust

    def _kept(self, lacks: Lacks, shares: Tensor, *kinds: str) -> Tensor | None:
        needed = self.needs(nothing := shares.new_zeros(1), lacks, kinds)
        return None if needed is nothing else (fall(needed * _STEEPNESS) * shares).sum(1, keepdim=True)
