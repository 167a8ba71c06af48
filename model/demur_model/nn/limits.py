"""Declining a row for a value that it can't have, however little that value counts."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from demur_model.manifest import Source
from demur_model.nn.encoders import Encoder, Encoders
from demur_model.views import View, tables_of


class ValueLimits(nn.Module):
    """A learned limit counts as far as its view is trusted, so the other views still answer for a broken one.

    A stated limit always counts, and so does an encoder that `declines`.
    """

    def __init__(self, encoders: Encoders, described: Sequence[View], sources: Sequence[Source]) -> None:
        super().__init__()
        self._encoders, views = cast(list[Encoder], list(encoders.each)), encoders.layout.views
        tables = tables_of(described)
        columns = [(view.name, column) for view in tables for column in view.columns]
        self._tables = [views.index(view.name) for view in tables]
        bounds = torch.tensor([column.bounds for _, column in columns]).reshape(-1, 2)
        self.low, self.high = nn.Buffer(bounds[:, 0].clone()), nn.Buffer(bounds[:, 1].clone())
        self.sentinel = nn.Buffer(torch.tensor([column.sentinel or torch.nan for _, column in columns]))
        excuses = [[s.views == (view,) and not column.valid for view, column in columns] for s in sources]
        self.excuses = nn.Buffer(torch.tensor(excuses).float())  # [S, C]
        reads = torch.tensor([[view == own for own, _ in columns] for view in views], dtype=torch.bool)
        self.firm = nn.Buffer((reads & (self.excuses.sum(0) == 0)).float())  # [V, C]
        self._is_set, self._has_sentinels = (
            bool(bounds.isfinite().any()),
            bool(self.sentinel.isfinite().any()),
        )
        self._has_firm = bool(self.firm[:, bounds.isfinite().any(1)].any())

    def forward(self, inputs: Sequence[Tensor], source_trust: Tensor, kept: Tensor | None) -> Tensor | None:
        """Lowers `kept` [N, 1], the share of its belief that a row keeps. None is all of it."""
        *views, present = inputs
        whole = torch.ones(())
        for index, (encoder, tensor) in enumerate(zip(self._encoders, views, strict=True)):
            if (declined := encoder.declines(tensor)) is not None:
                declined = declined if len(views) == 1 else declined & present[:, index : index + 1]
                kept = torch.where(declined, 0, whole if kept is None else kept)
        if not self._is_set:
            return kept
        cells = torch.cat([views[index] for index in self._tables], 1)  # [N, C]
        outside = (cells < self.low) | (cells > self.high)
        if self._has_sentinels:
            outside = outside & (cells != self.sentinel)
        left = torch.zeros(())
        if len(views) > 1:  # whatever fills a missing view must not count
            weight = source_trust @ self.excuses
            left = 1 - (weight + present.float() @ self.firm if self._has_firm else weight)
        return torch.where(outside, left, whole if kept is None else kept).amin(1, keepdim=True)
