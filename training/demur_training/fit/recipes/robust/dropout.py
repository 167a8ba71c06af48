"""Dropout for small layers, where drawing each mask anew takes longer than the layer does."""

import torch
from torch import Tensor


class QuickDropout:
    """Each mask is a stretch of one long one. `size` is the most units that it is given at once."""

    def __init__(self, share: float, size: int, device: torch.device) -> None:
        self.size = size
        self.masks = (torch.rand(3 * size, device=device) >= share) / (1 - share)

    def __call__(self, units: Tensor) -> Tensor:
        start = int(torch.randint(2 * self.size, ()))
        return units * self.masks.narrow(0, start, units.numel()).view_as(units)
