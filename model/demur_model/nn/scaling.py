"""Scaling, and masking whatever is missing or too large to compute with."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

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
    gaps: Tensor  # [N, D]: 1 for a missing cell or an unseen category
    present: Tensor  # [N, V]: the encoders' trust, and 0 for a view without a cell
    usable: Tensor  # [N, V]: the same, and 0 for a view with a cell that is too large to compute with
    trust: Tensor  # [N, V]: the same, less each unseen category's share
    features: Features  # as they came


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
        values, known = self.one_hot(Features(features.values, self.gain.new_ones(1)))
        is_gap = values.isnan()
        scaled = torch.where(is_gap, 0, (values - self.centre) * self.gain).clamp(-LARGEST, LARGEST)  # [N, D]
        gaps, too_large = (
            is_gap.float(),
            (scaled.abs() - (LARGEST - 1)).clamp(0, 1),
        )  # float32 steps by 1 there
        present = features.trust * linear(gaps, -self.membership.T, self.membership.sum(0)).clamp(0, 1)
        usable = torch.addmm(present, too_large, -self.membership).clamp(0, 1)
        return Scaled(scaled, gaps, present, usable, usable * known, features)


def _without_extremes(values: Tensor) -> Tensor:
    """Clip each column's ends, or one glitch would set its scale. A column of rare events stays whole."""
    ordered, count = values.sort(0).values, (~values.isnan()).sum(0, keepdim=True)
    cut = (count * _EXTREME_SHARE).ceil().long() * (count > 2)
    low, high = ordered.gather(0, cut), ordered.gather(0, (count - 1 - cut).clamp(min=0))
    return torch.where(low < high, values.clamp(low, high), values)
