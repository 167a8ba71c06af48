"""From instances, as Python holds them, to a request's body."""

import base64
import json
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel

from demur_model.errors import InstanceError
from demur_model.frames import plain_cell, rows_of
from demur_model.prediction import Instances

_MOST_CHANNELS, _FEWEST_READINGS = 128, 16


class _View(BaseModel):
    name: str
    kind: str
    column: str | None = None
    columns: list[Any] = []


class ServedViews(BaseModel):
    """An array of two dimensions may be a grey image or a signal's channels. This part of `/model` tells."""

    views: list[_View]

    def signals(self) -> dict[str, bool]:
        """For the name of each view, and of each image's or signal's column."""
        found = {view.column: False for view in self.views if view.column}
        found |= {name: True for view in self.views if view.kind == "signal" for name in view.columns}
        return found | {view.name: view.kind == "signal" for view in self.views}


class ViewKindsNeeded(Exception):
    """The request can't be encoded without `ServedViews`."""


def encode_request(
    instances: Instances, explain: bool, fallback: bool, is_signal: Callable[[str], bool]
) -> bytes:
    rows = rows_of(instances)
    given, noun, part = (instances, "instance", "view") if rows is None else (rows, "row", "column")
    if not isinstance(given, Sequence) or isinstance(given, str | bytes):
        raise InstanceError("instances must be a list of mappings of views, or a DataFrame")
    encoded = []
    for number, instance in enumerate(given):
        if not isinstance(instance, Mapping):
            raise InstanceError(f"instance {number}: must be an object with views by name")
        views = {}
        for name, value in instance.items():
            if _may_be_a_signal(value) and is_signal(str(name)):
                value = value.tolist()
            try:
                views[str(name)] = plain(value)
            except InstanceError as error:
                raise InstanceError(f"{noun} {number}, {part} {name!r}: {error}") from None
        encoded.append(views)
    asked = ({"explain": True} if explain else {}) | ({} if fallback else {"fallback": False})
    return json.dumps({f"{noun}s": encoded, **asked}, separators=(",", ":")).encode()


def _may_be_a_signal(value: Any) -> bool:
    shape: Any = getattr(value, "shape", ()) if hasattr(type(value), "__array_interface__") else ()
    return len(shape) == 2 and shape[0] <= _MOST_CHANNELS and shape[1] >= _FEWEST_READINGS


def encode_labels(labels: Instances, model: str | None) -> bytes:
    """Several models may have answered for one `_id`, so each label names the client's."""
    rows = rows_of(labels)
    given = plain(labels if rows is None else rows)
    if model and isinstance(given, list):
        given = [{"model": model} | label if isinstance(label, dict) else label for label in given]
    return json.dumps({"labels": given}, separators=(",", ":")).encode()


def plain(value: Any) -> Any:
    """As JSON values."""
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        # JSON has no infinity. The largest double gets the same refusal, which names the column.
        return None if math.isnan(value) else sys.float_info.max
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, list | tuple):
        return [plain(cell) for cell in value]
    if isinstance(value, Mapping):
        return {str(name): plain(cell) for name, cell in value.items()}
    if isinstance(value, bytes | bytearray):
        return {"b64": base64.b64encode(value).decode()}
    if (cell := plain_cell(value)) is not value:  # a date, say
        return plain(cell)
    if hasattr(type(value), "__array_interface__"):  # NumPy's or Pillow's, without importing either
        if getattr(value, "ndim", 2) < 2:
            return plain(value.tolist())
        from demur_service.client.pictures import to_png

        return plain(to_png(value))
    raise InstanceError(
        f"a {type(value).__name__} can't be sent; use a list, a NumPy array, a mapping or bytes"
    )
