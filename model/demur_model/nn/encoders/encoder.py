"""What every kind of view's encoder shares."""

from typing import NamedTuple

from torch import Tensor, nn


class Encoded(NamedTuple):
    features: Tensor  # [N, width]
    trust: Tensor | None = None  # [N, 1], from an encoder that can tell when its input is wrong


class Encoder(nn.Module):
    """Turns a view's graph input into `Encoded` features."""

    indicators: tuple[bool, ...]
    """For each feature, whether it is a flag or a code, and not a measurement."""

    is_embedding: bool = False
    """Whether the features come out of a network, and aren't the user's own columns."""

    @property
    def categories(self) -> tuple[int, ...]:
        """For each feature that holds a category's code, how many there are; otherwise 0."""
        return (0,) * len(self.indicators)

    def declines(self, tensor: Tensor) -> Tensor | None:
        """bool [N, 1]: the rows that must abstain, whatever the other views say."""
        return None

    def measure(self, sample: Tensor) -> None:
        """Learn how many features a network makes, by running it."""
        self.indicators = (False,) * self(sample).features.shape[1]


class NetworkEncoder(Encoder):
    """An encoder around a pretrained network or a user's own, which fine-tuning may change."""

    is_embedding = True

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
