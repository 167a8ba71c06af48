"""The protocol's tensors, as JSON or as bytes."""

import asyncio
import math
from typing import Any

import msgspec
import numpy as np
from msgspec.json import Decoder
from numpy.typing import NDArray

from demur_service.refusals import Invalid

DATATYPES = {
    np.dtype(np.bool_): "BOOL",
    np.dtype(np.uint8): "UINT8",
    np.dtype(np.int64): "INT64",
    np.dtype(np.float32): "FP32",
}

_CHUNK_BYTES = 2**17
_NOT_STRUCTURE = bytes(byte for byte in range(256) if byte not in b'[]{},"')
_ELEMENTS: dict[str, tuple[Decoder[Any], str]] = {
    "b": (Decoder(list[bool]), "true or false"),
    "u": (Decoder(list[int]), "whole numbers"),
    "i": (Decoder(list[int]), "whole numbers"),
    "f": (Decoder(list[float | None]), "numbers or null"),
}


def from_bytes(name: str, data: memoryview, shape: list[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    if len(data) != (size := math.prod(shape) * dtype.itemsize):
        raise Invalid(f"input {name!r}: has {len(data)} bytes, but its shape needs {size}")
    if dtype.kind == "b":
        return np.frombuffer(data, np.uint8).reshape(shape).astype(np.bool_)
    return np.frombuffer(data, dtype).reshape(shape)


async def from_json(name: str, data: bytes, shape: list[int], dtype: np.dtype[Any]) -> NDArray[Any]:
    """It parses a chunk at a time and yields in between, so a long tensor never becomes one long list."""
    size = math.prod(shape)
    if size > len(data) or data.translate(None, _NOT_STRUCTURE) not in (_outline([size]), _outline(shape)):
        raise Invalid(f"input {name!r}: its data must be {size} values, flat or nested as its shape is")
    decoder, allowed = _ELEMENTS[dtype.kind]
    tensor, filled, start = np.empty(size, dtype), 0, 0
    try:
        while start < len(data):
            stop = comma if (comma := data.find(b",", start + _CHUNK_BYTES)) >= 0 else len(data)
            values = decoder.decode(b"[%b]" % data[start:stop].translate(None, b"[]"))
            with np.errstate(over="ignore"):  # the view's own check names the column that became infinite
                tensor[filled : filled + len(values)] = np.array(values, dtype)
            filled, start = filled + len(values), stop + 1
            await asyncio.sleep(0)
    except (msgspec.DecodeError, OverflowError):
        filled = -1
    if filled != size:
        raise Invalid(f"input {name!r}: its data must be {allowed} that fit {DATATYPES[dtype]}")
    return tensor.reshape(shape)


def _outline(shape: list[int]) -> bytes:
    """The brackets and commas of an array of this shape."""
    inner = _outline(shape[1:]) if len(shape) > 1 else b""
    return b"[" + (inner + b",") * (shape[0] - 1) + inner + b"]"
