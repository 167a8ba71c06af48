"""Running batch after batch through the same buffers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demur_model import devices
from demur_model.instances import Row, Tensors
from demur_model.runtime import Model, output_types


class RowRunner:
    """For a small model, making and naming twenty tensors is a fifth of a run, so they are bound only once.

    It takes up to `model.batch_rows` rows, from one thread at a time. A run overwrites the last outputs.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._inputs, self._outputs = (
            {name: np.empty((model.batch_rows, *shape), dtype) for name, shape, dtype in types}
            for types in (model.packer.inputs, output_types(model.manifest))
        )
        self._bound: dict[int, tuple[Any, list[memoryview], Tensors]] = {}

    def run(self, rows: Sequence[Row]) -> Tensors:
        model = self._model
        if model.provider != devices.CPU:  # there, an input is copied when it is bound, and not again
            return model.run(model.packer.stack(rows))
        binding, buffers, outputs = self._bound.get(len(rows)) or self._bind(len(rows))
        for buffer, column in zip(buffers, zip(*rows, strict=True), strict=True):
            buffer[:] = b"".join(column)
        model.session.run_with_iobinding(binding)
        return outputs

    def _bind(self, count: int) -> tuple[Any, list[memoryview], Tensors]:
        binding = self._model.session.io_binding()
        inputs = {name: tensor[:count] for name, tensor in self._inputs.items()}
        outputs = {name: tensor[:count] for name, tensor in self._outputs.items()}
        for bind, tensors in ((binding.bind_input, inputs), (binding.bind_output, outputs)):
            for name, tensor in tensors.items():
                bind(name, "cpu", 0, tensor.dtype, tensor.shape, tensor.ctypes.data)
        self._bound[count] = binding, [tensor.data.cast("B") for tensor in inputs.values()], outputs
        return self._bound[count]
