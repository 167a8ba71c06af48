"""Boosted trees. ONNX Runtime runs them in training too, so there is only one way to read a tree."""

from functools import lru_cache

import onnx
import torch
from torch import Tensor

from demur_model.devices import Session, open_on_cpu
from demur_model.nn.stand_in import StandIn


class BoostedTrees(StandIn):
    """Features [N, D] to scores [N, K], by a graph of one input and one output."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        super().__init__()
        self.content = graph.SerializeToString()

    def forward(self, values: Tensor) -> Tensor:
        session = _session(self.content)
        [scores] = session.run(None, {session.get_inputs()[0].name: values.cpu().numpy()})
        return torch.from_numpy(scores).to(values.device)

    def to_onnx(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.content)


@lru_cache(maxsize=8)
def _session(content: bytes) -> Session:
    """Kept outside the module, since a session can't be copied."""
    return open_on_cpu(content, threads=1)
