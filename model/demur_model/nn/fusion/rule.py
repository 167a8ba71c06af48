"""What every combination rule shares."""

from abc import ABC, abstractmethod

from torch import nn

from demur_model.nn.opinion import Opinion


class Rule(nn.Module, ABC):
    """Combines sources [N, S, K] into one opinion [N, K]. In the model file it is a local function."""

    @abstractmethod
    def combine(self, sources: Opinion) -> Opinion: ...

    @property
    def function_name(self) -> str:
        return f"{type(self).__name__}Fusion"

    def forward(self, sources: Opinion) -> Opinion:
        return self.combine(sources)
