"""Doubt about strange input. Strangeness [N, V, K] is the logarithm of a view's distance to a class.

The limits are fitted on held-out rows: training rows look more familiar than any new row will.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_NARROWEST, _WIDEST = 0.3, 1.0
_LEAST_DEVIATION = 0.1
_MOST_FAMILIAR = -2.0
# With fewer rows than this, a quantile says too little, and the limits are set further out.
_FEW_ROWS = 20
_HALF_WAY = 0.865  # where `fall` is 1/2


def fall(position: Tensor) -> Tensor:
    """1 up to position 0, about a third at 1 and exactly 0 from 3, with no corner where it starts."""
    return _fall((position / 3).clamp(0, 1))


def _fall_from(values: Tensor, start: Tensor, width: Tensor) -> Tensor:
    """`fall((values - start) / width)` for [N, V], as a product that the runtime fuses with its clamp."""
    gain = 1 / (3 * width.reshape(-1))
    return _fall(linear(values, gain.diag(), -start * gain).clamp(0, 1))


def _fall(third: Tensor) -> Tensor:
    return (1 - third * third) ** 8


class Quorum(nn.Module):
    """When most views are broken, the others have probably passed their gates by chance."""

    least_share = 0.5

    def forward(self, trust: Tensor, present: Tensor) -> Tensor:
        """[N, V] to [N, 1]."""
        trusted = trust.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1e-6)
        return fall((self.least_share - trusted) * 8)


class Gate(nn.Module):
    """Trust in each view, from how far it lies from the nearest class."""

    def __init__(self, views: int, least: float = -1e3) -> None:
        """It never starts under `least`, and starts there for a view that no row has."""
        super().__init__()
        self.least, self.start = least, nn.Buffer(torch.full((views,), least))
        self.width = nn.Buffer(torch.ones(views))

    def forward(self, strangeness: Tensor) -> Tensor:
        return _fall_from(strangeness.amin(2), self.start, self.width)

    def fit(self, strangeness: Tensor, present: Tensor, quantile: float) -> None:
        for view, nearest in enumerate(strangeness.amin(2).T.clamp(min=self.least)):
            if len(seen := nearest[present[:, view]]):
                usual, high = seen.median(), seen.quantile(quantile)
                self.width[view] = (1.5 * (high - usual)).clamp(_NARROWEST, _WIDEST)
                self.start[view] = high + self.width[view] * _FEW_ROWS / (_FEW_ROWS + 4 * len(seen))


class Familiarity(nn.Module):
    """How well the trusted views, taken together, fit the class that the fusion favours.

    It falls when every view is a little strange, which no gate notices, and when one fits another class.
    """

    def __init__(self, views: int) -> None:
        super().__init__()
        self.centre = nn.Buffer(torch.zeros(views))
        self.gain = nn.Buffer(torch.zeros(views))
        self.correlation = nn.Buffer(torch.eye(views))
        self.start = nn.Buffer(torch.ones(()))
        self.width = nn.Buffer(torch.ones(()))

    def forward(self, strangeness: Tensor, trust: Tensor, shares: Tensor) -> Tensor:
        """[N, 1], for trust [N, V] and the classes' shares [N, K]."""
        return _fall_from(self.score(strangeness, trust, shares), self.start, self.width)

    def score(self, strangeness: Tensor, trust: Tensor, shares: Tensor) -> Tensor:
        """About standard normal on usual rows, whichever views they have."""
        deviations = linear(_misfit(strangeness, shares), self.gain.diag(), -self.centre * self.gain)
        total = (deviations.clamp(min=_MOST_FAMILIAR) * trust).sum(1, keepdim=True)
        if len(self.gain) == 1:  # whose variance is at most 1
            return total
        return total / ((trust @ self.correlation) * trust).sum(1, keepdim=True).clamp(min=1).sqrt()

    def fit(self, strangeness: Tensor, trust: Tensor, shares: Tensor, quantile: float) -> None:
        misfit, weight = _misfit(strangeness, shares), trust / trust.sum(0).clamp(min=1e-6)
        self.centre.copy_((misfit * weight).sum(0))
        offsets = (misfit - self.centre) * weight.sqrt()
        self.gain.copy_(trust.any(0) / offsets.norm(dim=0).clamp(min=_LEAST_DEVIATION))
        scaled = offsets * self.gain
        self.correlation.copy_((scaled.T @ scaled).clamp(min=0))
        scores = self.score(strangeness, trust, shares)
        start, half = scores.quantile(quantile), scores.quantile(1 - (1 - quantile) / 4)
        self.start.copy_(start + _FEW_ROWS / len(scores))
        self.width.copy_((half - start).clamp(min=0.5) / _HALF_WAY)


def _misfit(strangeness: Tensor, shares: Tensor) -> Tensor:
    return (strangeness * shares[:, None]).sum(2)
