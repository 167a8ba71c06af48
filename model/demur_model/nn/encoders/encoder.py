"""What every kind of view's encoder shares."""

from typing import NamedTuple

from torch import Tensor, nn


class Encoded(NamedTuple):
    features: Tensor  # [N, width]
    trust: Tensor | None = None  # [N, 1], from an encoder that can tell when its input is wrong


class Encoder(nn.Module):
    """Turns a view's graph input into `Encoded` features."""

    indicators: tuple[bool, ...]
    """For each feature, whether it is a 0-or-1 flag and not a measurement."""
