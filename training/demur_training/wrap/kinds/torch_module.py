"""A torch module that takes a table of numbers."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from demur_model.errors import ConversionError, DataError
from demur_training.data.column_names import listed
from demur_training.fit.encoders.pretrained import first_line
from demur_training.fit.export.builder import FREE
from demur_training.fit.export.tape import TapedCall
from demur_training.fit.export.torch_exporter import export_call
from demur_training.wrap.inputs import Feature, GivenRows, Offered
from demur_training.wrap.kinds.onnx_file import OnnxModel, label_of
from demur_training.wrap.layers import RefuseGaps
from demur_training.wrap.table_model import Reference, TableModel


class TorchModel(TableModel):
    def __init__(self, module: nn.Module) -> None:
        self.name = type(module).__name__
        # The caller's module keeps its device and its mode.
        self._module = copy.deepcopy(module).cpu().float().eval()

    def settings(self) -> Mapping[str, Any]:
        weights = b"".join(each.numpy().tobytes() for each in self._module.state_dict().values())
        return {
            "layers": [
                repr(each) for each in self._module.modules() if not any(True for _ in each.children())
            ],
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
        }

    def packages(self) -> set[str]:
        return {"torch"}

    def features(self, offered: Offered) -> list[Feature]:
        if words := [name for name in offered.columns if name in offered.worded]:
            raise DataError(
                f"A torch module takes numbers, and {offered.origin} has words in {listed(words)}."
            )
        self._offered = offered
        return [Feature(name) for name in offered.columns]

    def convert(self, features: Sequence[Feature], sample: GivenRows) -> nn.Module:
        rows = sample.cells[[0, -1]].nan_to_num()
        call = TapedCall(self._module, [rows], {}, [self._scores(rows)])
        try:
            graph = export_call(call, [rows], [(FREE, len(features))])
        except Exception as error:  # a user's module may raise anything
            cause = first_line(error.__cause__ or error)
            raise ConversionError(f"{self.name} can't be converted to ONNX: {cause}.") from error
        exported = OnnxModel(graph, self.name)
        layers = exported.convert(exported.features(self._offered._replace(views={})), sample)
        # The runtime may turn a NaN into a number where torch doesn't.
        takes_gaps = self._scores(torch.full_like(rows, torch.nan)).isfinite().all()
        return layers if takes_gaps else nn.Sequential(RefuseGaps(), layers)

    def answer(self, raw_columns: Sequence[NDArray[Any]]) -> Reference:
        scores = self._scores(torch.tensor(np.column_stack(raw_columns)).float()).double().numpy()
        return Reference(label_of(scores), scores)

    @torch.no_grad()
    def _scores(self, rows: Tensor) -> Tensor:
        try:
            scores: Tensor = self._module(rows).reshape(len(rows), -1)
        except Exception as error:
            raise ConversionError(
                f"{self.name} must turn a float tensor of rows, here with the {rows.shape[1]:,} columns "
                f"{listed(self._offered.columns)}, into a tensor of logits or probabilities, and fails: "
                f"{first_line(error)}."
            ) from error
        return scores
