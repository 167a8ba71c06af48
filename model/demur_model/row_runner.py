"""Running batch after batch through the same buffers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from demur_model import devices
from demur_model.instances import Tensors
from demur_model.runtime import Model

Block: TypeAlias = Sequence[bytes]
"""Rows back to back: their bytes in each graph input, `views_present` last. A `Row` is a block of one."""


class RowRunner:
    """For a small model, making and naming twenty tensors is a fifth of a run, so they are bound only once.

    It takes up to `model.batch_rows` rows, from one thread at a time. A run overwrites the last outputs.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._inputs, self._outputs = (
            {name: np.empty((model.batch_rows, *shape), dtype) for name, shape, dtype in types}
            for types in (model.packer.inputs, model.outputs)
        )
        self._bound: dict[int, tuple[Any, list[memoryview], Tensors]] = {}

    def run(self, blocks: Sequence[Block], rows: int) -> Tensors:
        model = self._model
        binding, buffers, outputs = self._bound.get(rows) or self._bind(rows)
        for buffer, column in zip(buffers, zip(*blocks, strict=True), strict=True):
            buffer[:] = b"".join(column)
        if model.provider != devices.CPU:  # there, an input is copied when it is bound, and not again
            return model.run({name: tensor[:rows] for name, tensor in self._inputs.items()})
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
