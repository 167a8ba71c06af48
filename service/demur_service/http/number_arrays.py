"""A short cut for instances whose views are all whole arrays of numbers.

simdjson copies such an array out without making a Python float of each cell. Whatever is in doubt here, and
every error, is left to the general reader.
"""

from contextvars import copy_context
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from demur_model.instances import Packer, Row

try:
    import simdjson
except ImportError:  # it has no wheels for the newest Python
    simdjson = None  # type: ignore[assignment]

# With fewer cells, the general reader is as quick.
_FEWEST_CELLS = 128
# What simdjson raises for bad JSON, a value of another type or an absent key, and NumPy for an overflow.
_NOT_ARRAYS = (ValueError, TypeError, AttributeError, LookupError, RuntimeError, FloatingPointError)


class ArrayReader:
    def __init__(self, packer: Packer) -> None:
        sizes = [len(blank) for blank in packer.blank[:-1]]
        self.suits = bool(simdjson) and packer.has_only_numbers and sum(sizes) >= 4 * _FEWEST_CELLS
        self._names = [name for name, *_ in packer.inputs[:-1]]
        self._sizes_as_doubles = [2 * size for size in sizes]
        self._places = [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]
        self._present = b"\1" * len(sizes)
        self._parser: Any = self.suits and simdjson.Parser()
        with np.errstate(over="raise"):  # entering this for each request would cost more than the cast
            self._raising_on_overflow = copy_context().run

    def read(self, body: bytes | bytearray) -> tuple[list[Row], list[Any]] | None:
        """Each instance's row and `_id`, or None."""
        # `as_buffer` would flatten an array within an array, so each bracket must be accounted for.
        arrays = len(body) - len(body.replace(b"[", b"")) - 1  # several times quicker than `count`
        if arrays <= 0 or arrays % len(self._names) or not body.startswith(b"{"):
            return None
        rows: list[Row] = []
        ids = []
        try:
            request = self._parser.parse(body)
            for instance in request["instances"]:
                ids.append(given := instance.get("_id"))
                buffers = [instance[name].as_buffer(of_type="d") for name in self._names]
                if (
                    len(instance) != len(buffers) + (given is not None)
                    or [buffer.size for buffer in buffers] != self._sizes_as_doubles
                ):
                    return None
                doubles = np.frombuffer(b"".join(buffers))
                cells = self._raising_on_overflow(doubles.astype, np.float32).tobytes()
                rows.append([*map(cells.__getitem__, self._places), self._present])
        except _NOT_ARRAYS:
            return None
        return (rows, ids) if len(request) == 1 and arrays == len(rows) * len(self._names) else None
