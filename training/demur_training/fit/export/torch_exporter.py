"""torch's own exporter, for networks that Demur didn't write. It takes seconds to start."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from demur_model import names
from demur_training.fit.export.builder import FREE
from demur_training.fit.export.tape import TapedCall, replace_tensors, tensors_in


def export_call(
    call: TapedCall, inputs: Sequence[Tensor], shapes: Sequence[Sequence[int]]
) -> onnx.ModelProto:
    """A graph from `inputs`, which are among the call's arguments, to its results."""

    def repeat(given: Sequence[Tensor]) -> Any:
        replacements = dict(zip(map(id, inputs), given, strict=True))
        args, kwargs = replace_tensors((call.args, call.kwargs), lambda old: replacements.get(id(old), old))
        return call.function(*args, **kwargs)

    free = [
        {axis: torch.export.Dim.DYNAMIC for axis, size in enumerate(shape) if size == FREE}
        for shape in shapes
    ]
    # The exporter warns about its own internals, which a user can do nothing about.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _Repeat(repeat, call.function).eval(),
            ([tensor.clone() for tensor in inputs],),
            dynamic_shapes=(free,),
            opset_version=names.OPSET,
            verbose=False,
        )
    assert program is not None
    return program.model_proto


class _Repeat(nn.Module):
    def __init__(self, repeat: Callable[[Sequence[Tensor]], Any], owner_of_weights: object) -> None:
        super().__init__()
        self.repeat, self.owner_of_weights = repeat, owner_of_weights

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(tensors_in(self.repeat(inputs)))
