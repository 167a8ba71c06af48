"""A short cut for the usual request: a few instances whose views are whole arrays of numbers.

simdjson copies such an array out without making a Python float of each cell. Whatever is in doubt here, and
every error, is left to the general reader.
"""

from collections.abc import Callable
from contextvars import copy_context
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from demur_model.instances import Row
from demur_model.runtime import Model

try:
    import simdjson
except ImportError:  # it has no wheels for the newest Python
    simdjson = None  # type: ignore[assignment]

_FLOAT32 = np.dtype(np.float32)
_PLAIN_IDS = (type(None), str, int)
# What simdjson raises for bad JSON, a value of another type, or an absent key, and NumPy for an overflow.
_NOT_PLAIN = (ValueError, TypeError, AttributeError, LookupError, RuntimeError, FloatingPointError)


class _Arrangement(NamedTuple):
    """How to cut a row from the bytes of the views that an instance has, in its order, and then `filling`."""

    widths: list[int]
    filling: bytes
    cut: Callable[[bytes], Row]


class PlainReader:
    def __init__(self, model: Model) -> None:
        self._names = {view.name for view in model.manifest.views}
        self._arrangement = lru_cache(maxsize=64)(partial(_arrange, model))
        self._parser: Any = simdjson and simdjson.Parser()
        with np.errstate(over="raise"):  # entering this for each request would cost more than the cast
            self._raising_on_overflow = copy_context().run

    def read(self, body: bytes | bytearray, most: int) -> tuple[list[Row], list[Any]] | None:
        """The rows and ids of up to `most` instances, or None if the request isn't plain."""
        if self._parser is None:
            return None
        rows, ids, arrays = [], [], 1
        try:
            request = self._parser.parse(body)
            instances = request["instances"]
            if len(request) != 1 or type(instances) is not simdjson.Array or not 0 < len(instances) <= most:
                return None
            for instance in cast(Any, instances):
                views = {
                    name: view
                    for name in instance.keys()  # noqa: SIM118 - only an object has keys
                    if (view := instance[name]) is not None or name not in self._names
                }
                given = views.pop("_id", None)
                widths, filling, cut = self._arrangement(*views)
                if type(given) not in _PLAIN_IDS or list(map(len, views.values())) != widths:
                    return None
                cells = np.frombuffer(b"".join([view.as_buffer(of_type="d") for view in views.values()]))
                rows.append(cut(self._raising_on_overflow(cells.astype, _FLOAT32).tobytes() + filling))
                ids.append(given)
                arrays += len(views)
        except _NOT_PLAIN:
            return None
        # `as_buffer` would flatten an array within an array, so each bracket must be accounted for.
        return (rows, ids) if len(body) - len(body.replace(b"[", b"")) == arrays else None


def _arrange(model: Model, *given: str) -> _Arrangement:
    views = model.manifest.views
    widths = {view.name: view.row_shape[0] for view in views if view.number_packer()}
    blanks = {view.name: blank for view, blank in zip(views, model.packer.blank, strict=False)}
    absent = [name for name in blanks if name not in given]
    places, start = {}, 0
    for name in (*given, *absent):
        places[name] = slice(start, start := start + len(blanks[name]))
    return _Arrangement(
        [widths[name] for name in given],
        b"".join(blanks[name] for name in absent) + bytes(name in given for name in blanks),
        itemgetter(*(places[name] for name in blanks), slice(start, None)),
    )
