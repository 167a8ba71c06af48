"""What every combination rule shares."""

from abc import ABC, abstractmethod

import torch
from torch import nn

from demur_model.names import DOMAIN
from demur_model.nn.opinion import Opinion


class Rule(nn.Module, ABC):
    """Combines sources [N, S, K] into one opinion [N, K]."""

    @abstractmethod
    def combine(self, sources: Opinion) -> Opinion: ...

    @property
    def function_name(self) -> str:
        return f"{type(self).__name__}Fusion"

    def forward(self, sources: Opinion) -> Opinion:
        if not torch.onnx.is_in_onnx_export():
            return self.combine(sources)
        # The exporter would inline a function, so it gets a call, and `combine` is attached afterwards.
        rows, _, classes = sources.belief.shape
        return Opinion(
            *torch.onnx.ops.symbolic_multi_out(
                f"{DOMAIN}::{self.function_name}",
                sources,
                dtypes=[sources.belief.dtype] * 2,
                shapes=[(rows, classes), (rows, 1)],
                version=1,
            )
        )
