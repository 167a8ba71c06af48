"""Scaling, and masking whatever is missing or too large to compute with."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.one_hot import OneHot

# Beside a scaled value this large, float32 rounds the rest of the row away.
LARGEST = 2.0**24
_SMALLEST_SPREAD = 1e-30
_COLUMNS_AT_ONCE = 64
_EXTREME_SHARE = 0.005


class Scaled(NamedTuple):
    """`values` is always finite, so that later layers can mask by multiplying."""

    values: Tensor  # [N, D]: 0, the training mean, for a missing cell
    observed: Tensor  # [N, D], bool
    trust: Tensor  # [N, V]: 0 for a view that is missing or can't be carried
    features: Features  # as they came
    is_blank: Tensor  # [N, V], bool: the view has no cell at all


class Scaler(nn.Module):
    """`layout` describes what comes out, which has flags in place of each category's code."""

    def __init__(self, codes: FeatureLayout, most_flags: int | None = None) -> None:
        super().__init__()
        self.one_hot = OneHot(codes, most_flags)
        self.layout = layout = self.one_hot.layout
        self.membership = nn.Buffer(layout.membership())
        self.centre = nn.Buffer(torch.zeros(len(layout.indicators)))
        self.gain = nn.Buffer(torch.ones(len(layout.indicators)))

    def fit(self, features: Features, by: Literal["range", "deviation"]) -> None:
        """Centre each feature on its mean and divide it by its spread. Flags keep their unit."""
        self.one_hot.fit(features.values)
        view_of, source = self.membership.argmax(1), self.one_hot.column
        for columns in torch.arange(len(view_of), device=view_of.device).split(_COLUMNS_AT_ONCE):
            values = features.values[:, source[columns]].double()
            flags = torch.where(values >= 0, (values == self.one_hot.category[columns]).double(), torch.nan)
            values = torch.where(self.one_hot.passes[columns], values, flags)
            values[features.trust[:, view_of[columns]] == 0] = torch.nan
            if by == "deviation":
                values = _without_extremes(values)
            centre = values.nanmean(0).nan_to_num()
            offsets = values - centre
            if by == "range":
                spread = offsets.nan_to_num().amax(0) - offsets.nan_to_num().amin(0)
            else:
                spread = offsets.square().nanmean(0).sqrt().nan_to_num()
            # A constant has no spread, so a change in it is measured against its own size.
            spread = torch.where(spread > _SMALLEST_SPREAD, spread, centre.abs().clamp(min=1))
            self.centre[columns], self.gain[columns] = centre.float(), spread.reciprocal().float()
        self.gain[torch.tensor(self.layout.indicators)] = 1

    def forward(self, features: Features) -> Scaled:
        values, trust = self.one_hot(features)
        scaled = (values - self.centre) * self.gain  # [N, D]
        size = scaled.abs()
        observed = size <= LARGEST  # false for NaN
        # One cell that is too large outweighs all of its view's good ones.
        votes = observed.float() - (size > LARGEST).float() * len(self.layout.indicators)
        votes = votes @ self.membership  # [N, V]
        values = torch.where(observed, scaled, 0)
        return Scaled(values, observed, trust * votes.clamp(0, 1), features, votes == 0)


def _without_extremes(values: Tensor) -> Tensor:
    """Clip each column's ends, or one glitch would set its scale. A column of rare events stays whole."""
    ordered, count = values.sort(0).values, (~values.isnan()).sum(0, keepdim=True)
    cut = (count * _EXTREME_SHARE).ceil().long() * (count > 2)
    low, high = ordered.gather(0, cut), ordered.gather(0, (count - 1 - cut).clamp(min=0))
    return torch.where(low < high, values.clamp(low, high), values)
