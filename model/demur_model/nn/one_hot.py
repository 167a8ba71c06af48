"""Categories as flags. They are made a batch at a time, so a data set holds only their codes."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from demur_model.nn.features import FeatureLayout, Features


class OneHot(nn.Module):
    """`layout` describes what comes out. With `most_flags`, only a column's commonest values get one."""

    def __init__(self, codes: FeatureLayout, most_flags: int | None = None) -> None:
        super().__init__()
        counts = torch.tensor(codes.categories)
        sizes = counts.clamp(1, most_flags)
        self.has_categories = bool(counts.any())
        self.column = nn.Buffer(torch.arange(len(sizes)).repeat_interleave(sizes))
        self.passes = nn.Buffer(counts[self.column] == 0)
        self.category = nn.Buffer(torch.cat([torch.arange(float(size)) for size in sizes.tolist()]))
        self.lowest = nn.Buffer(torch.where(counts > 0, 0, -torch.inf))
        self.highest = nn.Buffer(torch.where(counts > 0, counts - 1, torch.inf))
        self.membership = nn.Buffer(codes.membership())
        self.layout = replace(
            codes,
            widths=tuple(int(part.sum()) for part in sizes.split(codes.widths)),
            indicators=tuple(codes.indicators[column] for column in self.column.tolist()),
            categories=(0,) * len(self.column),
        )

    def fit(self, values: Tensor) -> None:
        for column in self.column[~self.passes].unique():
            codes, flags = values[:, column], self.column == column
            counts = codes[codes >= 0].long().bincount(minlength=int(self.highest[column]) + 1)
            commonest = counts.argsort(descending=True, stable=True)[: int(flags.sum())]
            self.category[flags] = commonest.sort().values.float()

    def unseen(self, values: Tensor) -> Tensor:
        """[N, D]: where a code stands for no category that training had."""
        return (values < self.lowest) | (values > self.highest)

    def forward(self, features: Features) -> Features:
        """An unseen category counts as a missing cell, and costs its view its column's share of the trust."""
        if not self.has_categories:
            return features
        unseen = self.unseen(features.values)
        repeated = torch.where(unseen, torch.nan, features.values).index_select(1, self.column)
        values = torch.where(self.passes | repeated.isnan(), repeated, (repeated == self.category).float())
        known = 1 - unseen.float() @ self.membership / self.membership.sum(0)  # [N, V]
        return Features(values, features.trust * known)
