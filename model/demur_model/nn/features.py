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
    indicators: tuple[bool, ...]
    """For each feature, whether it is a 0-or-1 flag and not a measurement."""

    def membership(self) -> Tensor:
        """[D, V]: a product with this sums each view's features."""
        return torch.eye(len(self.widths)).repeat_interleave(torch.tensor(self.widths), 0)
