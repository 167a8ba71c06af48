"""Every view's features side by side, and which columns belong to which view."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Features(NamedTuple):
    values: Tensor  # [N, D], unscaled; NaN is a missing cell
    trust: Tensor  # [N, V]: 0 for a missing view, and under 1 when its encoder has doubts

    def take(self, rows: Tensor) -> "Features":
        return Features(self.values[rows], self.trust[rows])


@dataclass(frozen=True)
class FeatureLayout:
    views: tuple[str, ...]
    widths: tuple[int, ...]
    embeddings: tuple[bool, ...]
    """For each view, whether its features come out of a network, and aren't the user's own columns."""
    indicators: tuple[bool, ...]
    """For each feature, whether it is a flag or a code, and not a measurement."""
    categories: tuple[int, ...]
    """For each feature that holds a category's code, how many there are; otherwise 0."""

    def view_of(self) -> Tensor:
        """[D]: each feature's view."""
        return torch.arange(len(self.widths)).repeat_interleave(torch.tensor(self.widths))

    def membership(self) -> Tensor:
        """[D, V]: a product with this sums each view's features."""
        return torch.eye(len(self.widths))[self.view_of()]

    def columns(self) -> Tensor:
        """The features that are a table's own columns."""
        return torch.nonzero(~torch.tensor(self.embeddings)[self.view_of()])[:, 0]
