"""From instances, as Python holds them, to a request's body."""

import base64
import json
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from demur_model.errors import InstanceError


def encode_instances(instances: Sequence[Mapping[str, Any]]) -> bytes:
    if not isinstance(instances, Sequence) or isinstance(instances, str | bytes):
        raise InstanceError("instances must be a list, with one mapping of views for each sample")
    encoded = []
    for number, instance in enumerate(instances):
        if not isinstance(instance, Mapping):
            raise InstanceError(f"instance {number}: must be an object with views by name")
        views = {}
        for name, value in instance.items():
            try:
                views[str(name)] = _plain(value)
            except InstanceError as error:
                raise InstanceError(f"instance {number}, view {name!r}: {error}") from None
        encoded.append(views)
    return json.dumps({"instances": encoded}, separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        if math.isfinite(value):
            return value
        # JSON has no infinity. The largest double gets the same refusal, which names the column.
        return None if math.isnan(value) else sys.float_info.max
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, list | tuple):
        return [_plain(cell) for cell in value]
    if isinstance(value, Mapping):
        return {str(name): _plain(cell) for name, cell in value.items()}
    if isinstance(value, bytes | bytearray):
        return {"b64": base64.b64encode(value).decode()}
    if hasattr(type(value), "__array_interface__"):  # NumPy's or Pillow's, without importing either
        if getattr(value, "ndim", 2) < 2:
            return _plain(value.tolist())
        from demur_service.client.pictures import to_png

        return _plain(to_png(value))
    raise InstanceError(
        f"a {type(value).__name__} can't be sent; use a list, a NumPy array, a mapping or bytes"
    )
