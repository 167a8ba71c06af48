"""Converting a user's model into layers that can be exported."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import nn

from demur_model.devices import first_line
from demur_model.errors import ConversionError
from demur_training.reporter import Reporter
from demur_training.wrap.checking import check
from demur_training.wrap.kinds.onnx_file import OnnxModel
from demur_training.wrap.kinds.torch_module import TorchModel
from demur_training.wrap.layers import Cells, Scores, are_probabilities
from demur_training.wrap.rows import ModelRows
from demur_training.wrap.user_model import UserModel

_SAMPLED_ROWS = 2000
_HOSTILE_CELLS = (np.nan, 3e38, -3e38, -1.0, 0.5)


class Converted(nn.Module):
    """From the views' cells, side by side, to the model's logits, its label, and whether it has an answer."""

    def __init__(self, layers: nn.Module, sample: Scores) -> None:
        super().__init__()
        self.layers = layers
        kept = torch.from_numpy(sample.accepted())
        scores, label = sample.values[kept], sample.label[kept]
        self.classes = max(2, scores.shape[1])
        self.gives_probabilities = are_probabilities(scores)
        # For two classes, an SVM's scores come with the opposite sign.
        is_opposite = scores.shape[1] == 2 and (scores.argmin(1, keepdim=True) == label).float().mean() > 0.9
        self.sign = -1.0 if is_opposite and not self.gives_probabilities else 1.0

    def forward(self, cells: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """[N, K] probabilities, which are even where there is no answer; [N, 1]; and [N, 1], 0 or 1."""
        scores, label, refusals = self.layers(Cells(cells))
        if not self.gives_probabilities:
            scores = (scores * self.sign).softmax(1) if scores.shape[1] > 1 else scores.sigmoid()
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores, scores], 1)
        refused = torch.cat([*refusals, scores.isnan()], 1).float().amax(1, keepdim=True)
        return torch.where(refused > 0, 1 / self.classes, scores), label, 1 - refused


class Conversion(NamedTuple):
    model: Converted
    labels: NDArray[np.int64]
    """The model's for each row, or −1."""


def is_estimator(given: Any) -> bool:
    return not isinstance(given, str | os.PathLike | onnx.ModelProto | nn.Module)


def user_model(given: Any) -> UserModel:
    if isinstance(given, str | os.PathLike):
        return OnnxModel.read(Path(given))
    if isinstance(given, onnx.ModelProto):
        return OnnxModel(given, "The ONNX model")
    if isinstance(given, nn.Module):
        return TorchModel(given)
    from demur_training.wrap.kinds.estimator.model import EstimatorModel

    return EstimatorModel(given)


@torch.no_grad()
def convert(model: UserModel, rows: ModelRows, reporter: Reporter) -> Conversion:
    sample = rows.sample.take(np.random.default_rng(0).permutation(len(rows.dataset))[:_SAMPLED_ROWS])
    layers = model.convert(rows.features, sample)
    labels = check(model, layers, rows, reporter)
    whole = nn.Sequential(rows.entry, layers)
    _try_hostile_cells(model.name, whole, sum(view.row_shape[0] for view in rows.dataset.views))
    return Conversion(Converted(whole, layers(Cells(sample.cells))), labels)


def _try_hostile_cells(name: str, layers: nn.Module, width: int) -> None:
    """In the service, a row that makes the graph fail would take other callers' rows with it."""
    try:
        layers(Cells(torch.tensor(_HOSTILE_CELLS)[:, None].repeat(1, width)))
    except Exception as error:  # the runtime's errors share no base class
        raise ConversionError(
            f"{name} fails on gaps or extreme numbers, which a service has to survive: {first_line(error)}"
        ) from error
