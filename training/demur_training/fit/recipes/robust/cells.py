"""What the learners of an ordinary table are given."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from demur_model.nn.features import FeatureLayout

LOST_SHARE = 0.2
"""The share of training rows that lose views, so that `joint` still serves when one is missing or broken."""
_FURTHER_LOSS = 0.15


@dataclass(frozen=True)
class LabelledCells:
    layout: FeatureLayout
    cells: Tensor  # [N, D], unscaled
    labels: Tensor  # [N]
    log_prior: Tensor  # [K]
    splits: list[tuple[Tensor, Tensor]]
    """The rows that each fold keeps, and those that it holds out."""

    def with_lost_views(self, cells: Tensor, share: float = LOST_SHARE) -> Tensor:
        """A `share` of the rows lose one view, and perhaps more."""
        rows, views = len(cells), len(self.layout.views)
        if views == 1:
            return cells
        lost = one_hot(torch.randint(views, (rows,)), views).bool() | (
            torch.rand(rows, views) < _FURTHER_LOSS
        )
        lost &= torch.rand(rows, 1) < share
        return torch.where(lost[:, self.layout.view_of()].to(cells.device), torch.nan, cells)
