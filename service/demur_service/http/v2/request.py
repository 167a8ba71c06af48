"""Reading an inference request, and checking it against the model."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Raw, Struct
from numpy.typing import NDArray

from demur_model import names
from demur_model.errors import InstanceError
from demur_model.instances import Tensors
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_model.views import View
from demur_service.engine.query import Query
from demur_service.http.json_limits import check_outline, refusing_bad_json
from demur_service.http.v2 import tensors
from demur_service.refusals import Invalid, TooLarge
from demur_service.settings import Settings

_MAX_FIELDS = 2**16


class _Parameters(Struct):
    binary_data_size: Annotated[int, Meta(ge=0)] | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False
    classification: int = 0
    fallback: bool = True
    trial: bool = False
    shared_memory_region: str | None = None


class _Input(Struct):
    name: str
    shape: Raw
    datatype: str
    parameters: _Parameters | None = None
    data: Raw = Raw()


class _WantedOutput(Struct):
    name: str
    parameters: _Parameters | None = None


class InferRequest(Struct):
    inputs: list[_Input]
    id: str | None = None
    parameters: _Parameters | None = None
    outputs: list[_WantedOutput] | None = None

    def wanted_outputs(self, known: list[str]) -> dict[str, bool]:
        """Each output that is asked for, and whether as bytes."""
        usual = self.parameters is not None and self.parameters.binary_data_output
        wanted = {}
        for output in self.outputs or map(_WantedOutput, known):
            options = output.parameters or _Parameters()
            if output.name not in known:
                raise Invalid(f"unknown output {output.name[:80]!r}; they are {', '.join(known)}")
            if options.classification or options.shared_memory_region:
                raise Invalid(f"output {output.name!r}: binary tensor data is the only extension here")
            wanted[output.name] = usual if options.binary_data is None else options.binary_data
        return wanted


_decode_request = msgspec.json.Decoder(InferRequest).decode
_decode_shape = msgspec.json.Decoder(list[int]).decode


async def read_request(text: memoryview, settings: Settings) -> InferRequest:
    # Tensor data is at depth 4 and below, and is left as text for now.
    too_many = "the request has far more fields than any model has tensors"
    await check_outline(text, settings.max_depth, 2, _MAX_FIELDS, too_many)
    with suppress(ValueError):
        return _decode_request(text)
    # tritonclient writes a missing cell as a bare NaN.
    mended = bytes(text).replace(b"NaN,", b"null,").replace(b"NaN]", b"null]")
    with refusing_bad_json(mended, "this isn't an inference request"):
        return _decode_request(mended)


async def read_inputs(request: InferRequest, binary: memoryview, model: Model, max_instances: int) -> Tensors:
    expected = {name: (list(shape), dtype) for name, shape, dtype in model.packer.inputs}
    inputs: Tensors = {}
    for given in request.inputs:
        name = given.name
        if name not in expected:
            raise Invalid(f"unknown input {name[:80]!r}; the inputs are {', '.join(expected)}")
        if name in inputs:
            raise Invalid(f"input {name!r} is given twice")
        row_shape, dtype = expected[name]
        if given.datatype != tensors.DATATYPES[dtype]:
            raise Invalid(f"input {name!r}: its datatype must be {tensors.DATATYPES[dtype]}")
        shape = _shape(given, row_shape)
        if shape[0] > max_instances:
            raise TooLarge(f"input {name!r}: has more than the limit of {max_instances} instances")
        if any(len(other) != shape[0] for other in inputs.values()):
            raise Invalid(f"input {name!r}: has another number of rows than the inputs before it")
        if given.parameters and (size := given.parameters.binary_data_size) is not None:
            inputs[name], binary = tensors.from_bytes(name, binary[:size], shape, dtype), binary[size:]
        else:
            inputs[name] = await tensors.from_json(name, bytes(given.data), shape, dtype)
    if not inputs:
        raise Invalid("the request has no inputs")
    if binary:
        raise Invalid(f"the body has {len(binary)} bytes that belong to no input")
    return inputs


class TensorQuery(Query):
    """A view that isn't sent is missing, as is one that `views_present` turns off, whatever fills it.

    The request's `id` is the `_id` of each of its rows.
    """

    def __init__(self, model: Model, inputs: Tensors, as_bytes: dict[str, bool], given: str | None) -> None:
        self._model, self._inputs = model, inputs
        self.as_bytes, self.outputs_wanted = as_bytes, list(as_bytes)
        self.ids = [given] * len(next(iter(inputs.values())))
        everywhere = np.ones((len(self.ids), len(model.manifest.views)), np.bool_)
        self._present = np.array(inputs.get(names.VIEWS_PRESENT, everywhere))

    def pieces(self, most: int) -> Iterator[range]:
        rows, step = range(len(self.ids)), self._model.batch_rows  # tensors take no more room once packed
        return (rows[first : first + step] for first in rows[::step])

    def pack(self, piece: range) -> list[Block]:
        block, present = [], self._present[piece.start : piece.stop]
        for view, on in zip(self._model.manifest.views, present.T, strict=True):
            tensor = view.blank(len(piece))
            if view.name in self._inputs:
                given, held = self._inputs[view.name][piece.start : piece.stop], np.flatnonzero(on)
                on[held] = _check(view, given, held, piece.start)
                tensor[on] = given[on]
            else:
                on[:] = False
            block.append(tensor.tobytes())
        return [[*block, present.tobytes()]]

    def instance(self, number: int) -> dict[str, Any]:
        views = zip(self._model.manifest.views, self._present[number], strict=True)
        return {view.name: view.from_row(self._inputs[view.name][number]) for view, on in views if on}


def _check(view: View, tensor: NDArray[Any], held: NDArray[np.intp], first: int) -> NDArray[np.bool_]:
    if not len(held):
        return np.zeros(0, np.bool_)
    with suppress(InstanceError):
        return view.check_tensor(tensor[held])
    for row in held:
        try:
            view.check_tensor(tensor[row : row + 1])
        except InstanceError as error:
            raise Invalid(f"instance {first + row}, view {view.name!r}: {error}") from None
    raise AssertionError("a tensor is invalid only if one of its rows is")


def _shape(given: _Input, row_shape: list[int]) -> list[int]:
    with suppress(msgspec.DecodeError):
        shape = _decode_shape(given.shape) if len(given.shape) < 1000 else []
        if shape and shape[0] > 0 and shape[1:] == row_shape:
            return shape
    wanted = ", ".join(map(str, row_shape))
    raise Invalid(f"input {given.name!r}: its shape must be [N, {wanted}], with N at least 1")
