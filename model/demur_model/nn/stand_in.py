"""A layer that brings its own ONNX nodes."""

from abc import ABC, abstractmethod

import onnx
from torch import nn


class StandIn(nn.Module, ABC):
    """`forward` computes by any means. In the model file, a ready-made graph takes its place."""

    @abstractmethod
    def to_onnx(self) -> onnx.ModelProto:
        """Its inputs and outputs are the tensors that `forward` takes and returns, in order, by any names."""
