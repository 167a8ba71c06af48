"""What a learner is given, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from demur_model.nn.features import FeatureLayout
from demur_training.fit.recipes.robust.settings import RobustSettings

LOST_SHARE = 0.2
"""The share of training rows that lose views, so that `joint` still serves when one is missing or broken."""
_FURTHER_LOSS = 0.15
NARROW = 100
"""Up to this many columns, a learner of tables is quick enough to be tried on any."""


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


@dataclass(frozen=True)
class Learner(ABC):
    """Joins the smooth network that sees all views. Held-out rows weigh it, and drop it if it adds little."""

    table: LabelledCells
    settings: RobustSettings

    @abstractmethod
    def is_promising(self, loss_to_beat: float) -> bool:
        """Whether it is worth training, beside smooth networks with this log loss on held-out rows."""

    @abstractmethod
    def train(self) -> list[nn.Module]:
        """A module for each split, fitted to the rows that it keeps, and last one for all rows.

        Each turns unscaled cells [N, D] into scores [N, K], to which the log prior is then added. A gap is
        NaN, and so is a view that is missing or distrusted. The scores must be finite all the same.
        """
